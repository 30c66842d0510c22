"""The powers of the built-in schemes under each access rule, checked against explicit loops."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from popa_tf import Config
from popa_tf.evaluation.compare import compare
from popa_tf.evaluation.selection import BUILT_IN_NAMES, get_built_in_scheme
from popa_tf.schemes import fixed_plans
from popa_tf.schemes.scheme import Chunk, ScoringBatch
from popa_tf.sources.network_setup import create_network_setup
from popa_tf.sources.source import EpisodeRequest


@pytest.fixture(autouse=True, scope="module")
def reduce_plan_samples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fixed_plans, "MAX_TRAINING_DROPS", 2)
        patch.setattr(fixed_plans, "SAMPLE_SLOT_COUNT", 8)
        yield


def run_scheme(name, slot_count=6, **keys):
    """Run two drops after a warm-up of two slots. Return the network, the scored chunk and its result."""
    setup = create_network_setup(Config(scenario="macro", sinr_cap_db=None, **keys))
    scheme, drops = get_built_in_scheme(name), range(2)
    assert scheme.find_incompatibility(setup.network) is None
    episodes = setup.source.create_episodes(EpisodeRequest("test", 0, len(drops), slot_count, 2))
    batch = ScoringBatch(setup, drops, 0, "test", episodes.open_stream(drops))
    run_chunk = scheme.create_runner(batch)
    for slots, channel in episodes.iter_chunks(batch.stream, drops):
        chunk = Chunk(slots, channel.gains, channel.serving, slots.start >= episodes.warmup_slot_count)
        result = run_chunk(chunk)
    return setup.network, chunk, result


@pytest.mark.parametrize("name", BUILT_IN_NAMES)
@settings(max_examples=12)
@given(
    cells=st.integers(1, 4),
    users_per_cell=st.integers(1, 3),
    bands=st.integers(1, 5),
    access=st.sampled_from(["simultaneous", "scheduled", "one-band"]),
    association=st.sampled_from(["cell", "strongest"]),
    objective=st.sampled_from(["sum", "fair"]),
    traffic=st.sampled_from([{}, {"load_mbps": 20, "bandwidth_hz": 1e6, "file_mb": 0.05}]),
)
def test_built_in_schemes_satisfy_power_constraints(name, traffic, **keys):
    assume(keys["bands"] > 1 or keys["access"] != "one-band")
    network, chunk, result = run_scheme(name, **keys, **traffic)
    assert result.power_w.min() >= 0
    for index in np.ndindex(result.se.shape[:2]):
        for station, limit_w in enumerate(network.p_max_w * (1 + 1e-5)):
            station_w = result.power_w[index][:, chunk.serving[index] == station]
            assert (station_w.sum(axis=0) <= limit_w).all()
            if network.access == "scheduled":
                assert station_w.sum() <= limit_w and (np.count_nonzero(station_w, axis=1) <= 1).all()
            if network.access == "one-band":
                assert (np.count_nonzero(station_w, axis=0) <= 1).all()
    if traffic:
        assert not result.power_w.sum(axis=2)[result.weights == 0].any()


def test_max_rotates_through_users_of_each_station():
    network, chunk, result = run_scheme("max", cells=2, users_per_cell=3, bands=2, access="scheduled")
    assert_array_equal(np.count_nonzero(result.power_w, axis=0), np.full((2, 2, 6), 2))
    assert_allclose(result.power_w.sum(axis=3), network.p_max_w.sum() / 2, rtol=1e-6)
    received_w = result.power_w[..., None] * chunk.gains[:, :, :, network.fixed_serving].astype(float)
    signal = np.diagonal(received_w, axis1=3, axis2=4)
    interference = (received_w * (1 - np.eye(6))).sum(axis=3)
    assert_allclose(result.se, np.log2(1 + signal / (interference + network.noise_w)).sum(axis=2), rtol=1e-4)


def test_max_assigns_links_to_bands_cyclically():
    network, _, result = run_scheme("max", cells=2, users_per_cell=2, bands=2, access="one-band")
    assert_allclose(
        result.power_w[0, 0], network.p_max_w[0] * np.array([[1, 0, 1, 0], [0, 1, 0, 1]]), rtol=1e-6
    )


@pytest.mark.parametrize("access", ["simultaneous", "scheduled", "one-band"])
def test_round_robin_schedules_one_link_per_band_equally_often(access):
    _, _, result = run_scheme("round-robin", cells=3, users_per_cell=2, bands=2, access=access)
    assert (np.count_nonzero(result.power_w, axis=3) == 1).all()
    assert (np.count_nonzero(result.power_w, axis=(0, 2)) == 2).all()


@pytest.mark.parametrize(
    ("access", "fraction"), [("simultaneous", 1 / 4), ("scheduled", 1 / 12), ("one-band", 1 / 4)]
)
def test_random_mean_power_is_half_of_the_budget(access, fraction):
    network, _, result = run_scheme(
        "random", slot_count=4000, cells=2, users_per_cell=3, bands=2, access=access
    )
    assert_allclose(result.power_w.mean(axis=(0, 1)), fraction * network.p_max_w[0], rtol=0.12)


@pytest.mark.parametrize("keys", [{}, {"load_mbps": 20, "bandwidth_hz": 1e6}])
def test_random_powers_of_a_drop_do_not_depend_on_the_drop_count(keys):
    config = {"scenario": "macro", "cells": 2, "users_per_cell": 2, "access": "scheduled", "bands": 2} | keys
    small, large = (
        compare(schemes="random", config=config, drops=drop_count, slots=9, timing=False).scores["random"]
        for drop_count in (2, 5)
    )
    assert small.link_se.any()
    assert_array_equal(small.link_se, large.link_se[:2])


def test_random_powers_are_uniform_and_independent_across_slots_drops_and_links():
    network, _, result = run_scheme("random", slot_count=4000, cells=3)
    fractions = (result.power_w / network.p_max_w[0]).reshape(4000, 6)
    assert stats.kstest(fractions.ravel(), stats.uniform().cdf).pvalue > 0.01
    correlations = np.corrcoef(np.hstack([fractions[1:], fractions[:-1]]).T)
    assert_allclose(correlations, np.eye(12), atol=4 / np.sqrt(4000))


def test_without_fading_scheduled_serves_each_stations_best_user():
    network, chunk, result = run_scheme(
        "scheduled", cells=3, users_per_cell=3, access="scheduled", fading="none"
    )
    received_w = chunk.gains[-1, 0, 0] * network.p_max_w[:, None]
    signal = received_w[network.fixed_serving, np.arange(9)]
    sinr = signal / (received_w.sum(axis=0) - signal + network.noise_w)
    best = 3 * np.arange(3) + sinr.reshape(3, 3).argmax(axis=1)
    assert_array_equal(np.flatnonzero(result.power_w[-1, 0, 0]), best)
    assert_allclose(result.power_w[-1, 0, 0, best], network.p_max_w, rtol=1e-6)


def test_round_robin_time_shares_slots_on_large_networks():
    config = {"scenario": "umi", "cells": 9, "fading": "none"}
    result = compare(schemes="round-robin", config=config, drops=1, slots=3, timing=False)
    network, drop = result.setting.network, result.setting.source.drops.draw_drops("test", 0, range(1))
    snr = drop.large_scale[0].max(axis=0) * network.p_max_w[0] / network.noise_w
    assert_allclose(
        result.scores["round-robin"].link_se[0], np.log2(1 + np.minimum(snr, 1000)) / 90, 1e-4, 1e-8
    )
    assert result.schemes["round-robin"]["mean_power_w"] == pytest.approx(network.p_max_w[0] / 9)
    assert not any("no turn" in note for note in result.notes)
