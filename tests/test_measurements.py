"""Measurement reports and radio maps."""

import numpy as np
import pytest
from file_reading import open_file

from popa_tf.errors import PopaError, format_error

LONG_CSV = """UE,Cell,RSRP (dBm),Serving
u1,A,-80,1
u1,B,-95,0
u1,C,-101,0
u2,B,-90,0
u2,C,-92,1
u2,A,-99,0
u3,B,-70,1
"""
RSRP_DBM = np.array([[-80, -95, -101], [-99, -90, -92], [np.nan, -70, np.nan]])
SITES_CSV = "cell,x_m,y_m,power_w,rs_power_dbm\nc,0,300,10,12\nD,9,9,1,0\nA,0,0,40,18\nB,0,0,20,15\n"


@pytest.fixture
def write_csv(tmp_path):
    def write_text(text):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_text(text)
        return path

    return write_text


@pytest.fixture
def read_reports(write_csv):
    return lambda text, **options: open_file(write_csv(text), **{"reference_dbm": 15} | options)


def compute_gains_db(dataset):
    return 10 * np.log10(dataset.points.gains.get_gains(np.arange(dataset.points.count)))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (LONG_CSV, {}),
        ("Export\n\n" + LONG_CSV.replace(",", ";").replace("0;", "0,0;"), {}),
        (LONG_CSV.replace(",1\n", ",TRUE\n").replace(",0\n", ",\n") + "u3,A,,\nu4,D,-999,\n", {}),
        (LONG_CSV.replace("-70", "-70 dBm") + "u3,C,2147483647,0\n", {"missing": 2147483647}),
        (
            LONG_CSV.replace("UE,Cell,RSRP (dBm)", "Who,Where,Level"),
            {"columns": "user=Who,cell=2,rsrp=Level"},
        ),
        ("x,y,cell,rsrp,serving\n" + LONG_CSV.partition("\n")[2].replace("u", "7,"), {}),
        (
            "ue,serving_pci,serving_rsrp,neighbour_pci,neighbour_rsrp\n"
            "1,A,-80,B,-95\n1,A,-80,C,-101\n2,C,-92,B,-90\n2,C,-92,A,-99\n3,B,-70,,\n",
            {},
        ),
        (LONG_CSV.partition("\n")[2], {"columns": "user=1,cell=2,rsrp=3,serving=4"}),
        ("time,serving,rsrp_A,rsrp_B,rsrp_C\n0,A,-80,-95,-101\n1,C,-99,-90,-92\n2,B,,-70,\n", {}),
        (
            "ue,C RSRP (dBm),A RSRP (dBm),B RSRP (dBm),serving "
            "cell\n0,-101,-80,-95,A\n1,-92,-99,-90,C\n2,n/a,-,-70,B",
            {},
        ),
        ("ue,A,B,C,serving\n0,-80,-95,-101,A\n1,-99,-90,-92,C\n2,,-70\n", {"unit": "dbm"}),
        (
            "time,PCI,RSRP,N1 PCI,N1 RSRP,N2 PCI,N2 "
            "RSRP\n0,A,-80,B,-95,C,-101\n1,C,-92,B,-90,A,-99\n2,B,-70,,,,\n",
            {},
        ),
    ],
)
def test_table_layouts_give_equal_reports(read_reports, text, options):
    dataset, is_listed = read_reports(text, **options), ~np.isnan(RSRP_DBM)
    assert (dataset.kind, dataset.station_names) == ("reports", ("A", "B", "C"))
    np.testing.assert_allclose(compute_gains_db(dataset)[is_listed], RSRP_DBM[is_listed] - 15, atol=1e-4)
    assert dataset.points.serving.tolist() == [0, 2, 1]
    assert dataset.compute_content_hash(None) == read_reports(LONG_CSV).compute_content_hash(None)


def test_serving_cells_named_0_and_1_are_not_flags(read_reports):
    named = read_reports("ue,cell,rsrp,serving\na,0,-80,0\na,1,-70,0\nb,0,-60,1\nb,1,-90,1\n")
    flagged = read_reports("ue,cell,rsrp,serving\na,0,-80,1\na,1,-70,0\nb,0,-60,0\nb,1,-90,1\n")
    numbered = read_reports("serving,rsrp_cell1,rsrp_cell2\n1,-80,-70\n2,-60,-90\n")
    assert [dataset.points.serving.tolist() for dataset in (named, flagged, numbered)] == [[0, 1]] * 3


