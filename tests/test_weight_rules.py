"""The objectives' weights, against what each objective must achieve and against docs/model.md."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import NOISE_W, generate_paper_gains

import rust_channel as rc

MANUAL = " ".join((Path(__file__).parents[1] / "docs/model.md").read_text("utf-8").replace("*", "").split())


def read_constants(sentence):
    """Return the numbers that the manual has in place of each # of `sentence`."""
    pattern = re.escape(sentence).replace(r"\#", r"(\d+(?:\.\d+)?)")
    return map(float, re.search(pattern, MANUAL).groups())


def simulate_shared_station(rates, **objective):
    """Return each user's mean SE when one station serves one user per slot at the constant `rates`."""
    network = rc.Network(len(rates), 1.0, 1.0, stations=1, access="scheduled", **objective)
    gains = np.broadcast_to(2.0 ** np.array(rates) - 1, (6000, 1, 1, len(rates)))
    return network.run_scheduled(gains).se[1000:].mean(axis=0)


def test_sum_objective_serves_only_the_best_user():
    assert_allclose(simulate_shared_station([1, 4, 8]), [0, 0, 8], rtol=1e-4)


def test_proportional_fairness_shares_slots_equally_whatever_the_rates():
    rates = np.array([0.01, 1, 4, 8])
    assert_allclose(simulate_shared_station(rates, objective="fair"), rates / 4, rtol=0.01)


def test_min_rate_meets_the_weak_users_target_and_gives_the_other_slots_to_the_best():
    weak, strong = simulate_shared_station([2, 8], objective="min-rate", min_rate=0.5)
    assert 0.5 < weak < 0.7
    assert weak / 2 + strong / 8 == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize("access", ["simultaneous", "scheduled"])
@pytest.mark.parametrize("objective", ["fair", "min-rate"])
def test_weights_follow_the_documented_rule(objective, access):
    decay, step = read_constants("max(# a + # x, a₀)")
    scheduled_floor, floor = read_constants("It is # bit/s/Hz under `access=scheduled`, and #")
    queue_step, margin, low, high = read_constants("w + # (# − x/m), kept within # and #")
    network = rc.Network(4, 1.0, NOISE_W, objective=objective, min_rate=2.0, access=access)
    average, queue = np.ones(4), np.ones(4)
    for gains in generate_paper_gains(2000, 4):
        se = network.step(gains, [1, 1, 1, 0])
        average = np.maximum(decay * average + step * se, scheduled_floor if access == "scheduled" else floor)
        queue = np.clip(queue + queue_step * (margin - se / 2), low, high)
    assert_allclose(network.weights, 1 / average if objective == "fair" else queue, rtol=1e-4)
    assert_array_equal(network.state[:, 8], network.weights)
