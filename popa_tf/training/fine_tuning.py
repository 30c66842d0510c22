"""The config of a run that starts from an existing policy."""

from pathlib import Path
from typing import Any

from popa_tf.config import NETWORK_KEYS, ConfigLike, get_overrides
from popa_tf.errors import PopaError
from popa_tf.policy import Policy
from popa_tf.runs.held_out import get_inherited_network_keys
from popa_tf.runs.run import CONFIG_FILE_NAME, Run, load_policy

FINE_TUNING_DEFAULTS = {"updates": 1000, "actor_lr": 5e-4}
"""A trained policy needs fewer and smaller steps."""


def resolve_fine_tuning_config(config: ConfigLike) -> ConfigLike:
    """Return `config` with defaults from the policy in `start_from`, if any, and from its run's network."""
    overrides = get_overrides(config)
    if (parent_path := overrides.get("start_from")) in (None, "none"):
        return config
    policy = load_policy(parent_path)
    inherited: dict[str, Any] = {"preset": _infer_preset(policy)}
    if Path(parent_path, CONFIG_FILE_NAME).is_file():
        parent = Run(parent_path).config
        network = {key: overrides[key] for key in NETWORK_KEYS if key in overrides}
        inherited = {"preset": parent.preset_name, **get_inherited_network_keys(parent, network)}
        is_same_scenario = network.get("scenario", parent.scenario) == parent.scenario
        if is_same_scenario and not (parent.redraw or parent.channels):
            inherited["deployment_seed"] = parent.deployment_seed
    preset = overrides.get("preset", inherited["preset"])
    if (preset == "ddpg") != (_infer_preset(policy) == "ddpg"):
        raise PopaError(
            f"{parent_path} cannot be fine-tuned with preset={preset}: DDPG and PPO actors differ"
        )
    architecture = _get_architecture_keys(policy)
    for name, value in architecture.items():
        requested = overrides.get(name, value)
        if (tuple(requested) if isinstance(requested, list) else requested) != value:
            raise PopaError(f"{parent_path} has {name}={value!r}, which cannot change to {requested!r}")
    observation = policy.observation
    inherited.update(turns=observation.turns, passes=observation.passes, start_share=observation.start_share)
    if observation.has_reports:
        inherited["report_neighbours"] = observation.report_neighbours
    if preset not in ("paper", "ddpg"):
        inherited |= FINE_TUNING_DEFAULTS
    return inherited | overrides | architecture


def _get_architecture_keys(policy: Policy) -> dict[str, Any]:
    """Return the config keys that the policy's weights depend on."""
    return {
        "inputs": policy.observation.inputs,
        "hidden": tuple(bias.shape[-1] for bias in policy.weights[1:-2:2]),
        "shared_actor": policy.agent_count == 1,
        "scale_free": policy.scale_free,
        "power_decades": policy.power_decades,
    }


def _infer_preset(policy: Policy) -> str:
    """Return the preset that matches the policy's architecture."""
    if policy.weights[-1].shape[-1] == 1:
        return "ddpg"
    if policy.agent_count > 1:
        return "site"
    return "cooperative" if policy.observation.has_reports else "shared"
