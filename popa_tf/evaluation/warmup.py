"""The length of a comparison's warm-up. Under traffic, it is found by a pilot run of `scheduled`."""

from dataclasses import dataclass

import numpy as np

from popa_tf.runs.held_out import TestSet

PILOT_USER_COUNT = 512
PILOT_SEED = 0
"""Independent of the comparison's seed, so that all seeds of a sweep get the same sizes and schemes."""
MAX_DOUBLING_COUNT = 2
MAX_ACTIVITY_RATIO, ACTIVITY_TOLERANCE = 1.1, 0.01
"""Queues are in steady state if user activity grows by no more than this ratio plus this tolerance."""


@dataclass(frozen=True)
class Warmup:
    slot_count: int | None
    """None selects the source's default."""
    user_activity: float = 1.0
    """The fraction of users that have data in a slot after the warm-up."""


def estimate_warmup(test_set: TestSet) -> Warmup:
    """Return the warm-up that the objective's weights, the queues and the users' mobility need."""
    network = test_set.setup.network
    weights_slot_count = network.objective.comparison_warmup_slot_count
    if network.traffic is None and weights_slot_count is None:
        return Warmup(None)
    # The source's default is longer than the network's if users move, and may be shorter on a trace.
    source_slot_count = test_set.create_episodes(PILOT_SEED).warmup_slot_count
    slot_count = max(weights_slot_count or network.warmup_slots, source_slot_count)
    return _run_pilot(test_set, slot_count) if network.traffic else Warmup(slot_count)


def _run_pilot(test_set: TestSet, slot_count: int) -> Warmup:
    """Double the warm-up of `slot_count` slots for as long as user activity keeps growing after it."""
    network, max_slot_count = test_set.setup.network, slot_count * 2**MAX_DOUBLING_COUNT
    drop_count = max(1, PILOT_USER_COUNT // network.user_count)
    episodes = test_set.create_episodes(PILOT_SEED, drop_count, max_slot_count, slot_count)
    # All drops run as one batch, so that the result does not depend on the size of a chunk.
    drops = range(episodes.drop_count)
    simulator = network.create_simulator(drops, PILOT_SEED, "test", interferers=0)
    activity: list[float] = []
    for _, channel in episodes.iter_chunks(episodes.open_stream(drops), drops):
        weights = simulator.run_scheduled(channel.gains, channel.serving).weights
        activity += np.mean(weights > 0, axis=(1, 2)).tolist()
        while len(activity) >= 2 * slot_count:
            before = np.mean(activity[slot_count // 2 : slot_count])
            after = float(np.mean(activity[slot_count : 2 * slot_count]))
            if after <= MAX_ACTIVITY_RATIO * before + ACTIVITY_TOLERANCE:
                return Warmup(slot_count, after)
            slot_count *= 2
            if slot_count == max_slot_count:
                return Warmup(slot_count, after)
    # The trace ended before the queues reached steady state.
    return Warmup(slot_count, float(np.mean(activity[len(activity) // 2 :])))