def test_equal_sector_numbers_on_different_sites_are_distinct_cells(read_reports, write_csv):
    sites = write_csv("site,sector,x_m,y_m\nTown,1,0,0\nHill,2,9,9\nHill,1,9,9\n")
    dataset = read_reports("ue,site,sector,rsrp\na,Hill,1,-80\na,Town,1,-90\nb,Hill,2,-70\n", sites=sites)
    assert dataset.station_names == ("Hill-1", "Hill-2", "Town-1")
    assert dataset.sites_m[:, 0].tolist() == [9, 9, 0]


def test_unreported_cells_are_imputed_below_the_upper_bound(read_reports):
    header = "ue,rsrp_A,rsrp_B,rsrp_C,rsrp_D\n"
    rsrp_dbm = compute_gains_db(read_reports(header + "0,-80,-90,,\n1,-85,,,-110\n2,-70,,,\n")) + 15
    # A full list of 2 is truncated at its weakest cell. D co-occurs with A and C does not, so D is first.
    np.testing.assert_allclose(rsrp_dbm[0], [-80, -90, -90 + 30 * np.log10(2 / 3)], atol=1e-4)
    # A short list omits only cells over 25 dB below its strongest, the largest range in any report.
    np.testing.assert_allclose(rsrp_dbm[2], [-70, *(-95 + 30 * np.log10([1 / 2, 1 / 3]))], atol=1e-4)


def test_imputation_recovers_the_interference_of_truncated_lists(read_reports):
    rng = np.random.default_rng(0)
    stations_m = 300 * np.indices((6, 6)).reshape(2, -1).T
    distance_m = np.linalg.norm(rng.uniform(0, 1500, (400, 1, 2)) - stations_m, axis=2) + 20
    true_db = -15 - 37.6 * np.log10(distance_m) + rng.normal(0, 6, distance_m.shape)
    strongest = np.argsort(-true_db, axis=1)[:, :6]
    rows = [f"{user},{cell},{true_db[user, cell]}" for user, cells in enumerate(strongest) for cell in cells]
    imputed_db = compute_gains_db(read_reports("\n".join(["user,cell,gain_db", *rows]), reference_dbm=None))
    true_total, imputed_total = (
        np.sort(10 ** (db / 10), axis=1)[:, :-6].sum(axis=1) for db in (true_db, imputed_db)
    )
    assert abs(np.median(10 * np.log10(imputed_total / true_total))) < 2


def test_summary_counts_merged_and_skipped_rows(read_reports):
    dataset = read_reports(LONG_CSV + "u3,B,-73,1\nu4,A,,1\n")
    assert compute_gains_db(dataset)[2, 1] + 15 == pytest.approx(10 * np.log10((1e-7 + 10**-7.3) / 2))
    summary = dataset.summarize(np.full(3, 1.0), 1e-12, np.arange(3), ("Extra note.",))
    assert (summary.row_count, summary.station_count, summary.user_count) == (9, 3, 3)
    assert summary.snr_db == pytest.approx(-80 - 15 + 120)
    assert all(part in " ".join(summary.notes) for part in ("Merged 1 row", "Skipped 1 report", "Extra"))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (LONG_CSV, {"reference_dbm": None}, "--set reference_dbm="),
        (LONG_CSV, {"unit": "db"}, "contradicts"),
        (LONG_CSV, {"cells": 2}, "has 3 stations"),
        (LONG_CSV.replace("-92", "0"), {}, "RSRP (dBm) on line 6 is '0'"),
        (LONG_CSV.replace("-92", "strong"), {}, "on line 6 is 'strong'"),
        (LONG_CSV.replace("u2,C", ",C"), {}, "UE on line 6 is empty"),
        (LONG_CSV.replace("u2,C", "u2,"), {}, "Cell on line 6 is empty"),
        (LONG_CSV.replace("UE", "Who"), {}, "--columns user="),
        (LONG_CSV + "Total,,-627,3\n", {}, "holds the total"),
        ("ue,serving_rsrp,n1_rsrp\n1,-80,-90\n", {}, "do not each name a cell"),
        ("ue,serving,rsrp_A,rsrp_B\n1,Q,-80,-90\n", {}, "one of the cells"),
        ("pci,rsrp,n1_pci,n1_rsrp,n2_rsrp\n1,-80,2,-90,-95\n", {}, "the cell of 'n2_rsrp'"),
        (LONG_CSV.replace(",B", ",\ufffd"), {}, "not UTF-8"),
        (LONG_CSV.replace("RSRP (dBm)", "Level"), {}, "--columns user=1,cell=2,rsrp=3"),
        ("time,pci,rsrp\n0,7,-80\n1,8,-90\n", {}, "has no interference"),
        ("ue,pci,rsrp,EARFCN\n0,7,-80,1300\n0,8,-90,6200\n", {}, "several carriers"),
        ("ue,rsrp_A,rsrp_B\n1,,\n", {}, "no measured power"),
    ],
)
def test_invalid_reports_are_rejected(read_reports, text, options, cause):
    with pytest.raises(PopaError) as error:
        read_reports(text, **options)
    assert cause in format_error(error.value)


