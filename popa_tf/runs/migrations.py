"""Everything that a run of format 1 lacks, derived from what it has."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from popa_tf.config import PRESETS, Config
from popa_tf.config.schema import FILE_DERIVED_KEYS
from popa_tf.io.arrays import add_key_prefix, select_key_prefix
from popa_tf.policy import Policy
from popa_tf.policy.migrations import list_format_1_inputs
from popa_tf.sources.source import Deployment
from popa_tf.splits import TrainingDataFingerprint

if TYPE_CHECKING:
    from popa_tf.sources.gain_files import GainFileOrigin
    from popa_tf.sources.network_setup import NetworkSetup

type Arrays = Mapping[str, np.ndarray]

FORMAT_1_CHECKPOINT_KEY = "learner_0"
"""Only a checkpoint of format 1 has this array, as later formats name their arrays."""
_FORMAT_1_KEYS = """
    scenario cells users_per_cell site_distance_m inner_radius_m loss_at_1km_db loss_per_decade_db
    shadowing_db small_per_macro small_reach_m small_inner_radius_m small_loss_at_1km_db
    small_loss_per_decade_db sites deployment_seed channels axes unit variable p_max_dbm small_p_max_dbm
    noise_dbm doppler_hz slot_s sinr_cap_db objective min_rate preset seed algorithm updates rollout_slots
    streams episode_slots redraw shared_actor observation interferers report_neighbours input_scale hidden
    power_decades initial_action plan_share spread min_deviation credit samples entropy_bonus clip gamma
    gae_lambda actor_steps critic_steps actor_lr critic_lr cosine_decay max_grad_norm follow tau
    validate_every validation_drops replay_slots replay_batch exploration target_tau
"""
FORMAT_1_KEYS = frozenset(_FORMAT_1_KEYS.split())
MIN_FORMAT_1_SPLIT_DROP_COUNT = 5


def migrate_config_values(values: Mapping[str, Any], format_version: int) -> dict[str, Any]:
    """Return a run's saved keys, with each key that it lacks set to the behaviour of its format.

    That is the default in keys.py, whatever the preset and scenario say, unless the key is listed here.
    """
    defaults = {key: field.default for key, field in Config.get_fields().items() if key not in FORMAT_1_KEYS}
    if format_version == 1 and values.get("sites"):
        defaults |= {"crs": "metres", "columns": "azimuth=none,height=none,tilt=none,reference=none"}
    if format_version == 1 and values.get("observation") == "reports":
        interferer_count, objective = values.get("interferers", 0), values.get("objective", "")
        defaults["inputs"] = list_format_1_inputs(interferer_count, objective, True)
    return defaults | dict(values)


def infer_explicit_keys(config: Config) -> list[str]:
    """Return the keys that differ from their defaults, other than those that the preset or a file sets."""
    implied_keys = {*PRESETS[config.preset_name]}
    if config.channels or config.sites:
        implied_keys |= set(FILE_DERIVED_KEYS) - {"p_max_dbm", "noise_dbm", "slot_s"}
    elif config.scenario == "small-cell":
        implied_keys.add("scenario")
    return [key for key in config.get_non_default_values() if key in FORMAT_1_KEYS - implied_keys]


def infer_fixed_deployment(config: Config) -> bool:
    return not config.redraw and "slot" not in (config.axes or "").split(",")


def migrate_deployment(arrays: Mapping[str, np.ndarray], users_per_cell: int) -> dict[str, np.ndarray]:
    """Return the arrays of deployment.npz. Format 1 has no `serving`, and a row of gains for each link."""
    if "serving" in arrays:
        return dict(arrays)
    link_gains = arrays["large_scale"]
    serving = np.arange(len(link_gains)) // users_per_cell
    return {**arrays, "large_scale": link_gains[::users_per_cell], "serving": serving}


def has_format_1_sites(setup: NetworkSetup, deployment: Deployment, policy: Policy) -> bool:
    """Return whether `setup` has the positions of `deployment` and the power limits of `policy`."""
    sites_m = setup.origin.sites_m
    if sites_m is None or sites_m.shape != deployment.sites_m.shape:
        return False
    return np.allclose(sites_m, deployment.sites_m, rtol=0, atol=0.1) and (
        setup.config.p_max_dbm is not None
        or np.allclose(np.unique(setup.network.p_max_w), np.unique(policy.p_max_w))
    )


def compute_format_1_fingerprint(origin: GainFileOrigin) -> TrainingDataFingerprint:
    """Return what a run of format 1 saw of its own file. Of a few large-scale drops, it held none out."""
    file = origin.file
    if file.kind == "large-scale" and file.drop_count < MIN_FORMAT_1_SPLIT_DROP_COUNT:
        return TrainingDataFingerprint.from_gain_file(file, 1, range(file.drop_count))
    return origin.compute_fingerprint()


def migrate_checkpoint(arrays: Arrays, initial: Arrays, interferer_count: int) -> dict[str, np.ndarray]:
    """Return format 1 `arrays` under format 2's keys, given the same run's checkpoint before any update.

    `initial` lists the learner's variables in the order in which format 1 numbers them.
    """
    names = select_key_prefix("learner", initial)
    initial_memory = select_key_prefix("network_0/stations", initial)
    memory = _migrate_simulator_memory(arrays["stations"], initial_memory, interferer_count)
    return {
        "rows": arrays["rows"],
        "scores": arrays["scores"],
        "local_actor": arrays["local"],
        **{f"learner/{name}": arrays[f"learner_{index}"] for index, name in enumerate(names)},
        **add_key_prefix("network_0/channels", {"slot": arrays["slot"], "memory": arrays["fading"]}),
        **add_key_prefix("network_0/stations", memory),
    }


def _migrate_simulator_memory(flat: np.ndarray, initial: Arrays, interferer_count: int) -> Arrays:
    """For each stream, `flat` holds the slot count, weights [link], state [link, input], means [tx, rx]."""
    stream_count, link_count = initial["weights"].shape
    offsets = np.cumsum([1, link_count, initial["state"].shape[1]])
    slot_counts, weights, state, means = np.split(flat.reshape(stream_count, -1), offsets, axis=1)
    inputs = state.reshape(stream_count, link_count, -1).swapaxes(1, 2)
    # Format 2 stores the interference twice: without the link's own station, and with it.
    measured = inputs[:, [0, 1, 2, *range(2, 3 + interferer_count)]]
    memory = dict(initial, taken=slot_counts[:, 0], weights=weights, sent=inputs[:, 0], measured=measured)
    if means.size:
        # Format 1 lacks the last measured gains, so the mean gains replace them for one slot.
        users_per_cell = means.shape[1] // initial["means"].shape[1]
        memory["means"] = memory["history"] = means.reshape(stream_count, link_count, -1)[:, ::users_per_cell]
    return memory
