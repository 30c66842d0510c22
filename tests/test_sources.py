"""From a config to its network setup, and the streams and episodes of scheduler source."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from popa_tf import Config, PopaError, compare
from popa_tf.sources.network_setup import create_network_setup
from popa_tf.sources.source import EpisodeRequest
from popa_tf.sources.training_streams import EpisodeScheduler, create_training_setup

RELEASE_CHANNELS = np.load(Path(__file__).parent / "saved/channels_0.1.0.npz")
NETWORKS = {
    "small": {"cells": 3},
    "macro": {"scenario": "macro", "cells": 2, "users_per_cell": 2},
    "hetnet": {"scenario": "hetnet", "cells": 5},
}


def create_indexed_gains(*shape):
    """Return 2 × 2 matrices [*shape] whose gains, in units of 1e-9, are their flat index plus 1."""
    return 1e-9 * np.arange(1, np.prod(shape) + 1).reshape(*shape, 1, 1) * np.ones((2, 2))


def decode_indices(gains):
    return np.rint(gains[..., 0, 0] / 1e-9).astype(int).ravel() - 1


@pytest.mark.parametrize("name", NETWORKS)
def test_seed_reproduces_the_channels_of_the_first_release(name):
    config = Config(seed=7, **NETWORKS[name])
    redrawn, tied = create_network_setup(config), create_network_setup(config).fix_deployment()
    square = redrawn.network.convert_to_square_gains
    test = redrawn.source.create_episodes(EpisodeRequest("test", 7)).open_stream(range(1, 3))
    assert_allclose(square(test.step(3).gains[-1]), RELEASE_CHANNELS[f"{name}_test"], rtol=1e-4)
    validation = tied.source.create_stream("validation", 7, 2)
    assert_allclose(square(validation.step(3).gains[-1]), RELEASE_CHANNELS[f"{name}_tied"], rtol=1e-4)
    training = EpisodeScheduler(redrawn.source.create_stream("train", 7, 2), 2, 4)
    for _ in range(9):
        training.restart_due_episodes()
        gains = training.stream.step().gains
    assert_allclose(square(gains[0]), RELEASE_CHANNELS[f"{name}_train"], rtol=1e-4)


def test_explicit_deployment_seed_fixes_the_deployment_at_its_default_value():
    assert create_network_setup(Config()).source.deployment is None
    assert create_network_setup(Config(deployment_seed=0)).source.deployment is not None


@pytest.mark.parametrize("stream_count", [1, 4])
def test_streams_cover_the_training_slots_of_every_drop_and_no_others(save_gains_file, stream_count):
    setup = create_training_setup(Config(**save_gains_file(create_indexed_gains(10, 7), "slot,drop,tx,rx")))
    gains = setup.source.create_stream("train", 3, stream_count).step(-(-42 // stream_count)).gains
    assert set(decode_indices(gains)) == set(range(6 * 7))


def test_streams_cover_the_training_drops_of_a_large_scale_file(save_gains_file):
    setup = create_training_setup(Config(**save_gains_file(create_indexed_gains(20), "drop,tx,rx")))
    stream, visited = setup.source.create_stream("train", 5, 2), set()
    for episode in range(12):
        visited |= set(decode_indices(stream.large_scale))
        stream.renew(episode % 2)
    assert visited == set(range(12))


@pytest.mark.parametrize("axes", ["drop,tx,rx", "slot,drop,tx,rx", None])
def test_restored_or_pickled_stream_continues_identically(save_gains_file, axes):
    keys = {"scenario": "umi", "cells": 3, "users_per_cell": 2, "bands": 2}
    if axes:
        keys = save_gains_file(create_indexed_gains(*[10] * (axes.count(",") - 1)), axes)
    source = create_network_setup(Config(**keys)).source
    first, second = (EpisodeScheduler(source.create_stream("train", 1, 3), 3, 4) for _ in range(2))
    for _ in range(7):
        first.restart_due_episodes()
        first.stream.step()
    second.restore_checkpoint(first.create_checkpoint())
    results = []
    for scheduler in (pickle.loads(pickle.dumps(first)), first, second):
        results.append((scheduler.restart_due_episodes(), scheduler.stream.step(2)))
    for due, slots in results[1:]:
        assert due == results[0][0]
        assert_array_equal(slots.gains, results[0][1].gains)
        assert_array_equal(slots.serving, results[0][1].serving)


def test_trace_keeps_its_bands_and_per_slot_serving(tmp_path):
    rng = np.random.default_rng(0)
    gains, serving = 1e-9 * rng.exponential(size=(9, 4, 2, 3)), rng.integers(2, size=(9, 3))
    np.savez(tmp_path / "a.npz", gains=gains, serving=serving, p_max_w=2.0, noise_w=1e-12)
    keys = {"channels": tmp_path / "a.npz", "axes": "slot,band,station,user", "unit": "linear"}
    setup = create_network_setup(Config(**keys))
    config, episodes = setup.config, setup.source.create_episodes(EpisodeRequest("test", 0))
    assert (config.bands, config.noise_dbm) == (4, -90)
    assert (config.access, config.association) == ("scheduled", "cell")
    assert (episodes.warmup_slot_count, episodes.slot_count, setup.network.is_square) == (1, 8, False)
    slots = episodes.open_stream(range(1)).step(9)
    assert_allclose(slots.gains[:, 0], gains, rtol=1e-6)
    assert_array_equal(slots.serving[:, 0], serving)
    strongest = create_network_setup(Config(**keys, association="strongest")).network.fixed_serving
    assert_array_equal(strongest, gains.mean(axis=(0, 1)).argmax(axis=0))
    with pytest.raises(PopaError, match="bands cannot be 2"):
        create_network_setup(Config(**keys, bands=2))


def test_large_scale_file_fades_independently_in_each_band(save_gains_file):
    mean = np.array([[4e-9, 1e-9, 2e-9], [1e-9, 8e-9, 3e-9]])
    setup = create_network_setup(
        Config(**save_gains_file(mean[None], "drop,station,user"), bands=3, doppler_hz=19.1)
    )
    gains = setup.source.create_stream("test", 0, 1).step(4000).gains[:, 0]
    assert_array_equal(setup.network.fixed_serving, [0, 1, 1])
    assert_allclose(gains.mean(axis=0), [mean] * 3, rtol=0.08)
    assert abs(np.corrcoef(gains[:, 0, 0, 0], gains[:, 1, 0, 0])[0, 1]) < 0.06


def test_weights_warm_up_on_a_trace(save_gains_file):
    setup = create_network_setup(
        Config(**save_gains_file(create_indexed_gains(2000), "slot,tx,rx"), objective="fair")
    )
    source = setup.source
    whole, held_out = (
        source.create_episodes(EpisodeRequest("test", 0)),
        source.create_episodes(EpisodeRequest("test", 0, held_out={"run": setup.compute_fingerprint()})),
    )
    assert (whole.warmup_slot_count, whole.slot_count) == (200, 1800)
    assert (held_out.warmup_slot_count, held_out.slot_count) == (200, 399)
    assert decode_indices(held_out.open_stream(range(1)).step(201).gains)[-1] == 1601


def test_training_on_draws_requires_zero_delay(save_gains_file):
    keys = save_gains_file(create_indexed_gains(10), "draw,tx,rx")
    with pytest.raises(PopaError, match="delay_slots=0"):
        create_training_setup(Config(**keys))
    with pytest.raises(PopaError, match="requires consecutive slots"):
        create_network_setup(Config(**keys, objective="fair"))
    source = create_training_setup(Config(**keys, delay_slots=0)).source
    assert set(decode_indices(source.create_stream("train", 0, 2).step(9).gains)) == set(range(6))
    assert not source.create_episodes(EpisodeRequest("test", 0)).has_fixed_deployment


def test_file_requires_explicit_limits_and_sites_an_explicit_scenario(save_gains_file, tmp_path):
    keys = save_gains_file(create_indexed_gains(10), "slot,tx,rx") | {"noise_dbm": None, "p_max_dbm": None}
    with pytest.raises(PopaError, match="Give p_max_dbm=DBM and noise_dbm=DBM"):
        create_network_setup(Config(**keys))
    assert create_network_setup(Config(**keys, scenario="macro")).config.noise_dbm == -114
    (tmp_path / "sites.csv").write_text("x_m,y_m\n0,0\n500,0\n0,500\n")
    with pytest.raises(PopaError, match="need a propagation model"):
        create_network_setup(Config(sites=tmp_path / "sites.csv"))
    assert (
        create_network_setup(
            Config(sites=tmp_path / "sites.csv", scenario="small-cell")
        ).network.station_count
        == 3
    )


def test_snr_db_sets_the_noise_from_the_median_link(save_gains_file):
    keys = save_gains_file(np.diag([1e-6, 1e-8, 1e-11])[None] + 1e-15, "drop,tx,rx")
    setup = create_network_setup(Config(**keys | {"noise_dbm": None, "snr_db": 20}))
    assert setup.config.noise_dbm == 30 - 80 - 20
    assert setup.network.noise_w == pytest.approx(1e-10)
    assert create_network_setup(setup.config.replace(snr_db=10)).config.noise_dbm == -60
    assert create_network_setup(Config(scenario="gaussian", snr_db=10)).network.noise_w == pytest.approx(0.1)
    with pytest.raises(PopaError, match="not both"):
        create_network_setup(Config(**keys, snr_db=20))


def test_traffic_is_shared_equally_among_users():
    keys = {"cells": 3, "users_per_cell": 4, "load_mbps": 8, "file_mb": 0.5, "bandwidth_hz": 1e7}
    traffic = create_network_setup(Config(**keys)).network.traffic
    # A user gets 2 Mbit/s, which is a file of 4 Mbit every 100 slots of 20 ms.
    assert (traffic.files_per_slot, traffic.file_size) == pytest.approx((0.01, 4e6 / 2e5))


def test_due_streams_are_those_that_restart_next():
    stream = create_network_setup(Config(cells=2)).source.create_stream("train", 0, 2)
    scheduler = EpisodeScheduler(stream, 2, 4)
    for expected in ([], [1], [], [0]):
        stream.step()
        assert np.flatnonzero(scheduler.find_due_streams()).tolist() == expected
        assert scheduler.restart_due_episodes() == expected


@pytest.mark.parametrize(
    ("drops", "slots", "expected"), [(None, None, 10_000), (None, 3, 30_000), (7, None, 7), (7, 3, 21)]
)
def test_gaussian_draw_count_is_drops_times_slots(drops, slots, expected):
    result = compare(schemes=["max"], config={"scenario": "gaussian", "cells": 2}, drops=drops, slots=slots)
    assert (result.config["drops"], result.config["slots"]) == (expected, 1)
