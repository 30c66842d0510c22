"""A seed or a copy reproduces a channel, across releases and whatever happens to the caller's arrays."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import rust_channel as rc

CELLS = {
    "sites_m": [[0, 0], [200, 0]],
    "reach_m": [100, 100],
    "inner_radius_m": [10, 10],
    "azimuth_deg": [0, 180],
    "users_per_cell": 5,
}
LOG_DISTANCE = CELLS | {"loss_at_1km_db": [128.1], "loss_per_decade_db": [37.6], "shadowing_db": [8]}
URBAN = CELLS | {"kind": "uma", "height_m": [25, 25], "tilt_deg": [12, 12]}


@pytest.mark.parametrize(
    ("layout", "static_db", "moving_db"),
    [
        (rc.Layout(**LOG_DISTANCE), -112.4273, -111.1225),
        (rc.Layout.urban(**URBAN), -132.919, -123.2638),
        (rc.Layout.pairs(4, shadowing_db=8), -85.196, -90.3881),
    ],
)
def test_seed_gives_the_large_scale_gains_of_release_0_2(layout, static_db, moving_db):
    static = layout.drops(2, 7, first_drop=3).large_scale
    moving, _ = rc.Movement(layout, 2, 7, speed_kmh=(3, 30), slot_s=0.1).step(9)
    mean_db = [10 * np.log10(gains, dtype=float).mean() for gains in (static, moving)]
    assert_allclose(mean_db, [static_db, moving_db], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("model", "expected"),
    [("gauss-markov", [0.138022, 0.148774, 0.044739]), ("clarke", [0.09104, 0.755748, 1.323297])],
)
def test_seed_gives_the_fading_of_release_0_2(model, expected):
    fading = rc.Fading([[1]], seed=7, model=model, doppler_hz=10, slot_s=0.02, first_drop=3)
    assert_allclose(fading.step(3).ravel(), expected, atol=1e-5)


@pytest.mark.parametrize("container", [np.array, copy.deepcopy], ids=["array", "list"])
@pytest.mark.parametrize(
    ("create", "arguments"),
    [
        (rc.Layout, LOG_DISTANCE),
        (rc.Layout.urban, URBAN | {"wraparound_m": [400, 0]}),
        (
            rc.Fading,
            {"large_scale": [[1, 2], [3, 4]], "doppler_hz": [5, 9], "slot_s": 0.01, "station": [1, 0]},
        ),
        (
            rc.Movement,
            {"layout": rc.Layout(**LOG_DISTANCE), "speed_kmh": [3, 90], "slot_s": 1, "reference_w": [1, 99]},
        ),
    ],
)
def test_copy_ignores_later_changes_to_the_arguments(create, arguments, container):
    sequences = {name: container(value) for name, value in arguments.items() if isinstance(value, list)}
    original = create(**arguments | sequences)
    for sequence in sequences.values():
        for row in sequence if np.ndim(sequence) == 2 else [sequence]:
            row[-1] += 1
    duplicates = [copy.copy(original), copy.deepcopy(original), pickle.loads(pickle.dumps(original))]
    for duplicate in duplicates:
        assert_equal(generate_gains(duplicate), generate_gains(create(**arguments)))


def generate_gains(channel):
    return channel.drops().large_scale if isinstance(channel, rc.Layout) else channel.step(20)