def test_site_list_provides_powers_and_positions_by_cell_name(read_reports, write_csv):
    dataset = read_reports(LONG_CSV, sites=write_csv(SITES_CSV), reference_dbm=None)
    np.testing.assert_allclose(dataset.p_max_w, [40, 20, 10])
    assert dataset.sites_m.tolist() == [[0, 0], [0, 0], [0, 300]]
    np.testing.assert_allclose(compute_gains_db(dataset)[0], RSRP_DBM[0] - [18, 15, 12], atol=1e-4)
    for sites, cause in (
        (SITES_CSV.replace("\nB", "\nE"), "'B' .* matches 0 rows"),
        (SITES_CSV.replace("\nD", "\nA"), "matches 2"),
    ):
        with pytest.raises(PopaError, match=cause):
            read_reports(LONG_CSV, sites=write_csv(sites))


def test_reports_keep_their_user_and_fill_gaps_in_their_position(read_reports):
    points = read_reports(
        "ue,x,y,rsrp_A,rsrp_B\nu10,1,2,-80,-90\nu7,3,4,,\nu2,,,-70,-95\nu10,5,6,-75,\n"
    ).points
    assert points.coordinates.tolist() == [[1, 2], [1, 2], [5, 6]]
    users = points.user_labels.sort_naturally()
    assert (users.names, users.codes.tolist()) == (["u2", "u7", "u10"], [2, 0, 2])


@pytest.fixture
def radio_map(tmp_path):
    """Station 0's gain identifies the pixel. The first 20 rows have no coverage."""
    gains = np.stack([1 + np.arange(100 * 120).reshape(100, 120), np.full((100, 120), 7000.5)]) * 1e-14
    gains[:, :20] = 0
    np.savez(tmp_path / "map.npz", path_gain=gains, sites_m=[[0, 0, 25], [30, 40, 25]])
    return tmp_path / "map.npz", gains


def test_radio_map_points_are_the_covered_pixels(radio_map):
    path, gains = radio_map
    dataset = open_file(path, "station,y,x", "linear")
    indices = np.arange(80 * 120)
    np.testing.assert_allclose(dataset.points.gains.get_gains(indices), gains[:, 20:].reshape(2, -1).T)
    summary = dataset.summarize(np.ones(2), 1e-12, indices)
    assert summary.spacing_m == 50
    assert summary.notes[0].startswith("2,400 of 12,000 points (20%) have no cover")


def test_radio_map_is_independent_of_axis_order_and_unit(radio_map, tmp_path):
    path, gains = radio_map
    expected = open_file(path, "station,y,x", "linear")
    points_m = np.indices((100, 120)).reshape(2, -1).T[:, ::-1]
    loss_db = -10 * np.log10(np.where(gains > 0, gains, np.nan))
    np.savez(tmp_path / "transposed.npz", H=gains.T)
    np.savez(tmp_path / "points.npz", loss=loss_db.reshape(2, -1).T, points_m=points_m)
    for dataset in (
        open_file(tmp_path / "transposed.npz", "x,y,station", "linear"),
        open_file(tmp_path / "points.npz", "point,station", "loss-db", missing=np.nan),
    ):
        np.testing.assert_allclose(compute_gains_db(dataset), compute_gains_db(expected), atol=1e-4)
        np.testing.assert_array_equal(dataset.points.coordinates, points_m[20 * 120 :])
