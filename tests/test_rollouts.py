import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from popa_tf.runs.preparation import create_run_setup
from popa_tf.training.initialisation import create_initial_policy
from popa_tf.training.learners.minibatch import sample_minibatch
from popa_tf.training.rollouts import RolloutCollector


def collect_batches(config, batch_count, record_decisions=True):
    setup = create_run_setup(config)
    policy = create_initial_policy([setup], np.random.default_rng(0))
    collector = RolloutCollector(setup, policy, record_decisions)
    return [collector.collect_rollout(policy.actor, None) for _ in range(batch_count)]


def test_episode_ends_precede_the_slots_in_which_stations_have_no_csi():
    config = {"cells": 3, "streams": 2, "rollout_slots": 2, "episode_slots": 4}
    batches = collect_batches(config, 5, record_decisions=False)
    assert [index for batch in batches for index in batch.slot_indices] == list(range(10))
    episode_ends = np.concatenate([batch.episode_ends for batch in batches])
    # The second stream's episodes are staggered by half of their length.
    assert [np.flatnonzero(ends).tolist() for ends in episode_ends.T] == [[3, 7], [1, 5, 9]]
    has_no_csi = ~np.concatenate([batch.rollout.state for batch in batches]).any(axis=(2, 3, 4))
    assert_array_equal(episode_ends[:-1], has_no_csi[1:])
    assert_array_equal(batches[0].final_state[0], batches[1].rollout.state[0, 0])


def test_decision_log_indexes_the_slots_and_streams_of_its_batch():
    batch = collect_batches({"preset": "shared", "cells": 3, "streams": 2, "rollout_slots": 2}, 2)[-1]
    log = batch.rollout.decision_log
    assert_array_equal([log.slot, log.drop, log.user], np.indices(batch.rollout.se.shape).reshape(3, -1))


def test_every_independent_draw_ends_an_episode():
    (batch,) = collect_batches(
        {"preset": "shared", "scenario": "gaussian", "streams": 2, "rollout_slots": 3}, 1
    )
    assert_array_equal(batch.episode_ends, np.ones((3, 2), bool))


@pytest.mark.parametrize("row_count", [5, 12, 20], ids=["sampled", "exact", "padded"])
def test_minibatch_rewards_over_several_turns_equal_sum_rate_differences(row_count):
    config = {"preset": "cooperative", "cells": 4, "streams": 3, "turns": 4, "passes": 1, "start_share": 0.25}
    batch = collect_batches(config | {"noise_dbm": -60, "episode_slots": 1000}, 3)[-1]
    rng = np.random.default_rng(0)
    minibatch, fractions = (
        sample_minibatch([batch], row_count, 1, rng),
        rng.random((row_count, 3), np.float32),
    )
    (segment,) = minibatch.segments
    assert minibatch.mask.sum() == len(segment.log_rows) == min(row_count, 12)

    # Each of the 4 links has a turn of its own. Those that decide later still plan the start power.
    turn_order, expected = batch.rollout.decision_log.user.reshape(3, 4), np.zeros((row_count, 3))
    for log_row, index in zip(segment.log_rows, segment.indices, strict=True):
        stream, turn = divmod(log_row, 4)
        power_w = np.tile(batch.rollout.power_w[0, stream, 0].astype(float), (4, 1))
        power_w[:, turn_order[stream, turn + 1 :]] = 0.25
        power_w[:, turn_order[stream, turn]] = [0, *fractions[index]]
        sum_rates = oracles.compute_se(batch.gains[0, stream, 0], power_w, 1e-9).sum(axis=1)
        expected[index] = sum_rates[1:] - sum_rates[0]
    expected /= np.sqrt(expected[segment.indices].var(axis=1).mean())
    assert_allclose(minibatch.compute_rewards(fractions), expected, atol=1e-3)
