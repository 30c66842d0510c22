"""The optimisers and fixed plans as schemes."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import popa_tf
import rust_channel as rc
from popa_tf.schemes.baselines import BASELINES
from popa_tf.schemes.plan_fitting import fit_fixed_powers
from popa_tf.schemes.scheme import Chunk, ScoringBatch
from popa_tf.sources.network_setup import create_network_setup
from popa_tf.sources.source import EpisodeRequest, GainBatch

MACRO = {"scenario": "macro", "cells": 4, "users_per_cell": 3, "access": "scheduled"}
TRAFFIC = MACRO | {"bands": 2, "load_mbps": 5, "bandwidth_hz": 5e6, "objective": "fair"}


def run_baseline(name, keys, chunk_ends):
    """Run two drops in chunks that end at `chunk_ends`. Return the network, the gains and the powers."""
    setup = create_network_setup(popa_tf.Config(**keys))
    episodes = setup.source.create_episodes(EpisodeRequest("test", 0, 2, chunk_ends[-1], 0))
    drops = range(episodes.drop_count)
    batch = ScoringBatch(setup, drops, 0, "test", episodes.open_stream(drops))
    run_chunk = BASELINES[name].create_runner(batch)
    outputs = []
    for start, stop in pairwise([0, *chunk_ends]):
        channel = batch.stream.step(stop - start)
        result = run_chunk(Chunk(range(start, stop), channel.gains, channel.serving, is_scored=True))
        outputs.append((channel.gains, channel.serving, result.power_w))
    gains, serving, power_w = map(np.concatenate, zip(*outputs, strict=True))
    return setup.network, GainBatch(gains, serving), power_w


@pytest.mark.parametrize("delay", [1, 3])
@pytest.mark.parametrize("keys", [{"cells": 5}, MACRO])
def test_fp_delayed_equals_fp_on_delayed_gains(keys, delay):
    network, slots, power_w = run_baseline("fp-delayed", keys | {"delay_slots": delay}, [4, 9])
    undelayed_w = rc.fp(
        slots.gains, network.p_max_w, network.noise_w, serving=slots.serving, access=network.access
    )
    assert_array_equal(power_w[delay:], undelayed_w[:-delay])


@pytest.mark.parametrize("name", ["planner", "static", "cell-plan", "fp-delayed"])
def test_causal_baselines_do_not_depend_on_future_gains(name, save_gains_file):
    gains = rc.Fading(rc.hex_drops(4, 1).large_scale[0], 0.9).step(120)
    changed = np.concatenate([gains[:100], gains[100:, ::-1]])
    before, after = (
        run_baseline(name, save_gains_file(trace, "slot,tx,rx"), [120])[2] for trace in (gains, changed)
    )
    assert_array_equal(before[:101], after[:101])
    assert np.array_equal(before, after) == (name in ("static", "cell-plan"))


def test_static_on_a_trace_does_not_depend_on_chunk_boundaries(save_gains_file):
    keys = save_gains_file(rc.Fading(rc.hex_drops(6, 1).large_scale[0], 0.6).step(130), "slot,tx,rx")
    single_chunk_w, multi_chunk_w = (
        run_baseline("static", keys, chunk_ends)[2] for chunk_ends in ([130], [1, 7, 50, 99, 130])
    )
    assert_array_equal(single_chunk_w, multi_chunk_w)
    assert_array_equal(single_chunk_w[50], single_chunk_w[99])
    assert (single_chunk_w[99] < single_chunk_w[0]).any()


@pytest.mark.parametrize("name", ["planner", "search", "static", "cell-plan", "fp-delayed", "greedy"])
def test_baselines_satisfy_access_rule_under_traffic(name):
    network, slots, power_w = run_baseline(name, TRAFFIC, [150])
    by_station = power_w.reshape(150, 2, 2, 4, 3)
    assert_array_equal(slots.serving[0, 0], np.repeat(range(4), 3))
    assert power_w.any()
    assert ((by_station > 0).sum(axis=-1) <= 1).all()
    assert (by_station.sum(axis=(2, 4)) <= network.p_max_w * (1 + 1e-6)).all()


@pytest.mark.parametrize("objective", ["sum", "fair"])
def test_fixed_plan_matches_grid_search(objective):
    setup = create_network_setup(popa_tf.Config(cells=3, objective=objective, sinr_cap_db=30))
    network, sample = setup.network, setup.source.create_stream("train", 0, 6).step(128)
    levels = np.concatenate([[0], np.geomspace(1e-4, 1, 9)])
    grid_w = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(-1, 3)

    def compute_utilities(gains, plans_w):
        se = rc.spectral_efficiency(gains[:, None, 0], plans_w, network.noise_w, sinr_cap_db=30)
        link_se = se.mean(axis=0)
        return (link_se if objective == "sum" else np.log(np.maximum(link_se, 1e-3))).mean(axis=1)

    for drop, plan_w in enumerate(fit_fixed_powers(network, sample)):
        gains = sample.gains[:, drop]
        assert compute_utilities(gains, plan_w[None])[0] >= max(compute_utilities(gains, grid_w)) - 0.03


def test_cell_plan_silences_a_cell_that_only_interferes(save_gains_file):
    mean_gains = np.array([[1e-9, 1e-14, 1e-14], [1e-14, 1e-9, 1e-14], [1e-9, 1e-9, 1e-13]])
    _, _, power_w = run_baseline(
        "cell-plan", save_gains_file(rc.Fading(mean_gains, 0.5).step(200), "slot,tx,rx"), [5]
    )
    assert_allclose(power_w[-1, 0, 0], [1, 1, 0], atol=0.01)


def test_baseline_order_on_the_papers_network():
    names = ["max", "fp-delayed", "static", "planner", "fp", "wmmse", "search"]
    rows = popa_tf.compare(schemes=names, drops=24, slots=24).schemes
    pct = {name: rows[name]["pct_fp"] for name in names}
    assert pct["max"] < pct["fp-delayed"] < 96 < pct["static"] < pct["planner"] < 103 < pct["search"]
    assert pct["wmmse"] == 100
