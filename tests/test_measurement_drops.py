"""Drops and held-out splits of radio maps and measurement reports."""

import csv
import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from popa_tf import Config, PopaError
from popa_tf.evaluation.compare import compare
from popa_tf.sources.network_setup import create_network_setup
from popa_tf.sources.source import EpisodeRequest

MAP_GAINS = np.stack([1 + np.arange(100 * 120).reshape(100, 120), np.full((100, 120), 7000.5)]) * 1e-14
"""[station, y, x]. Station 0's gain encodes the pixel, and the first 20 rows have no coverage."""
MAP_GAINS[:, :20] = 0


@pytest.fixture
def open_map(tmp_path):
    """Return a function from the stations' limits and other keys to the setup of `MAP_GAINS`."""

    def save_and_open(p_max_w=(1.0, 1.0), **keys):
        path = tmp_path / "map.npz"
        np.savez(path, path_gain=MAP_GAINS, sites_m=[[0, 0, 25], [30, 40, 25]], p_max_w=p_max_w)
        defaults = {"channels": path, "axes": "station,y,x", "unit": "linear", "noise_dbm": -90}
        return create_network_setup(Config(**defaults | keys))

    return save_and_open


def get_split_gains(origin, purpose):
    """Return the gains [point, station] of the points for `purpose`."""
    return origin.file.points.gains.get_gains(origin.split.get_points(purpose))


def test_split_of_a_named_user_does_not_depend_on_other_rows(tmp_path):
    rows = [f"u{user},{time},A,{-60 - user / 10}" for user in range(400) for time in range(2)]

    def get_test_gains(selected_rows):
        (path := tmp_path / "reports.csv").write_text("\n".join(["ue,time,cell,rsrp", *selected_rows]))
        origin = create_network_setup(
            Config(channels=path, reference_dbm=15, p_max_dbm=46, noise_dbm=-92)
        ).origin
        gains = [set(get_split_gains(origin, purpose)[:, 0]) for purpose in ("train", "validation", "test")]
        assert sum(map(len, gains)) == len(selected_rows) // 2
        return gains[2]

    subset_gains = get_test_gains(rows[:500][::-1])
    assert len(subset_gains) > 30 and subset_gains < get_test_gains(rows)


def test_map_holds_out_areas_and_draws_only_covered_points(open_map):
    setup = open_map(users_per_cell=20)

    def draw_pixels(purpose):
        gains = setup.origin.draw_drops(purpose, 0, range(100)).large_scale[:, 0]
        return np.stack(np.divmod(np.rint(gains.ravel() * 1e14) - 1, 120), axis=1)

    train, validation, test = map(draw_pixels, ("train", "validation", "test"))
    assert min(pixels[:, 0].min() for pixels in (train, validation, test)) == 20
    assert KDTree(np.concatenate([train, validation])).query(test)[0].min() > 1.5
    assert len(setup.origin.split.get_points("test")) / (80 * 120) == pytest.approx(0.2, abs=0.02)
    (summary,) = setup.read_summaries
    assert summary.spacing_m == 50
    assert summary.notes[0].startswith("2,400 of 12,000 points (20%) have no cover")


def test_map_split_does_not_depend_on_the_axis_order(open_map, tmp_path):
    points_m = np.indices((100, 120)).reshape(2, -1).T[:, ::-1]
    np.savez(tmp_path / "transposed.npz", gains=MAP_GAINS.T)
    np.savez(tmp_path / "points.npz", gains=MAP_GAINS.reshape(2, -1).T, points_m=points_m)
    for name, axes in (("transposed.npz", "x,y,station"), ("points.npz", "point,station")):
        origin = open_map(channels=tmp_path / name, axes=axes, p_max_dbm=30).origin
        assert_array_equal(get_split_gains(origin, "test"), get_split_gains(open_map().origin, "test"))


def test_drop_depends_only_on_its_index_and_the_strongest_station_serves(open_map):
    origin = open_map(p_max_w=(1.0, 0.5), users_per_cell=3).origin
    batch = origin.draw_drops("test", 1, range(9))
    last_two = pickle.loads(pickle.dumps(origin)).draw_drops("test", 1, range(7, 9))
    assert_array_equal(batch.large_scale[7:], last_two.large_scale)
    assert batch.large_scale.shape == (9, 2, 6)
    assert_array_equal(batch.serving, batch.large_scale[:, 0] < 3500.25e-14)
    assert not np.array_equal(batch.large_scale, origin.draw_drops("test", 2, range(9)).large_scale)


