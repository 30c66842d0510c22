"""Moving users: trajectories, correlated shadowing, handover and resuming."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import rust_channel as rc
from popa_tf import Config
from popa_tf.sources.network_setup import create_network_setup
from popa_tf.sources.source import EpisodeRequest

MOBILITY_CONFIGS = [
    {"scenario": "small-cell", "cells": 4},
    {"scenario": "hetnet", "cells": 8, "users_per_cell": 2, "fading": "clarke"},
    {"scenario": "umi", "cells": 21, "users_per_cell": 2, "bands": 2},
    {"scenario": "d2d", "cells": 6, "shadowing_db": 8},
]


def create_two_cell_layout(shadowing_db=0, **options):
    loss = {"loss_at_1km_db": 128.1, "loss_per_decade_db": 40, "shadowing_db": shadowing_db}
    return rc.Layout(
        [[0, 0], [200, 0]], reach_m=100, inner_radius_m=10, users_per_cell=100, **loss, **options
    )


def record_trajectory(movement, slot_count):
    """Return the positions, large-scale gains and serving stations, each with a leading slot axis."""
    records = [(movement.users_m, *(array[0] for array in movement.step())) for _ in range(slot_count)]
    return map(np.array, zip(*records, strict=True))


def compute_distances_m(users_m):
    return np.linalg.norm(users_m[..., None, :, :] - np.array([[0, 0], [200, 0]])[:, None], axis=-1)


@pytest.mark.parametrize(
    ("handover_db", "handover_s", "trigger_slot_count"), [(3, 0.256, 13), (0, 0, 0), (6, 0.14, 7)]
)
def test_handovers_follow_event_a3(handover_db, handover_s, trigger_slot_count):
    rule = {"handover_db": handover_db, "handover_s": handover_s, "reference_w": [1, 2]}
    users_m, _, serving = record_trajectory(
        rc.Movement(create_two_cell_layout(), speed_kmh=72, slot_s=0.02, **rule), 600
    )
    first_m, second_m = np.moveaxis(compute_distances_m(users_m[:, 0]), 1, 0)
    rsrp_differences_db = 10 * np.log10(2) + 40 * np.log10(first_m / second_m)
    for user_differences_db, actual in zip(rsrp_differences_db.T, serving[:, 0].T, strict=True):
        station, timer, expected = int(user_differences_db[0] > 0), 0, []
        for difference_db in user_differences_db:
            timer = timer + 1 if (-difference_db if station else difference_db) > handover_db else 0
            if timer > trigger_slot_count:
                station, timer = 1 - station, 0
            expected.append(station)
        assert_array_equal(actual, expected)
    assert np.count_nonzero(np.diff(serving, axis=0)) > 30


def test_users_keep_their_speed_and_gains_match_their_positions():
    movement = rc.Movement(create_two_cell_layout(), speed_kmh=(3, 12), slot_s=0.01)
    users_m, large_scale, _ = record_trajectory(movement, 300)
    speeds_kmh = movement.speed_kmh
    assert 3 <= speeds_kmh.min() < 4 and 11 < speeds_kmh.max() <= 12
    steps_m = np.linalg.norm(np.diff(users_m, axis=0), axis=-1)
    assert_allclose(steps_m, np.broadcast_to(speeds_kmh / 3.6 * 0.01, steps_m.shape))
    assert_allclose(
        -10 * np.log10(large_scale), 128.1 + 40 * np.log10(compute_distances_m(users_m) / 1000), atol=0.01
    )


def test_shadowing_decorrelates_exponentially_with_distance():
    movement = rc.Movement(create_two_cell_layout(8, decorrelation_m=5), 10, speed_kmh=36, slot_s=0.1)
    users_m, large_scale, _ = record_trajectory(movement, 60)
    shadowing_db = 10 * np.log10(large_scale) + 128.1 + 40 * np.log10(compute_distances_m(users_m) / 1000)
    assert_allclose(shadowing_db[[0, -1]].std(axis=(1, 2, 3)), 8, rtol=0.05)
    for lag_m in (1, 5, 10):
        actual = np.corrcoef(shadowing_db[lag_m:].ravel(), shadowing_db[:-lag_m].ravel())[0, 1]
        assert actual == pytest.approx(np.exp(-lag_m / 5), abs=0.02)


@pytest.mark.parametrize("scenario", ["macro", "umi"])
def test_movement_preserves_the_spatial_distribution(scenario):
    config = Config(scenario=scenario, cells=21 if scenario == "umi" else 7, users_per_cell=40)
    origin = create_network_setup(config).origin
    movement = rc.Movement(origin.layout, 2, speed_kmh=(100, 300), slot_s=config.site_distance_m / 500)
    initial_m = movement.users_m
    movement.step(60)
    assert np.linalg.norm(movement.users_m - initial_m, axis=-1).mean() > config.site_distance_m / 2
    mean_radii_m = [np.linalg.norm(users_m, axis=-1).mean() for users_m in (initial_m, movement.users_m)]
    assert mean_radii_m[1] == pytest.approx(mean_radii_m[0], rel=0.06)


def test_pairs_stay_in_range_and_never_hand_over():
    layout = rc.Layout.pairs(30, side_m=100)
    users_m, _, serving = record_trajectory(rc.Movement(layout, speed_kmh=50, slot_s=0.1, handover_s=0), 200)
    distances_m = np.linalg.norm(users_m - layout.drops().sites_m, axis=-1)
    assert distances_m.min() >= 2 and distances_m.max() <= 65 and users_m.min() >= 0 and users_m.max() <= 100
    assert (serving == np.arange(30)).all()


def test_speed_and_carrier_set_each_users_doppler():
    config = Config(scenario="macro", cells=40, speed_kmh=[1, 9], shadowing_db=0, carrier_hz=3e9, slot_s=0.01)
    stream = create_network_setup(config).source.create_stream("user", 0, 1)
    small_scale = stream.step(300).gains[:, 0, 0]
    small_scale /= small_scale.mean(axis=0)
    actual = [np.corrcoef(user[:, 1:].ravel(), user[:, :-1].ravel())[0, 1] for user in small_scale.T]
    doppler_hz = stream.movement.speed_kmh[0] / 3.6 * 10
    assert_allclose(actual, special.j0(2 * np.pi * doppler_hz * 0.01) ** 2, atol=0.05)


@pytest.mark.parametrize("keys", MOBILITY_CONFIGS)
def test_movement_starts_from_the_static_drop_in_any_batch(keys, set_threads):
    setup = create_network_setup(Config(speed_kmh=[3, 30], **keys))
    episodes = setup.source.create_episodes(EpisodeRequest("test", 4, 5, 40))
    set_threads(3)
    stream = episodes.open_stream(range(5))
    static_drops = setup.origin.draw_drops("test", 4, range(5))
    assert_allclose(stream.large_scale, static_drops.large_scale, rtol=1e-6)
    assert_array_equal(stream.serving, static_drops.serving)
    expected = stream.step(40)
    set_threads(1)
    subset = episodes.open_stream(range(2, 4))
    chunks = [subset.step(7), subset.step(33)]
    assert_array_equal(np.concatenate([chunk.gains for chunk in chunks]), expected.gains[:, 2:4])
    assert_array_equal(np.concatenate([chunk.serving for chunk in chunks]), expected.serving[:, 2:4])
    assert (setup.network.fixed_serving is None) == (keys["scenario"] != "d2d")


@pytest.mark.parametrize("keys", MOBILITY_CONFIGS)
def test_stream_resumes_identically_from_a_checkpoint_or_a_pickle(keys):
    source = create_network_setup(Config(speed_kmh=[3, 30], **keys)).source
    stream, restored = (source.create_stream("train", 1, 3) for _ in range(2))
    stream.step(23)
    stream.renew(1)
    assert_allclose(stream.large_scale[1], source.create_stream("train", 1, 5).large_scale[4])
    stream.step(9)
    restored.restore_checkpoint(stream.create_checkpoint())
    batches = [duplicate.step(30) for duplicate in (restored, pickle.loads(pickle.dumps(stream)))]
    expected = stream.step(30)
    for batch in batches:
        assert_array_equal(batch.gains, expected.gains)
        assert_array_equal(batch.serving, expected.serving)


def test_warmup_covers_the_initial_handovers():
    config = Config(scenario="macro", cells=7, users_per_cell=5, speed_kmh=3, slot_s=0.001)
    episodes = create_network_setup(config).source.create_episodes(EpisodeRequest("test", 0))
    stream = episodes.open_stream(range(3))
    initial_serving = stream.serving
    stream.step(episodes.warmup_slot_count)
    strongest = stream.large_scale.argmax(axis=1)
    assert (initial_serving == strongest).mean() < 0.7 < (stream.serving == strongest).mean()


def test_every_episode_starts_from_the_fixed_deployment():
    source = create_network_setup(Config(cells=4, speed_kmh=30, deployment_seed=3)).source
    stream = source.create_stream("train", 1, 2)
    gains = stream.step(20).gains
    assert not np.allclose(gains[:, 0], gains[:, 1], atol=0)
    stream.renew(1)
    assert_allclose(stream.large_scale[1], source.deployment.large_scale, rtol=1e-6)
    assert not np.allclose(stream.large_scale[0], source.deployment.large_scale, atol=0)


@pytest.mark.parametrize(
    "invalid_argument",
    [
        {"speed_kmh": (9, 3)},
        {"speed_kmh": -1},
        {"slot_s": 0},
        {"association": "best"},
        {"reference_w": [1] * 3},
    ],
)
def test_error_names_the_invalid_argument(invalid_argument):
    with pytest.raises(ValueError, match=next(iter(invalid_argument))):
        rc.Movement(create_two_cell_layout(), **{"speed_kmh": 3, "slot_s": 0.01} | invalid_argument)
