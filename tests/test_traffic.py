import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import rust_channel as rc

SERVING = np.array([0, 0, 0, 2, 2, 1, 2])


def generate_gains(slot_count, band_count):
    return 10 ** np.random.default_rng(0).uniform(-1, 2, (slot_count, band_count, 3, 7))


def test_single_queue_utilisation_equals_its_load():
    # An SINR of 15 gives 4 bit/s/Hz, so a file takes 10 slots, and 0.03 files per slot use 30% of slots.
    network = rc.Network(1, 1.0, 1.0, drops=50, files_per_slot=0.03, file_size=40)
    rollout = network.run_scheduled(np.broadcast_to(15.0, (20_000, 50, 1, 1)))
    busy = rollout.weights > 0
    assert rollout.se.sum(dtype=float) / busy.sum() == pytest.approx(4, rel=1e-3)
    assert busy.mean() == pytest.approx(0.3, rel=0.02)
    assert_array_equal(rollout.power_w, busy)


@pytest.mark.parametrize("mean", [0.2, 30])
def test_arrivals_are_poisson(mean):
    network = rc.Network(100, 1.0, 1.0, drops=200, files_per_slot=mean, file_size=2)
    network.step(np.broadcast_to(np.eye(100), (200, 100, 100)), 0.0)
    file_counts = network.queues.ravel() / 2
    counts = np.arange(60)
    assert_allclose(
        np.mean(file_counts[:, None] <= counts, axis=0), stats.poisson.cdf(counts, mean), atol=0.012
    )


@pytest.mark.parametrize("access", ["scheduled", "one-band"])
def test_arrived_bits_equal_served_plus_queued(access):
    cells = {"stations": 3, "bands": 2, "serving": SERVING, "access": access}
    network = rc.Network(7, 1.0, 1.0, **cells, files_per_slot=0.05, file_size=13)
    served = network.run_scheduled(generate_gains(2000, 2)).se.sum(axis=0, dtype=float)
    assert network.queues.sum() > 0
    assert_allclose(served + network.queues, network.arrived, rtol=1e-4)


def test_baseline_scheduler_under_traffic_matches_numpy(simd_level):
    gains, p_max_w = generate_gains(300, 2), np.array([1.0, 2.0, 4.0])
    cells = {"stations": 3, "bands": 2, "serving": SERVING, "access": "scheduled", "objective": "fair"}
    network = rc.Network(7, p_max_w, 1.0, **cells, files_per_slot=0.04, file_size=9)
    is_own = np.arange(3)[:, None] == SERVING
    average, queues, last_rates = np.ones(7), np.zeros(7), np.ones((2, 7))
    for slot_gains in gains:
        metric = np.where(is_own & (queues > 0), last_rates[:, None] / average, 0)
        served = (metric > 0) & (metric == metric.max(axis=2, keepdims=True))
        power_w = served.any(axis=1) * p_max_w[SERVING] / 2
        assert_array_equal(network.schedule(), power_w)
        se = np.minimum(oracles.compute_cell_se(slot_gains, power_w, SERVING, 1.0).sum(axis=0), queues)
        arrived = network.arrived
        assert_allclose(network.step(slot_gains, power_w), se, rtol=1e-4, atol=1e-4)
        average = np.where(queues > 0, 0.98 * average + 0.02 * se, average)
        queues += network.arrived - arrived - se
        intercell_w = np.einsum("bs,bsu->bu", power_w @ is_own.T, slot_gains * ~is_own)
        last_rates = np.log2(1 + (slot_gains * is_own).sum(axis=1) * p_max_w[SERVING] / 2 / (intercell_w + 1))
    assert_allclose(network.weights, (queues > 0) / average, rtol=1e-3)


@pytest.mark.parametrize("delay", [0, 2])
def test_run_given_matches_numpy_with_queues_and_handovers(simd_level, delay):
    rng = np.random.default_rng(1)
    gains, power_w, serving = generate_gains(40, 2), rng.random((40, 2, 7)), rng.integers(3, size=(40, 7))
    options = {"stations": 3, "bands": 2, "files_per_slot": 0.2, "file_size": 2, "delay_slots": delay}
    network, stepped = (rc.Network(7, 2.0, 1.0, objective="fair", **options) for _ in range(2))
    rollout = network.run_given(gains, power_w, serving)
    for slot in range(40):
        stepped.serving, queues = serving[slot], stepped.queues
        expected_w = power_w[slot] * (queues > 0)
        rates = oracles.compute_cell_se(gains[slot], expected_w, serving[slot], 1.0).sum(axis=0)
        assert_allclose(rollout.power_w[slot], expected_w, rtol=1e-6)
        assert_allclose(rollout.se[slot], np.minimum(rates, queues), rtol=1e-4, atol=1e-6)
        assert_array_equal(rollout.weights[slot], stepped.weights)
        stepped.step(gains[slot], power_w[slot])
    assert 0.2 < np.mean(rollout.weights > 0) < 0.95
    assert_array_equal(network.state, stepped.state)
