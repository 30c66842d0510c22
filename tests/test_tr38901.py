"""The TR 38.901 model, against an independent NumPy implementation of its formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import rust_channel as rc
from popa_tf import Config
from popa_tf.sources.network_setup import create_network_setup
from popa_tf.sources.simulated import create_scenario_drops

SHADOWING_DB = {"umi": (4, 7.82), "uma": (4, 6)}


def compute_path_loss_db(kind, d_2d, h_bs, h_ut, ghz, is_los, h_e=1.0):
    log_d, log_f = np.log10(np.hypot(d_2d, h_bs - h_ut)), np.log10(ghz)
    breakpoint_m = 4 * (h_bs - h_e) * (h_ut - h_e) * ghz / 0.299792458
    log_b = np.log10(breakpoint_m**2 + (h_bs - h_ut) ** 2)
    if kind == "uma":
        los = 28 + 20 * log_f + np.where(d_2d <= breakpoint_m, 22 * log_d, 40 * log_d - 9 * log_b)
        nlos = 13.54 + 39.08 * log_d + 20 * log_f - 0.6 * (h_ut - 1.5)
    else:
        los = 32.4 + 20 * log_f + np.where(d_2d <= breakpoint_m, 21 * log_d, 40 * log_d - 9.5 * log_b)
        nlos = 22.4 + 35.3 * log_d + 21.3 * log_f - 0.3 * (h_ut - 1.5)
    return np.where(is_los, los, np.maximum(los, nlos))


def compute_los_probability(kind, d_2d, h_ut):
    d_2d = np.maximum(d_2d, 18)
    ground_probability = 18 / d_2d + (1 - 18 / d_2d) * np.exp(-d_2d / (63 if kind == "uma" else 36))
    height_factor = (np.maximum(h_ut - 13, 0) / 10) ** 1.5 * 1.25 * (d_2d / 100) ** 3 * np.exp(-d_2d / 150)
    return ground_probability * (1 + height_factor * (kind == "uma"))


def compute_antenna_gain_db(offset_m, h_bs, h_ut, azimuth_deg, tilt_deg):
    east, north = np.moveaxis(offset_m, -1, 0)
    theta = np.degrees(np.arctan2(np.hypot(east, north), h_ut - h_bs))
    phi = (np.degrees(np.arctan2(east, north)) - azimuth_deg + 180) % 360 - 180
    element = 8 - np.minimum(
        30, np.minimum(30, 12 * ((theta - 90) / 65) ** 2) + np.minimum(30, 12 * (phi / 65) ** 2)
    )
    phase_step = np.cos(np.radians(theta)) - np.cos(np.radians(90 + tilt_deg))
    return element + 10 * np.log10(
        abs(np.exp(1j * np.pi * phase_step[..., None] * np.arange(10)).sum(-1)) ** 2 / 10
    )


def sample_single_sector(kind, indoor_share, ghz=2.0):
    """Return the gains in dB and positions of 40,000 users of one sector (20 m, azimuth 100°, tilt 6°)."""
    options = {"reach_m": 300, "inner_radius_m": 10, "azimuth_deg": 100, "height_m": 20, "tilt_deg": 6}
    layout = rc.Layout.urban(
        [[0, 0]], kind=kind, carrier_hz=ghz * 1e9, indoor_share=indoor_share, users_per_cell=400, **options
    )
    drops = layout.drops(100, by_station=True)
    return 10 * np.log10(drops.large_scale.ravel()), drops.users_m.reshape(-1, 2)


@pytest.mark.parametrize("kind", ["umi", "uma"])
@pytest.mark.parametrize("ghz", [0.8, 6.0])
def test_outdoor_gains_follow_the_los_and_nlos_mixture(kind, ghz):
    gain_db, offset_m = sample_single_sector(kind, 0.0, ghz)
    d_2d, path_db = np.hypot(*offset_m.T), gain_db - compute_antenna_gain_db(offset_m, 20, 1.5, 100, 6)
    los, nlos = (
        stats.norm.cdf(path_db + compute_path_loss_db(kind, d_2d, 20, 1.5, ghz, is_los), scale=std_db)
        for is_los, std_db in zip((True, False), SHADOWING_DB[kind], strict=True)
    )
    los_probability = compute_los_probability(kind, d_2d, 1.5)
    uniform = los_probability * los + (1 - los_probability) * nlos
    for in_range in (d_2d < 60, d_2d >= 60):
        assert stats.kstest(uniform[in_range], "uniform").pvalue > 1e-3


@pytest.mark.parametrize("kind", ["umi", "uma"])
def test_indoor_gains_include_floor_heights_and_penetration_loss(kind):
    gain_db, offset_m = sample_single_sector(kind, 1.0)
    rng, user_count, d_2d = np.random.default_rng(0), len(gain_db), np.hypot(*offset_m.T)
    h_ut = 1.5 + 3 * rng.integers(rng.integers(4, 9, user_count))
    indoor_m = rng.uniform(0, 25, (2, user_count)).min(axis=0)
    glass, irr_glass, concrete = 10 ** (-np.array([2.4, 23.6, 13]) / 10)
    wall_losses_db = (
        rng.normal(5 - 10 * np.log10(0.3 * glass + 0.7 * concrete), 4.4, user_count),
        rng.normal(5 - 10 * np.log10(0.7 * irr_glass + 0.3 * concrete), 6.5, user_count),
    )
    is_los = rng.random(user_count) < compute_los_probability(kind, d_2d - indoor_m, h_ut)
    expected = compute_antenna_gain_db(offset_m, 20, h_ut, 100, 6) - compute_path_loss_db(
        kind, d_2d, 20, h_ut, 2.0, is_los
    )
    expected -= (
        np.where(rng.random(user_count) < 0.5, *wall_losses_db)
        + 0.5 * indoor_m
        + rng.normal(0, 7, user_count)
    )
    assert stats.ks_2samp(gain_db, expected).pvalue > 1e-3


def test_sectors_of_a_site_differ_only_in_antenna_gain():
    """Sectors share their path loss and shadowing, from the nearest of the seven wraparound images."""
    layout = create_scenario_drops(Config(scenario="umi", indoor_share=0))
    drop = layout.draw_deployment(0)
    shifts = np.r_[0, 200 * (4 + 3**0.5 * 1j) * np.exp(1j * np.pi / 3 * np.arange(6))]
    offsets = (drop.users_m @ [1, 1j]) - (drop.sites_m @ [1, 1j])[:, None] - shifts[:, None, None]
    nearest = np.take_along_axis(offsets, abs(offsets).argmin(axis=0)[None], 0)[0]
    azimuth_deg = 90 - np.tile([30, 150, 270], 19)[:, None]
    antenna_gain_db = compute_antenna_gain_db(
        np.stack([nearest.real, nearest.imag], -1), 10, 1.5, azimuth_deg, 12
    )
    residual_db = (10 * np.log10(drop.large_scale) - antenna_gain_db).reshape(19, 3, -1)
    assert_allclose(residual_db, residual_db[:, :1].repeat(3, axis=1), atol=1e-6)


def test_users_are_dropped_within_their_sector_and_served_by_the_strongest():
    layout = create_scenario_drops(Config(scenario="uma", cells=21))
    drops = layout.draw_drops("user", 0, range(20))
    offset = (drops.users_m - layout.sites_m.repeat(10, axis=0)) @ [1, 1j]
    off_boresight_deg = np.angle(
        offset / np.exp(1j * np.radians(np.tile([30, 150, 270], 7).repeat(10))), deg=True
    )
    assert 59 < abs(off_boresight_deg).max() <= 60
    assert 35 <= abs(offset).min() < 40 and 280 < abs(offset).max() <= 500 / 3**0.5
    assert_array_equal(drops.serving, drops.large_scale.argmax(axis=1))


@pytest.mark.parametrize(("cells", "has_wraparound"), [(21, True), (57, True), (111, True), (36, False)])
def test_wraparound_removes_edge_effects(cells, has_wraparound):
    layout = create_scenario_drops(Config(scenario="umi", cells=cells, users_per_cell=30, indoor_share=0))
    gains = layout.draw_drops("user", 0, range(6)).large_scale
    by_site_db = 10 * np.log10(gains).reshape(6, -1, 3, gains.shape[-1]).mean(axis=(0, 2, 3))
    assert (np.ptp(by_site_db) < 2) == has_wraparound


def test_site_list_sets_each_sectors_azimuth_height_tilt_and_power(tmp_path):
    path = tmp_path / "sectors.csv"
    rows = ["a,0,0,10,30,4,43", "b,0,0,200,30,9,40", "c,400,0,90,18,,46", "d,400,0,270,,2,46"]
    path.write_text("\n".join(["name,x_m,y_m,azimuth,height_m,tilt,power_dbm", *rows]))
    setup = create_network_setup(Config(scenario="uma", sites=path, indoor_share=0, users_per_cell=60))
    order = [setup.network.station_names.index(name) for name in "abcd"]
    assert_allclose(10 * np.log10(setup.network.p_max_w[order]) + 30, [43, 40, 46, 46])
    drop = setup.origin.draw_deployment(0)
    offset_m = drop.users_m - drop.sites_m[order, None]
    h_bs, azimuth, tilt = np.array([[30, 30, 18, 25], [10, 200, 90, 270], [4, 9, 12, 2]])[..., None]
    residual_db = 10 * np.log10(drop.large_scale[order]) - compute_antenna_gain_db(
        offset_m, h_bs, 1.5, azimuth, tilt
    )
    assert_allclose(residual_db[0], residual_db[1], atol=1e-6)
    d_2d = np.hypot(*offset_m[2].T)
    differences_db = [
        compute_path_loss_db("uma", d_2d, 25, 1.5, 6, is_los)
        - compute_path_loss_db("uma", d_2d, 18, 1.5, 6, is_los)
        for is_los in (True, False)
    ]
    assert abs(residual_db[2] - residual_db[3] - differences_db).min(axis=0).max() < 1e-6
    assert_array_equal(drop.serving, (drop.large_scale * setup.network.p_max_w[:, None]).argmax(axis=0))
