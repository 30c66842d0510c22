"""Channel files with station, user and band axes, and the detection of sentinels and wrong units."""

import pickle

import h5py
import numpy as np
import pytest
from file_reading import get_read_error, open_file
from scipy.io import savemat
from scipy.sparse import csc_array

RNG = np.random.default_rng(0)
GAINS = (10 ** RNG.uniform(-12, -7, (6, 2, 4, 3, 5))).astype(np.float32)
SERVING = RNG.integers(3, size=(6, 2, 5))
MATRIX = GAINS[0, 0, 0]
LOSS_DB = np.array([[85.0, 112, 0], [109, 88, 115], [118, 111, 83]])


@pytest.fixture
def save_file(tmp_path):
    def write(text=None, suffix=".npz", **variables):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}{'.csv' if text else suffix}"
        if text:
            path.write_text(text)
        elif suffix == ".mat":
            savemat(path, variables)
        else:
            np.savez(path, **variables)
        return path

    return write


def test_five_axes_are_transposed_to_canonical_order(save_file):
    file = open_file(save_file(H=GAINS.transpose(4, 2, 0, 3, 1)), "user,band,slot,station,drop", "linear")
    assert (file.shape, file.is_square, file.serving) == (GAINS.shape, False, None)
    np.testing.assert_array_equal(file.read_gains(slice(2, 5), slice(1, 2)), GAINS[2:5, 1:2])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(file)).read_gains(), GAINS)
    p_max_w = np.array([1, 30, 0.1])
    np.testing.assert_array_equal(
        file.find_strongest_stations(p_max_w), (GAINS.mean(axis=(0, 2)) * p_max_w[:, None]).argmax(1)
    )


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (SERVING, SERVING),
        (SERVING[0], SERVING[:1]),
        (SERVING[:, 0], SERVING[:, :1]),
        (SERVING[0, 0], SERVING[0, 0]),
    ],
)
def test_serving_is_broadcast_over_slots_and_drops(save_file, stored, expected):
    file = open_file(save_file(H=GAINS, serving=stored), "slot,drop,band,station,user", "linear")
    np.testing.assert_array_equal(file.serving, np.broadcast_to(expected, SERVING.shape))
    assert (file.fixed_serving is not None) == (stored.ndim == 1)


def test_matlab_serving_is_one_based_and_in_stored_axis_order(save_file):
    path = save_file(suffix=".mat", H=GAINS[:, 0, 0].T, serving=SERVING[:, 0].T + 1.0)
    np.testing.assert_array_equal(open_file(path, "user,station,slot", "linear").serving[:, 0], SERVING[:, 0])


@pytest.mark.parametrize(
    ("serving", "cause"),
    [
        ([1, 2, 3, 1, 1], "serving[2] is 3"),
        ([0, 1, 2], "must be [user]"),
        ([0.5] * 5, "is 0.5"),
        (SERVING[:2, 0], "serving_axes"),
    ],
)
def test_invalid_serving_is_rejected(save_file, serving, cause):
    assert cause in get_read_error(
        save_file(H=GAINS[:2, :, 0], serving=serving), "slot,drop,station,user", "linear"
    )


def test_content_hash_depends_on_shape_and_serving(save_file):
    equal_gain_files = [
        open_file(save_file(H=GAINS[:, :, 0]), "slot,drop,station,user", "linear"),
        open_file(save_file(H=GAINS[:, :, 0].reshape(12, 3, 5)), "slot,station,user", "linear"),
        open_file(save_file(H=GAINS[:, :, 0], serving=SERVING), "slot,drop,station,user", "linear"),
    ]
    assert len({file.compute_content_hash() for file in equal_gain_files}) == 3
    assert len({file.compute_format1_hash() for file in equal_gain_files}) == 1


def test_gain_list_with_station_names_and_serving_column(save_file):
    rows = [
        f"{slot},u{user},{'ABC'[station]},{10 * np.log10(gain) + 15},{int(SERVING[slot, 0, user] == station)}"
        for (slot, station, user), gain in np.ndenumerate(GAINS[:, 0, 0].astype(float))
    ]
    file = open_file(
        save_file("\n".join(["slot,user,station,rsrp_dbm,serving", *rows[::-1]])), reference_dbm=15
    )
    np.testing.assert_allclose(file.read_gains()[:, 0, 0], GAINS[:, 0, 0], rtol=1e-6)
    np.testing.assert_array_equal(file.serving[:, 0], SERVING[:, 0])
    assert file.station_names == ("A", "B", "C")


