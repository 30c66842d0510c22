"""Small-scale fading and hexagonal drops, against their theoretical distributions."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import rust_channel as rc

SMALL_CELLS = {
    "reach_m": 10,
    "inner_radius_m": 3,
    "loss_at_1km_db": 120.9,
    "loss_per_decade_db": 37.6,
    "shadowing_db": 8,
}


def generate_unit_fading(rho, drop_count=400, slot_count=40, seed=0, **options):
    return rc.Fading(np.ones((drop_count, 5, 5)), rho, seed, **options).step(slot_count).astype(float)


def compute_correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.mark.parametrize("doppler_hz", [0, 10, 19.1, 30])
def test_jakes_rho_equals_the_bessel_function(doppler_hz):
    assert rc.jakes_rho(doppler_hz, 0.02) == pytest.approx(
        special.j0(2 * np.pi * doppler_hz * 0.02), abs=1e-14
    )


@pytest.mark.parametrize("rho", [0.0, 0.6425, -0.4, 0.99])
def test_gains_are_unit_exponential_from_the_first_slot(rho):
    gains = generate_unit_fading(rho, drop_count=4000, slot_count=12)
    for slot in (0, 1, 11):
        assert stats.kstest(gains[slot].ravel(), "expon").pvalue > 1e-3
        assert gains[slot].mean() == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize("rho", [0.0, 0.6425, -0.8])
@pytest.mark.parametrize("lag", [1, 2, 5])
def test_gauss_markov_power_correlation_is_rho_squared_per_lag(rho, lag):
    gains = generate_unit_fading(rho)
    assert compute_correlation(gains[lag:], gains[:-lag]) == pytest.approx(rho ** (2 * lag), abs=0.012)


def test_links_drops_seeds_and_purposes_are_independent():
    gains = generate_unit_fading(0.0)
    flattened = gains.reshape(len(gains), -1)
    pairs = [(flattened[:, shift:], flattened[:, :-shift]) for shift in (1, 5, 16, 25, 128)]
    pairs += [(gains, generate_unit_fading(0.0, seed=seed)) for seed in (1, 2**32)]
    pairs += [
        (gains, generate_unit_fading(0.0, purpose=purpose)) for purpose in ("train", "validation", "test")
    ]
    assert max(abs(compute_correlation(*pair)) for pair in pairs) < 0.007


def test_gains_are_independent_of_threads_batches_and_step_sizes(set_threads):
    large_scale = rc.hex_drops(7, 900).large_scale
    set_threads(3)
    expected = rc.Fading(large_scale, 0.6, 5).step(12)
    set_threads(1)
    fading, out = rc.Fading(large_scale, 0.6, 5), np.empty((7, 900, 7, 7), np.float32)
    assert_array_equal(
        np.concatenate([fading.step(1), fading.step(0), fading.step(4), fading.step(7, out=out)]), expected
    )
    assert_array_equal(rc.Fading(large_scale[0], 0.6, 5).step(12), expected[:, 0])
    assert_array_equal(rc.Fading(large_scale[301:400], 0.6, 5, first_drop=301).step(12), expected[:, 301:400])
    assert_array_equal(rc.hex_drops(7, 3).large_scale, large_scale[:3])


def test_simd_levels_agree(simd_level):
    def generate_normalised_gains():
        return rc.Fading(rc.hex_drops(7, 9).large_scale, 0.6).step(9) / rc.hex_drops(7, 9).large_scale

    actual = generate_normalised_gains()
    rc.set_simd_level(rc.simd_levels()[0])
    assert_allclose(actual, generate_normalised_gains(), rtol=1e-5, atol=1e-5)


def test_links_of_one_station_share_their_fading():
    drops = rc.hex_drops(3, 500, users_per_cell=2)
    gains = rc.Fading(drops.large_scale, 0.0, station=drops.station).step(20)
    assert_array_equal(gains[..., ::2, :], gains[..., 1::2, :])
    small_scale = gains / drops.large_scale
    assert abs(compute_correlation(small_scale[..., 0, :], small_scale[..., 2, :])) < 0.02
    assert abs(compute_correlation(small_scale[..., 0], small_scale[..., 1])) < 0.02


def test_gains_by_station_equal_the_unique_rows_of_the_square_form():
    layout = rc.Layout(rc.hex_sites(3, 20), users_per_cell=4, **SMALL_CELLS)
    square, by_station = (layout.drops(5, 2, first_drop=3, by_station=flag) for flag in (False, True))
    assert_array_equal(by_station.large_scale, square.large_scale[:, ::4])
    shared = rc.Fading(square.large_scale, 0.6, 1, station=square.station, first_drop=3).step(6)
    fading = rc.Fading(by_station.large_scale, 0.6, 1, bands=1, first_drop=3)
    assert_array_equal(fading.step(6)[:, :, 0], shared[:, :, ::4])


@pytest.mark.parametrize("model", ["gauss-markov", "clarke"])
def test_bands_fade_independently_on_the_same_large_scale_gains(model):
    large_scale = np.random.default_rng(0).uniform(1, 9, (300, 2, 7))
    gains = rc.Fading(large_scale, bands=3, model=model, doppler_hz=15, slot_s=0.02).step(30)
    assert gains.shape == (30, 300, 3, 2, 7)
    small_scale = gains / large_scale[:, None]
    assert_allclose(small_scale.mean(axis=(0, 1, 4)), 1, atol=0.025)
    assert abs(compute_correlation(small_scale[:, :, :2], small_scale[:, :, 1:])) < 0.01


@pytest.mark.parametrize("normalised_doppler", [0.03, 0.2, 1.3])
def test_clarke_has_jakes_correlation_at_ten_lags(normalised_doppler):
    gains = generate_unit_fading(
        None, drop_count=300, model="clarke", doppler_hz=normalised_doppler * 50, slot_s=0.02
    )
    lags = np.array([1, 2, 3, 4, 5, 7, 10, 14, 19, 25])
    actual = [compute_correlation(gains[lag:], gains[:-lag]) for lag in lags]
    assert_allclose(actual, special.j0(2 * np.pi * normalised_doppler * lags) ** 2, atol=0.025)


def test_clarke_is_rayleigh_in_every_slot_and_along_each_path():
    fading = rc.Fading(np.ones((300, 300)), model="clarke", doppler_hz=10, slot_s=0.02)
    for slot in (0, 7, 2**40 + 1):
        fading.slot = slot
        assert stats.kstest(fading.step().ravel(), "expon").pvalue > 1e-3
    long_series = rc.Fading(np.ones((4, 8)), model="clarke", doppler_hz=10, slot_s=0.02).step(20_000)
    assert_allclose(long_series.mean(axis=0), 1, atol=0.05)


@pytest.mark.parametrize("model", ["gauss-markov", "clarke"])
def test_each_user_fades_at_its_own_doppler(model):
    doppler_hz = np.array([0.0, 3.0, 10.0])
    fading = rc.Fading(np.ones((2, 1500, 3)), model=model, doppler_hz=doppler_hz, slot_s=0.02)
    fading.replace(np.ones((1500, 3)), 1, doppler_hz=doppler_hz[::-1])
    gains = fading.step(20)
    actual = [
        [compute_correlation(path[1:], path[:-1]) for path in np.moveaxis(gains[:, drop], -1, 0)]
        for drop in (0, 1)
    ]
    expected = special.j0(2 * np.pi * doppler_hz * 0.02) ** 2
    assert_allclose(actual, [expected, expected[::-1]], atol=0.03)


def test_model_none_returns_the_large_scale_gains():
    large_scale = np.random.default_rng(0).random((3, 5, 61), np.float32)
    gains = rc.Fading(large_scale, model="none", bands=2, first_drop=1).step(4)
    assert_array_equal(gains, np.broadcast_to(large_scale[:, None], (4, 3, 2, 5, 61)))


@pytest.mark.parametrize("model", ["gauss-markov", "clarke"])
def test_gains_with_bands_and_doppler_are_independent_of_the_batch(model, set_threads):
    rng = np.random.default_rng(0)
    large_scale, doppler_hz = rng.random((90, 3, 11)), rng.uniform(0, 40, (90, 11))

    def create_fading(drops):
        options = {"bands": 2, "model": model, "slot_s": 0.01, "first_drop": drops.start}
        return rc.Fading(large_scale[drops], doppler_hz=doppler_hz[drops], **options)

    set_threads(3)
    expected = create_fading(slice(0, 90)).step(40)
    set_threads(1)
    subset = create_fading(slice(37, 50))
    assert_array_equal(np.concatenate([subset.step(1), subset.step(39)]), expected[:, 37:50])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize(
    "options",
    [
        {"rho": 0.6, "station": [0, 0, 1, 1], "first_drop": 3},
        {"doppler_hz": [1, 2, 3, 4], "slot_s": 0.02, "bands": 2, "purpose": "test"},
        {"doppler_hz": 9, "slot_s": 0.02, "model": "clarke"},
    ],
)
def test_copy_generates_the_same_gains(duplicate, options):
    fading = rc.Fading(rc.hex_drops(4, 3).large_scale, seed=5, **options)
    fading.step(3)
    fading.replace(np.full((4, 4), 2.0), 1, doppler_hz=30 if "slot_s" in options else None)
    assert_array_equal(duplicate(fading).step(5), fading.step(5))


def test_users_are_uniform_in_their_hexagons():
    drops = rc.hex_drops(16, 1000)
    spacing = np.linalg.norm(drops.sites_m[:, None] - drops.sites_m, axis=-1) + 99 * np.eye(16)
    assert_allclose(spacing.min(axis=1), 20)
    distance = np.linalg.norm(drops.sites_m[:, None] - drops.users_m[:, None], axis=-1)
    assert (distance.argmin(axis=1) == np.arange(16)).all()
    own = np.diagonal(distance, 0, 1, 2)
    assert own.min() >= 3 and own.max() <= 20 / 3**0.5
    assert np.mean(own < 8) == pytest.approx(np.pi * (64 - 9) / (200 * 3**0.5 - 9 * np.pi), abs=0.012)
    shadowing_db = 10 * np.log10(drops.large_scale) + 120.9 + 37.6 * np.log10(distance / 1000)
    assert stats.kstest(shadowing_db.ravel(), stats.norm(0, 8).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: rc.Fading(np.ones(3), 0.5), "large_scale"),
        (lambda: rc.Fading([[np.nan]], 0.5), "large_scale"),
        (lambda: rc.Fading([[1]], 1.5), "rho"),
        (lambda: rc.Fading([[1]], 0.5, seed=-1), "seed"),
        (lambda: rc.Fading([[1]], 0.5).step(-1), "slots"),
        (lambda: rc.Fading([[1]], 0.5).step(2, out=np.empty((2, 1, 1))), "out"),
        (lambda: rc.Fading([[1]]), "rho"),
        (lambda: rc.Fading([[1]], 0.5, doppler_hz=3, slot_s=1), "either"),
        (lambda: rc.Fading([[1]], 0.5, model="clarke"), "doppler_hz"),
        (lambda: rc.Fading([[1]], doppler_hz=[1, 2], slot_s=1), "doppler_hz"),
        (lambda: rc.Fading([[1]], 0.5).replace([[1]], doppler_hz=3), "doppler_hz"),
        (lambda: rc.Fading([[1]], 0.5, bands=65), "bands"),
        (lambda: rc.Fading([[1]], 0.5, model="rice"), "model"),
        (lambda: rc.Fading([[1, 1]], 0.5, station=[0, 1]), "square"),
        (lambda: rc.Layout([[0, 0]], users_per_cell=5000, **SMALL_CELLS).drops(), "by_station"),
        (lambda: rc.hex_drops(0), "cells"),
        (lambda: rc.hex_drops(4, site_distance_m=5), "site_distance_m"),
        (lambda: rc.jakes_rho(-1, 1), "doppler_hz"),
    ],
)
def test_error_names_the_invalid_argument(call, name):
    with pytest.raises(ValueError, match=name):
        call()
