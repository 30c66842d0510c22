"""The built-in scenarios, against their published formulas."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import popa_tf
import rust_channel as rc
from popa_tf import Config, PopaError
from popa_tf.sources.network_setup import create_network_setup


def create_origin(**keys):
    return create_network_setup(Config(**keys)).origin


def compute_loss_and_distance(origin):
    drop = origin.draw_deployment(0)
    distance_km = np.linalg.norm(drop.sites_m[:, None] - drop.users_m, axis=-1) / 1000
    return -10 * np.log10(drop.large_scale), distance_km


def test_macro_matches_nasir_and_guo():
    setup = create_network_setup(Config(scenario="macro", cells=7, users_per_cell=3, shadowing_db=0))
    loss_db, distance_km = compute_loss_and_distance(setup.origin)
    assert_allclose(loss_db, 128.1 + 37.6 * np.log10(distance_km))
    assert_allclose(np.linalg.norm(setup.origin.sites_m, axis=1), [0] + [800] * 6)
    assert_allclose([setup.network.p_max_w[6], setup.network.noise_w], [10**0.8, 10**-14.4])


def test_hetnet_tiers_have_their_own_power_and_path_loss():
    origin = create_origin(scenario="hetnet", shadowing_db=0)
    (loss_db, distance_km), is_macro = compute_loss_and_distance(origin), np.arange(16) % 4 == 0
    assert_allclose(origin.p_max_w, np.where(is_macro, 10**1.6, 1))
    assert_allclose(loss_db[is_macro], 128.1 + 37.6 * np.log10(np.maximum(distance_km[is_macro], 0.035)))
    assert_allclose(loss_db[~is_macro], 140.7 + 36.7 * np.log10(np.maximum(distance_km[~is_macro], 0.01)))


def test_strongest_association_maximises_the_received_power():
    origin = create_origin(scenario="hetnet", users_per_cell=5, association="strongest")
    drops = origin.draw_drops("user", 0, range(4))
    assert_array_equal(drops.serving, (drops.large_scale * origin.p_max_w[:, None]).argmax(axis=1))
    assert (drops.serving != drops.large_scale.argmax(axis=1)).any()


def test_users_lie_in_the_voronoi_cell_of_their_site(tmp_path):
    positions_m = np.random.default_rng(0).uniform(0, 500, (30, 2))
    rows = [f"{x},{y},{20 + index % 2}" for index, (x, y) in enumerate(positions_m)]
    (tmp_path / "sites.csv").write_text("\n".join(["x_m,y_m,power_dbm", *rows]))
    keys = {"sites": tmp_path / "sites.csv", "scenario": "small-cell"}
    origin = create_origin(users_per_cell=20, **keys)
    assert_array_equal(compute_loss_and_distance(origin)[1].argmin(axis=0), origin.fixed_serving)
    assert_allclose(np.unique(origin.p_max_w), [0.1, 10**-0.9])
    with pytest.raises(PopaError, match="at most the 30 sites"):
        create_origin(cells=31, **keys)
    sectors = create_origin(sites=keys["sites"], scenario="umi")
    assert_array_equal(sectors.sites_m, origin.sites_m.repeat(3, axis=0))
    assert_array_equal(sectors.p_max_w, origin.p_max_w.repeat(3))


def test_log_distance_sectors_apply_the_horizontal_pattern(tmp_path):
    (tmp_path / "sectors.csv").write_text("x_m,y_m,azimuth\n0,0,0\n0,0,120\n900,0,\n")
    origin = create_origin(
        sites=tmp_path / "sectors.csv", scenario="macro", shadowing_db=0, users_per_cell=30
    )
    loss_db, distance_km = compute_loss_and_distance(origin)
    east, north = (origin.draw_deployment(0).users_m - origin.sites_m[:, None]).transpose(2, 0, 1)
    off_boresight_deg = (np.degrees(np.arctan2(east, north)) - origin.azimuth_deg[:, None] + 180) % 360 - 180
    assert_allclose(
        loss_db,
        128.1
        + 37.6 * np.log10(distance_km)
        + np.nan_to_num(np.minimum(12 * (off_boresight_deg / 65) ** 2, 30)),
    )


def test_d2d_matches_cui_shen_and_yu():
    setup = create_network_setup(Config(scenario="d2d"))
    loss_db, distance_km = compute_loss_and_distance(setup.origin)
    slope = np.where(distance_km <= 0.072048, 20, 40)
    assert_allclose(loss_db, 77.184 + slope * np.log10(distance_km / 0.072048) - 2.5 * np.eye(50), atol=0.002)
    assert_allclose([*setup.network.p_max_w, setup.network.noise_w], [10] * 50 + [5e6 * 10**-19.9], rtol=1e-3)
    drops = rc.Layout.pairs(side_m=200).drops(100)
    distances_m = np.linalg.norm(drops.sites_m[:, :, None] - drops.users_m[:, None], axis=-1)
    assert 1 <= distances_m.min() < 1.1 and drops.users_m.min() >= 0 and drops.users_m.max() <= 200
    is_central = (abs(drops.sites_m - 100) < 35).all(axis=-1)
    assert stats.kstest(np.diagonal(distances_m, 0, 1, 2)[is_central], stats.uniform(2, 63).cdf).pvalue > 1e-3


def test_gaussian_gains_are_independent_and_wmmse_matches_the_published_sum_rate():
    source = create_network_setup(Config(scenario="gaussian")).source
    gains = source.create_stream("train", 0, 20).step(30).gains
    assert stats.kstest(gains.ravel(), "expon").pvalue > 1e-3
    assert abs(np.corrcoef(gains[1:].ravel(), gains[:-1].ravel())[0, 1]) < 0.015
    scores = popa_tf.compare(schemes=["wmmse"], config={"scenario": "gaussian"}, drops=2000).schemes["wmmse"]
    assert 10 * scores["mean_se"] == pytest.approx(2.8, abs=0.07)


@pytest.mark.parametrize(
    "keys",
    [
        {"scenario": "umi", "shadowing_db": 3},
        {"scenario": "macro", "indoor_share": 0},
        {"scenario": "uma", "carrier_hz": 2e8},
        {"scenario": "d2d", "users_per_cell": 2},
        {"scenario": "d2d", "association": "strongest"},
        {"scenario": "d2d", "inner_radius_m": 70},
        {"scenario": "gaussian", "speed_kmh": 3},
        {"scenario": "gaussian", "fading": "none"},
    ],
)
def test_key_that_the_scenario_does_not_support_is_rejected(keys):
    with pytest.raises(PopaError, match=list(keys)[1]):
        Config(**keys)


def test_gains_outside_the_float32_range_are_rejected():
    with pytest.raises(PopaError, match="loss_at_1km_db"):
        create_origin(loss_at_1km_db=0, loss_per_decade_db=80, inner_radius_m=0.01)


@pytest.mark.parametrize("scenario", ["hetnet", "uma", "d2d"])
def test_layouts_and_drops_pickle(scenario):
    layout = create_origin(scenario=scenario, cells=21).layout
    drops, layout_copy = pickle.loads(pickle.dumps((layout.drops(2, 5), layout)))
    for name in ("large_scale", "sites_m", "users_m", "station"):
        assert_array_equal(getattr(drops, name), getattr(layout_copy.drops(2, 5), name))


def test_stream_supports_a_thousand_stations_and_ten_thousand_users():
    stream = create_network_setup(
        Config(scenario="macro", cells=1024, users_per_cell=10, access="scheduled")
    ).source.create_stream("user", 0, 1)
    gains = stream.step().gains
    assert gains.shape == (1, 1, 1, 1024, 10_240)
    assert (gains / stream.large_scale).mean() == pytest.approx(1, abs=0.002)