@pytest.mark.parametrize(
    ("header", "labels", "names"),
    [
        ("", None, None),
        ("A,B,C", None, ("A", "B", "C")),
        ("0,1,2", None, None),
        (",0,1,2", range(5), None),
        ("user,A,B,C", [7, 3, 9, 4, 5], ("A", "B", "C")),
        ("ue,101,205,17", "vwxyz", ("101", "205", "17")),
    ],
)
def test_matrix_column_labels_become_station_names(save_file, header, labels, names):
    rows = [",".join(map(str, row)) for row in MATRIX.T]
    rows = [f"{label},{row}" for label, row in zip(labels, rows, strict=True)] if labels else rows
    file = open_file(save_file("\n".join([header, *rows])), "user,station", "linear")
    np.testing.assert_array_equal(file.read_gains()[0, 0, 0], MATRIX)
    assert file.station_names == names


def test_flattened_matrices_use_the_memory_order_of_their_format(save_file):
    square = GAINS[:, 0, 0, :, :3]
    by_rows, by_columns = square.reshape(6, 9), square.swapaxes(1, 2).reshape(6, 9)
    for path, axes in (
        (save_file("\n".join(",".join(map(str, row)) for row in by_rows)), "draw,tx,rx"),
        (save_file(H=by_columns.T), "rx,tx,draw"),
        (save_file(suffix=".mat", H=by_columns), "draw,tx,rx"),
    ):
        np.testing.assert_array_equal(open_file(path, axes, "linear").read_gains()[0, :, 0], square)
    assert "position of the flattened axis" in get_read_error(
        save_file(H=by_columns.T), "draw,rx,tx", "linear"
    )
    rectangular = save_file(H=GAINS[:, 0, 0].reshape(6, 15))
    assert "--cells" in get_read_error(rectangular, "draw,station,user", "linear")
    np.testing.assert_array_equal(
        open_file(rectangular, "draw,station,user", "linear", cells=3).read_gains()[0, :, 0], GAINS[:, 0, 0]
    )


@pytest.mark.parametrize(
    ("unit", "sentinel"),
    [
        ("loss-db", 0),
        ("loss-db", -1),
        ("db", -1),
        ("db", 999),
        ("linear", 1),
        ("linear", 37.5),
        ("linear", -1),
        ("dbm", 0),
        ("db", np.nan),
    ],
)
def test_no_path_sentinel_requires_the_missing_argument(save_file, unit, sentinel):
    gains = np.where(LOSS_DB > 0, 10 ** (-LOSS_DB / 10), 0)
    values = {"loss-db": LOSS_DB, "db": -LOSS_DB, "dbm": 43 - LOSS_DB, "linear": gains}[unit]
    path, reference_dbm = save_file(H=np.where(LOSS_DB > 0, values, sentinel)), 43 if unit == "dbm" else None
    message = get_read_error(path, "tx,rx", unit, reference_dbm=reference_dbm)
    assert "H[0, 2]" in message and f"--missing {sentinel}" in message
    file = open_file(path, "tx,rx", unit, missing=sentinel, reference_dbm=reference_dbm)
    np.testing.assert_allclose(file.read_gains()[0, 0, 0], gains, rtol=1e-6)


def test_normalised_gains_are_not_sentinels(save_file):
    for gains in (
        np.eye(3) + 1e-9,
        np.round(RNG.exponential(size=(50, 4, 4)), 2),
        np.eye(2),
        10.0 ** np.arange(-8, 1).reshape(3, 3),
    ):
        axes = "draw,tx,rx" if gains.ndim == 3 else "tx,rx"
        np.testing.assert_allclose(
            open_file(save_file(H=gains), axes, "linear").read_gains().squeeze(), gains, rtol=1e-6
        )


@pytest.mark.parametrize(
    ("values", "unit", "cause"),
    [
        (LOSS_DB, "db", "--unit loss-db"),
        (-LOSS_DB, "loss-db", "--unit db"),
        (MATRIX[:, :3], "db", "--unit linear"),
        (MATRIX[:, :3] * (1 - np.eye(3)), "linear", "zero diagonal"),
    ],
)
def test_error_suggests_the_likely_unit_or_layout(save_file, values, unit, cause):
    assert cause in get_read_error(save_file(H=values), "tx,rx", unit)


def test_blank_matrix_field_is_missing_data_not_truncation(save_file):
    path = save_file("85,112,\n109,88,115\n118,111,83\n")
    assert "--missing nan" in get_read_error(path, "tx,rx", "loss-db")
    assert open_file(path, "tx,rx", "loss-db", missing=np.nan).read_gains()[0, 0, 0, 0, 2] == 0


@pytest.mark.parametrize("unit", ["linear", "db"])
def test_all_zero_slots_are_rejected(save_file, unit):
    values = GAINS[:, 0, 0].copy() if unit == "linear" else 10 * np.log10(GAINS[:, 0, 0])
    values[4:] = 0
    assert "slot 4 holds only zeros" in get_read_error(save_file(H=values), "slot,station,user", unit)