def test_training_points_are_not_scored_in_a_cropped_copy(save_gains_file):
    gains = 10 ** np.random.default_rng(0).uniform(-13, -7, (3, 40, 40))
    whole = create_network_setup(Config(**save_gains_file(gains, "station,y,x")))
    cropped_keys = save_gains_file(10 * np.log10(gains[:, 7:, 3:]), "station,y,x", "cropped", "db")
    source = create_network_setup(Config(**cropped_keys)).source
    training_points = KDTree(np.log(get_split_gains(whole.origin, "train")))

    def compute_seen_fraction(held_out):
        episodes = source.create_episodes(EpisodeRequest("test", 0, 20, 1, held_out=held_out))
        scored = episodes.open_stream(range(20)).large_scale.swapaxes(1, 2).reshape(-1, 3)
        return np.mean(training_points.query(np.log(scored))[0] < 1e-4)

    assert compute_seen_fraction({}) > 0.3
    assert compute_seen_fraction({"run": whole.compute_fingerprint()}) == 0


def test_points_below_cover_snr_db_get_no_users(open_map):
    covered, whole = (
        open_map((1.0, 0.01), noise_dbm=-70, cover_snr_db=snr_db).origin for snr_db in (-3, None)
    )
    assert len(covered.split.get_points("user")) == np.sum(MAP_GAINS[0] >= 1e-10 / 10**0.3)
    assert get_split_gains(covered, "test")[:, 0].min() > 5e-11
    assert len(whole.split.get_points("user")) == 80 * 120
    assert covered.channels_hash == whole.channels_hash
    with pytest.raises(PopaError, match="too few"):
        open_map((1.0, 0.01), noise_dbm=-20)


def test_cell_plan_example_gives_a_power_for_each_named_cell(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["cell_plan.py", str(tmp_path)])
    runpy.run_path(Path(__file__).parents[1] / "examples" / "cell_plan.py", run_name="__main__")
    printed = capsys.readouterr().out
    assert "22,800 rows, 10 stations, 3,800 users" in printed and "pretrained over cell-plan: +" in printed
    with (tmp_path / "plan" / "powers.csv").open() as file:
        plan = {row["name"]: row for row in csv.DictReader(file) if row["scheme"] == "cell-plan"}
    assert len(plan) == 10 and float(plan["Market"]["p_max_w"]) == pytest.approx(10**0.3)
    assert all(float(row["set_power_w"]) <= float(row["p_max_w"]) * 1.0001 for row in plan.values())
    summary = json.loads((tmp_path / "plan" / "summary.json").read_text())
    assert "held-out reports" in summary["config"]["scored_on"]
    assert summary["schemes"]["cell-plan"]["geomean_se"] > summary["schemes"]["scheduled"]["geomean_se"]
    assert (tmp_path / "plan" / "map.png").stat().st_size > 10_000


def generate_shadowed_snr(seed):
    """Return a map [1, y, x] of SNRs, whose shadowing is correlated over a few pixels."""
    field = gaussian_filter(np.random.default_rng(seed).normal(size=(1, 80, 80)), (0, 3, 3), mode="wrap")
    return 10 ** (3 + 0.8 * field / field.std())


def test_confidence_interval_covers_the_score_of_the_whole_map(save_gains_file):
    is_covered = []
    for seed in range(20):
        snr = generate_shadowed_snr(seed)
        config = save_gains_file(1e-12 * snr, "station,y,x") | {"fading": "none", "cover_snr_db": None}
        row = compare((), "max", config, drops=1000, slots=4, timing=False).schemes["max"]
        is_covered.append(abs(row["mean_se"] - np.log2(1 + snr).mean() / 4) <= row["ci95"] < 0.5)
    assert np.mean(is_covered) >= 0.9


def test_snr_db_gives_the_interval_of_the_equivalent_noise_dbm(save_gains_file):
    keys = save_gains_file(1e-12 * generate_shadowed_snr(0), "station,y,x") | {"cover_snr_db": None}
    by_snr = compare((), "max", keys | {"noise_dbm": None, "snr_db": 20}, drops=100, slots=4, timing=False)
    by_noise = compare(
        (), "max", keys | {"noise_dbm": by_snr.config["noise_dbm"]}, drops=100, slots=4, timing=False
    )
    assert by_snr.config["noise_dbm"] == pytest.approx(-80, abs=0.5)
    assert by_snr.schemes == by_noise.schemes
