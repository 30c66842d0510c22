"""Input scaling: the gain, offset and log_scale that `rc.Actor` applies to each input.

The feature of input x is log_scale × log2(gain × x + offset), or gain × x + offset if log_scale is 0.
"""

import numpy as np

import rust_channel as rc
from popa_tf.network import Network
from popa_tf.policy.defaults import convert_to_link_limits
from popa_tf.policy.observation import ObservationConfig, get_input_kinds
from popa_tf.sources.source import GainBatch

RATIO_FLOOR = 1e-4
"""Added to a ratio before its logarithm is taken."""

_LOG10_SCALING = (10.0, 10 * RATIO_FLOOR, np.log10(2) / 2)  # log10(10 (x + floor)) / 2
FIXED_SCALING = {
    "watts": _LOG10_SCALING,
    "ratio": _LOG10_SCALING,
    "rate": (1 / np.e, 1 / np.e, np.log(2)),  # ln(1 + x) − 1
    "signed": (2.0, 1.0, np.log(2) / 2),  # sign(x) ln(1 + 2 |x|) / 2
    "plain": (2.0, -1.0, 0.0),
}
"""The scaling of each kind of input for a scale-free actor, which is valid on any network."""

_LOG_DIVISOR = 64
"""Dividing by this keeps any base-2 logarithm within `rc.INPUT_BOUND`, so that it is not clipped."""


def create_codec_actor(
    network: Network, inputs: tuple[str, ...], scale_free: bool, scaling: np.ndarray, decades: float = 0.0
) -> rc.Actor:
    """Return an actor with zero weights, which is used only to scale states and to map actions to watts."""
    weights = [np.zeros((1, len(inputs), 1)), np.zeros((1, 1))]
    limits_w = convert_to_link_limits(network, network.band_limits_w)
    noise_w = network.noise_w if scale_free else None
    return rc.Actor(weights, scaling, limits_w, decades, inputs=inputs, noise_w=noise_w)


def compute_input_scaling(
    network: Network, observation: ObservationConfig, scale_free: bool, sample: GainBatch, deviation: float
) -> np.ndarray:
    """Return the scaling [3, input] that gives features a standard deviation of about `deviation`.

    A scale-free actor with reports gets `FIXED_SCALING`. Any other is standardised over the states that
    delayed FP produces on `sample`.
    """
    kinds = np.array([get_input_kinds()[name] for name in observation.inputs])
    fixed = np.array([FIXED_SCALING[kind] for kind in kinds]).T
    fixed[:2, kinds == "plain"] *= deviation
    fixed[2] *= deviation
    if scale_free and observation.has_reports:
        return fixed.astype(np.float32)

    states = _simulate_states(network, observation, sample)
    floor = np.where((kinds == "watts") & (not scale_free), network.noise_w, RATIO_FLOOR)
    log_scaling = np.array([1 / floor, np.ones_like(floor), np.full_like(floor, 1 / _LOG_DIVISOR)])
    features = create_codec_actor(network, observation.inputs, scale_free, log_scaling).features(states)
    is_linear = kinds == "rate"
    values = np.where(is_linear, states, _LOG_DIVISOR * features + np.log2(floor)).reshape(-1, len(kinds))
    mean = values.mean(axis=0)
    divisor = np.maximum(values.std(axis=0), np.where(is_linear, 0.1, 1.0)) / deviation
    # Centring before the logarithm, as a gain, preserves float32 precision.
    gain = np.exp2(-np.where(is_linear, 0, mean))
    linear = [1 / divisor, -mean / divisor, np.zeros_like(mean)]
    fitted = np.where(is_linear, linear, [gain, floor * gain, 1 / divisor])
    return np.where(np.isin(kinds, ("signed", "plain")), fixed, fitted).astype(np.float32)


def _simulate_states(network: Network, observation: ObservationConfig, sample: GainBatch) -> np.ndarray:
    """Return states [slot, drop, band, user, input] under FP, with full buffers and a delay of one slot."""
    keywords = observation.to_keywords() | {"files_per_slot": None, "delay_slots": 1}
    simulator = network.create_simulator(range(sample.gains.shape[1]), 0, "train", **keywords)
    simulator.serving = sample.serving[0]
    states, power_w = [], simulator.keep_to_access(simulator.limits_w[:, None])
    for gains, serving in zip(sample.gains, sample.serving, strict=True):
        simulator.serving = serving
        simulator.step(gains, power_w)
        states.append(simulator.state)
        # Unlike random powers, FP switches links off, as a trained policy does.
        problem = gains, network.p_max_w, network.noise_w, simulator.weights
        fp_power_w = rc.fp(*problem, max_iter=20, serving=serving, access=network.access)
        power_w = np.maximum(fp_power_w, simulator.limits_w[:, None] * RATIO_FLOOR**2)
    return np.array(states)