def test_hdf5_links_array_types_and_virtual_datasets_are_read(tmp_path):
    trace, layout = GAINS[:, 0, 0], h5py.VirtualLayout((6, 3, 5), "f4")
    for index, name in enumerate(("early.h5", "late.h5")):
        with h5py.File(tmp_path / name, "w") as file:
            file["H"] = trace[3 * index : 3 * index + 3]
        layout[3 * index : 3 * index + 3] = h5py.VirtualSource(name, "H", (3, 3, 5))
    path = tmp_path / "study.h5"
    with h5py.File(path, "w") as file:
        file["run/H"] = trace
        file["latest"], file["run/up"] = h5py.SoftLink("/run"), h5py.SoftLink("/")
        file["outside"], file["lost"] = h5py.ExternalLink("early.h5", "H"), h5py.SoftLink("/gone")
        file.create_dataset("typed", (6,), np.dtype(("f4", (3, 5))))[...] = trace
        file.create_virtual_dataset("joined", layout, fillvalue=1e-9)
    for variable, slot_count in (("latest", 6), ("latest/H", 6), ("outside", 3), ("typed", 6), ("joined", 6)):
        file = open_file(path, "slot,station,user", "linear", variable)
        np.testing.assert_array_equal(file.read_gains(slice(1, None))[:, 0, 0], trace[1:slot_count])
    assert "lost" in get_read_error(path, variable="lost")
    (tmp_path / "late.h5").unlink()
    assert "(slot 3," in get_read_error(path, "slot,station,user", "linear", "joined")


def test_unneeded_mat_variables_are_not_loaded(save_file):
    path = save_file(suffix=".mat", links=csc_array((10**6, 10**5)), note="中文" * 9, H=MATRIX)
    path.write_bytes(path.read_bytes().replace("中文".encode() * 9, b"\xff" * 54))
    for variable in (None, "H"):
        np.testing.assert_array_equal(
            open_file(path, "station,user", "linear", variable).read_gains()[0, 0, 0], MATRIX
        )


def test_octave_native_format_error_suggests_v7(tmp_path):
    path = tmp_path / "channel.mat"
    path.write_text("# Created by Octave 9.4.0\n# name: H\n# type: scalar\n1\n")
    assert "-v7" in get_read_error(path)


CELL_GAINS = GAINS[:, 0, 0, :2, :4]
"""[slot, station, user], for two cells of two users."""
CELL_CONFIG = 'cells = 2\nusers_per_cell = 2\naccess = "simultaneous"\n'


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_stored_config_groups_repeated_rows_into_stations(save_file, suffix):
    link_gains = CELL_GAINS.repeat(2, axis=1)
    variables = {"p_max_w": [1.0, 1, 4, 4], "sites_m": [[0.0, 0], [30, 40]], "config": CELL_CONFIG}
    path = save_file(suffix=suffix, H=link_gains, **variables)
    file = open_file(path, "slot,tx,rx", "linear")
    np.testing.assert_array_equal(file.read_gains()[:, 0, 0], CELL_GAINS)
    assert (file.fixed_serving.tolist(), file.p_max_w.tolist()) == ([0, 0, 1, 1], [1, 4])
    assert file.config_defaults == {"access": "simultaneous", "users_per_cell": 2}
    assert file.summarize(file.p_max_w, 1e-12).spacing_m == 50

    first_cell = open_file(path, "slot,tx,rx", "linear", cells=1)
    np.testing.assert_array_equal(first_cell.read_gains()[:, 0, 0], CELL_GAINS[:, :1, :2])
    links = open_file(path, "slot,tx,rx", "linear", users_per_cell=1)
    np.testing.assert_array_equal(links.read_gains()[:, 0, 0], link_gains)
    assert links.compute_content_hash() == file.compute_content_hash()


def test_rows_that_contradict_the_stored_config_are_rejected(save_file):
    link_gains = CELL_GAINS.repeat(2, axis=1)
    link_gains[5, 3, 0] *= 2
    path = save_file(H=link_gains, config=CELL_CONFIG)
    assert "--set users_per_cell=1" in get_read_error(path, "slot,tx,rx", "linear")


@pytest.mark.parametrize(
    ("suffix", "config"),
    [
        (".npz", "run 3, with 2 users per cell"),
        (".npz", b"\xff"),
        (".npz", 'access = "ofdma"\ncells = 3\nusers_per_cell = 2'),
        (".npz", 7),
        (".mat", {"cells": 2, "users_per_cell": 2}),
    ],
)
def test_unrelated_config_variable_is_ignored(save_file, suffix, config):
    link_gains = CELL_GAINS.repeat(2, axis=1)
    file = open_file(save_file(suffix=suffix, H=link_gains, config=config), "slot,tx,rx", "linear")
    assert (file.station_count, file.config_defaults) == (4, {})
