"""The initial policy of a run: the policy to fine-tune, or random weights."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from popa_tf.policy import Policy
from popa_tf.policy.conditions import TrainingConditions
from popa_tf.policy.defaults import NetworkDefaults
from popa_tf.policy.observation import ObservationConfig
from popa_tf.policy.scaling import compute_input_scaling
from popa_tf.runs.run import load_policy
from popa_tf.schemes.plan_fitting import fit_fixed_powers
from popa_tf.sources.network_setup import NetworkSetup
from popa_tf.sources.source import GainBatch
from popa_tf.sources.training_streams import sample_training_gains


def create_initial_policy(setups: Sequence[NetworkSetup], rng: np.random.Generator) -> Policy:
    """Return a policy for the first of `setups`, whose training conditions cover all of them."""
    config, networks = setups[0].config, [setup.network for setup in setups]
    scale_free, decades = config.scale_free, config.power_decades
    samples = [sample_training_gains(setup) for setup in setups]
    observation, defaults = _create_observation(setups[0]), NetworkDefaults.from_network(networks[0])
    conditions = TrainingConditions.from_samples(networks, samples, scale_free, observation.has_reports)
    if config.start_from:
        parent = load_policy(config.start_from)
        # The turns and neighbours may change, but not the inputs or the gain predictor.
        observation = replace(observation, inputs=parent.observation.inputs, rho=parent.observation.rho)
        return replace(
            parent, observation=observation, defaults=defaults, conditions=conditions, training_data=()
        )

    actions = compute_initial_actions(setups[0], samples[0])[:, None]
    logits = np.log(actions / (1 - actions))
    if config.algorithm == "ppo":
        logits = np.hstack([logits, np.zeros_like(logits)])
    weights = create_initial_weights(rng, (len(observation.inputs), *config.hidden), logits)
    if config.credit == "counterfactual" and "share_of_best_user" in observation.inputs:
        # The score's output starts at zero, so that the initial scheduler is proportional fair.
        weights[-2:] = [np.concat([array, np.zeros_like(array[..., :1])], axis=-1) for array in weights[-2:]]
    scaling = compute_input_scaling(networks[0], observation, scale_free, samples[0], config.input_scale)
    return Policy(tuple(weights), scaling, observation, decades, scale_free, defaults, conditions)


def _create_observation(setup: NetworkSetup) -> ObservationConfig:
    observation, network = ObservationConfig.from_config(setup.config), setup.network
    if network.fixed_serving is None and np.ptp(network.p_max_w) > 0 and "limit_w" not in observation.inputs:
        # A link's limit then depends on its serving station, so an exported model needs it as an input.
        return replace(observation, inputs=(*observation.inputs, "limit_w"))
    return observation


def compute_initial_actions(setup: NetworkSetup, sample: GainBatch) -> np.ndarray:
    """Return each agent's initial action [agent], moved toward the best fixed powers on `sample`.

    Gradient steps rarely exchange a silent link with its active interferer. If all actors start equal, the
    noise in the first updates decides which links are silent.
    """
    config, network = setup.config, setup.network
    actions = np.full(1 if config.shared_actor else network.user_count, config.initial_action)
    # Fixed powers are informative only with one link per station, one drop and constant weights.
    is_static = not (config.shared_actor or config.redraw or network.has_feedback)
    if not (config.plan_share and is_static and network.is_square and network.station_count == len(actions)):
        return actions
    fractions = fit_fixed_powers(network, sample, shared=True)[0] / network.p_max_w
    decades = config.power_decades
    plan_actions = np.log10(1 + fractions * (10**decades - 1)) / decades if decades else fractions
    return actions + config.plan_share * (plan_actions - actions)


def create_initial_weights(
    rng: np.random.Generator, sizes: Sequence[int], output_bias: np.ndarray
) -> list[np.ndarray]:
    """Return independent Glorot-uniform weights for each agent, with outputs near `output_bias`.

    `sizes` are the widths of the input and the hidden layers, and `output_bias` is [agent, output].
    """
    (agent_count, output_count), weights = output_bias.shape, []
    for fan_in, fan_out in pairwise([*sizes, output_count]):
        limit = np.sqrt(6 / (fan_in + fan_out))
        kernel = rng.uniform(-limit, limit, (agent_count, fan_in, fan_out))
        weights += [kernel, np.zeros((agent_count, fan_out))]
    weights[-2] *= 0.1
    weights[-1] += output_bias
    return [array.astype(np.float32) for array in weights]
