"""Measuring the time that a scheme takes to decide one slot of one drop."""

import math
from dataclasses import replace

import numpy as np

from popa_tf.schemes.scheme import Chunk, Scheme, ScoringBatch
from popa_tf.sources.network_setup import NetworkSetup
from popa_tf.sources.source import CHUNK_GAINS, Episodes

MIN_DECISION_COUNT, MAX_DECISION_COUNT = 5, 25
TARGET_DURATION_S = 0.005
"""Timing stops after this long, once it has `MIN_DECISION_COUNT` decisions."""
TIMEOUT_S = 0.1


def measure_decision_times_us(
    schemes: list[Scheme], setup: NetworkSetup, episodes: Episodes, seed: int
) -> dict[str, float | None]:
    """Return each scheme's median decision time in µs over the first slots of the first drop."""
    # Queues start empty, which would leave nothing to decide, so schemes are timed with full buffers.
    network, drops = replace(setup.network, traffic=None), range(1)
    batch = ScoringBatch(replace(setup, network=network), drops, seed, "test", episodes.open_stream(drops))
    slot_count = MAX_DECISION_COUNT + 2 * network.measurement.delay_slots + 1
    # One slot is repeated if the episode is too short, or its slots would exceed a chunk.
    episode_length = episodes.warmup_slot_count + episodes.slot_count
    max_slot_count = min(episode_length, CHUNK_GAINS // math.prod(network.gain_shape))
    channel = batch.stream.step(slot_count if slot_count <= max_slot_count else 1)
    gains = np.broadcast_to(channel.gains, (slot_count, *channel.gains.shape[1:]))
    serving = np.broadcast_to(channel.serving, (slot_count, *channel.serving.shape[1:]))
    chunk = Chunk(range(slot_count), gains, serving, is_scored=True)
    return {scheme.name: _measure_median_us(scheme, batch, chunk) for scheme in schemes}


def _measure_median_us(scheme: Scheme, batch: ScoringBatch, chunk: Chunk) -> float | None:
    """Exclude the slots before the first measurement, and the first decision, which may do one-off work."""
    first_decision_index = batch.network.measurement.delay_slots if scheme.csi.uses_measurements else 0
    times_s: list[float] = []
    for index, time_s in enumerate(scheme.iter_decision_times_s(batch, chunk)):
        if index > first_decision_index:
            times_s.append(time_s)
        if sum(times_s) > (TARGET_DURATION_S if len(times_s) >= MIN_DECISION_COUNT else TIMEOUT_S):
            break
    return 1e6 * float(np.median(times_s)) if times_s else None
