"""Channel files, written by other libraries and compared with the arrays that went in."""

import hashlib
import itertools
import math
import subprocess
import sys

import h5py
import numpy as np
import pytest
from file_reading import get_read_error, open_file
from scipy.io import savemat

from popa_tf.errors import PopaError
from popa_tf.readers.arrays import raw_array
from popa_tf.readers.channels import gain_array

GAINS = (10 ** np.random.default_rng(0).uniform(-12, -3, (5, 2, 3, 3))).astype(np.float32)
TRACE, MATRIX = GAINS[:, 0], GAINS[0, 0]
AXIS_NAMES = ("slot", "drop", "tx", "rx")


def save_v73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if isinstance(value, str):
                data, kind = np.array([[ord(character)] for character in value], np.uint16), "char"
            elif np.iscomplexobj(value):
                data, kind = np.rec.fromarrays([value.real.T, value.imag.T], names="real,imag"), "double"
            else:
                data, kind = value.T, "double"
            file.create_dataset(name, data=data).attrs["MATLAB_class"] = np.bytes_(kind)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_hdf5(path, array, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("study/H", data=array, **options)


WRITERS = {
    "c.npy": lambda path, array: np.save(path, np.ascontiguousarray(array)),
    "fortran.npy": lambda path, array: np.save(path, np.asfortranarray(array)),
    "big-endian.npy": lambda path, array: np.save(path, array.astype(array.dtype.newbyteorder(">"))),
    "plain.npz": lambda path, array: np.savez(path, note="text", H=array, users_m=np.ones((7, 2))),
    "zipped.npz": lambda path, array: np.savez_compressed(path, H=array),
    "v5.mat": lambda path, array: savemat(path, {"H": array, "K": 3, "note": "text"}),
    "struct.mat": lambda path, array: savemat(path, {"s": {"H": array}}, do_compression=True),
    "v73.mat": lambda path, array: save_v73(path, {"H": array, "note": "text"}),
    "plain.h5": save_hdf5,
    "zipped.hdf5": lambda path, array: save_hdf5(path, array, compression="gzip"),
}


@pytest.fixture
def save_file(tmp_path):
    def write(content, name="c.npy"):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_bytes(content.encode())
        else:
            WRITERS[name](path, content)
        return path

    return write


@pytest.mark.parametrize("name", WRITERS)
def test_gains_and_hash_are_independent_of_axis_order(save_file, name):
    orders = list(itertools.permutations(range(4)))
    for order in orders[9::9] if name in ("v5.mat", "struct.mat") else orders:  # Each starts a process.
        path = save_file(GAINS.transpose(order), name)
        file = open_file(path, ", ".join(AXIS_NAMES[i].upper() for i in order), "linear", cells=2)
        assert (file.kind, file.slot_count, file.drop_count, file.user_count) == ("trace", 5, 2, 2)
        gains = file.read_gains(slice(1, 4), slice(1, 2))
        assert gains.dtype == np.float32 and gains.flags.c_contiguous
        np.testing.assert_array_equal(gains[:, :, 0], GAINS[1:4, 1:2, :2, :2])
        assert file.compute_format1_hash() == hashlib.sha256(GAINS.tobytes()).hexdigest()
    np.testing.assert_array_equal(
        open_file(path, file.axes, file.unit, file.variable).read_gains()[:, :, 0], GAINS
    )


@pytest.mark.parametrize("size", [1, 5, 20, 40, 200])
@pytest.mark.parametrize("name", ["c.npy", "fortran.npy"])
def test_gains_are_independent_of_window_and_chunk_size(save_file, monkeypatch, name, size):
    monkeypatch.setattr(raw_array, "WINDOW_BYTES", 4 * size)
    monkeypatch.setattr(gain_array, "CHUNK_GAIN_COUNT", size)
    monkeypatch.setattr(gain_array, "TILE_GAIN_COUNT", size)
    long_trace = np.concatenate([GAINS * i for i in range(1, 9)])
    file = open_file(save_file(long_trace, name), "slot,drop,tx,rx", "linear")
    for slots in (slice(None), slice(-3, 99), slice(None, None, -2), slice(1, None, 3), slice(2, 2)):
        np.testing.assert_array_equal(file.read_gains(slots)[:, :, 0], long_trace[slots])
    assert file.compute_format1_hash() == hashlib.sha256(long_trace.tobytes()).hexdigest()


@pytest.mark.parametrize(
    ("array", "axes", "kind", "expected"),
    [
        (MATRIX.T, "rx,tx", "large-scale", MATRIX[None, None]),
        (TRACE, "drop,tx,rx", "large-scale", TRACE[None]),
        (TRACE.T, "rx,tx,draw", "draws", TRACE[None]),
        (TRACE.T[:, None, :, None, :, None], "rx,tx,slot", "trace", TRACE[:, None]),
        (TRACE[:, :1, :1], "slot,tx,rx", "trace", TRACE[:, None, :1, :1]),
    ],
)
def test_axes_determine_kind_and_singleton_axes_are_optional(save_file, array, axes, kind, expected):
    file = open_file(save_file(array), axes, "linear")
    assert file.kind == kind
    np.testing.assert_array_equal(file.read_gains()[:, :, 0], expected, strict=True)


def test_only_matlab_arrays_may_omit_a_trailing_axis(save_file):
    assert open_file(save_file(MATRIX, "v5.mat"), "tx,rx,draw", "linear").read_gains().shape == (
        1,
        1,
        1,
        3,
        3,
    )
    assert "names 3 axes" in get_read_error(save_file(MATRIX), "tx,rx,draw", "linear")


@pytest.mark.parametrize(
    ("unit", "values"),
    [
        ("dB", [[-30, -np.inf], [10, 0]]),
        ("loss_db", [[30, np.inf], [-10, 0]]),
        ("amplitude", [[-math.sqrt(1e-3), 0], [math.sqrt(10), 1]]),
    ],
)
def test_units_convert_to_linear_gains(save_file, unit, values):
    gains = open_file(save_file(np.array(values)), "tx,rx", unit).read_gains()[:, :, 0]
    np.testing.assert_array_equal(gains[0, 0], np.float32([[1e-3, 0], [10, 1]]))


def test_unsigned_losses_do_not_overflow(save_file):
    gains = open_file(save_file(np.uint8([[100, 200], [130, 90]])), "tx,rx", "loss-db").read_gains()[:, :, 0]
    np.testing.assert_allclose(gains[0, 0], [[1e-10, 1e-20], [1e-13, 1e-9]], rtol=1e-6)


@pytest.mark.parametrize("name", WRITERS)
def test_complex_values_are_amplitudes(save_file, name):
    path = save_file(np.array([[3 + 4j, 1j], [-2, 1 - 1j]]), name)
    np.testing.assert_array_equal(open_file(path, "tx,rx").read_gains()[:, :, 0][0, 0], [[25, 1], [4, 2]])
    assert "complex" in get_read_error(path, "tx,rx", "linear")


def test_one_error_requests_all_missing_metadata(save_file):
    path = save_file(np.arange(-90.0, -70).reshape(2, 2, 5))
    message = get_read_error(path)
    assert all(part in message for part in ("--axes", "--unit", "(2, 2, 5)", "-90 to -71", "rx,tx,slot"))
    assert "--axes" not in get_read_error(path, "tx,rx,slot")
    assert "--unit" not in get_read_error(path, unit="db")


@pytest.mark.parametrize(
    ("array", "arguments", "cause"),
    [
        (TRACE, ("tx,rx,slot", "linear"), "not square"),
        (TRACE, ("tx,rx", "linear"), "names 2 axes"),
        (TRACE, ("time,tx,rx", "linear"), "--axes must be"),
        (TRACE, ("tx,tx,rx", "linear"), "--axes must be"),
        (GAINS, ("slot,draw,tx,rx", "linear"), "--axes must be"),
        (TRACE, ("slot,tx,rx", "watts"), "--unit must be"),
        (TRACE - 80, ("slot,tx,rx", "dbm"), "--set reference_dbm="),
        (TRACE, ("slot,tx,rx", "linear", "H"), "omit --variable H"),
        (TRACE, ("slot,tx,rx", "linear", None, 4), "from 1 to the 3 stations"),
        (TRACE, ("slot,tx,rx", "linear", None, 0), "got 0"),
        (TRACE[:0], ("slot,tx,rx", "linear"), "empty"),
        (TRACE - 80, ("slot,tx,rx", "amplitude"), "look like dB"),
        (MATRIX[0], (), "need axes tx and rx"),
        (MATRIX.astype(object), ("tx,rx", "linear"), "never unpickled"),
    ],
)
def test_invalid_array_or_request_is_rejected(save_file, array, arguments, cause):
    assert cause in get_read_error(save_file(array), *arguments)


def test_station_limit_applies_after_cells_selects_links(tmp_path):
    path = tmp_path / "wide.npy"
    np.lib.format.open_memmap(path, "w+", np.uint8, (4097, 4097))
    assert "4,096" in get_read_error(path, "tx,rx", "linear")
    assert open_file(path, "tx,rx", "linear", cells=4096).user_count == 4096


@pytest.mark.parametrize(
    ("value", "cause"),
    [(np.nan, "NaN"), (np.inf, "infinite"), (-1e-60, "negative"), (1e39, "above"), (1e-50, "below")],
)
@pytest.mark.parametrize(
    ("name", "location"),
    [("c.npy", "[2, 2, 3] (rx 2, tx 2, slot 3)"), ("v73.mat", "H(3, 3, 4)"), ("plain.h5", "H[2, 2, 3]")],
)
def test_invalid_gain_is_located_by_stored_index(save_file, value, cause, name, location):
    array = TRACE.T.astype(float)
    array[2, 2, 3] = value
    path = save_file(array, name)
    with pytest.raises(PopaError, match=cause) as error:
        open_file(path, "rx,tx,slot", "linear").read_gains(slice(2, 5))
    assert location in str(error.value)
    first_links = open_file(path, "rx,tx,slot", "linear", cells=2)
    np.testing.assert_array_equal(first_links.read_gains()[:, :, 0][:, 0], TRACE[:, :2, :2])
    assert len(first_links.compute_content_hash()) == 64


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_file_is_rejected(save_file, name):
    path = save_file(TRACE, name)
    content = path.read_bytes()
    for length in (0, 60, len(content) // 2, len(content) - 9):
        path.write_bytes(content[:length])
        message = get_read_error(path, "slot,tx,rx", "linear")
        assert name in message and ("truncated" in message or "empty" in message)


def test_npz_checksum_error_is_rejected(save_file):
    path = save_file(np.tile(TRACE, (100, 1, 1)), "plain.npz")
    data = bytearray(path.read_bytes())
    data[data.rindex(TRACE.tobytes())] ^= 1
    path.write_bytes(data)
    assert "CRC" in get_read_error(path, "slot,tx,rx", "linear")


@pytest.mark.parametrize(("byte", "value"), [(145, 0x08), (184, 0x63)], ids=["complex flag", "data type"])
def test_corrupt_matlab_tag_crashes_only_the_loader_process(save_file, byte, value):
    path = save_file(TRACE, "v5.mat")
    data = bytearray(path.read_bytes())
    data[byte] = value
    path.write_bytes(data)
    assert "corrupt" in get_read_error(path, "slot,tx,rx", "linear")


@pytest.mark.parametrize("chunks", [None, (1, 3, 3)])
def test_unwritten_hdf5_data_is_rejected(tmp_path, chunks):
    with h5py.File(tmp_path / "part.h5", "w", userblock_size=512) as file:
        dataset = file.create_dataset("H", TRACE.shape, "f4", chunks=chunks)
        if chunks:
            dataset[:4] = TRACE[:4]
    message = get_read_error(tmp_path / "part.h5", "slot,tx,rx", "linear")
    assert "never written" in message and f"slot {4 if chunks else 0}" in message


def test_file_modified_between_reads_is_rejected(save_file):
    file = open_file(save_file(TRACE), "slot,tx,rx", "linear")
    save_file(np.tile(TRACE, (2, 1, 1)))
    with pytest.raises(PopaError, match="changed"):
        file.read_gains()


def test_read_gains_returns_a_copy(save_file):
    file = open_file(save_file(TRACE, "zipped.npz"), "slot,tx,rx", "linear")
    file.read_gains()[:] = 0
    np.testing.assert_array_equal(file.read_gains()[:, :, 0][:, 0], TRACE)


def test_ambiguous_variable_error_lists_candidates(tmp_path):
    path = tmp_path / "two.npz"
    np.savez(path, H=np.ones((4, 5)), R=MATRIX, seed=1, options=np.array({}, object))
    assert "H (4, 5), R (3, 3). Select one with --variable" in get_read_error(path, "tx,rx", "linear")
    assert "no array named 'G'" in get_read_error(path, variable="G")
    np.testing.assert_array_equal(open_file(path, "tx,rx", "linear", "R").read_gains()[:, :, 0][0, 0], MATRIX)


def test_stored_axes_and_unit_replace_arguments(tmp_path):
    save_v73(tmp_path / "own.mat", {"H": TRACE.T, "H_axes": "rx,tx,slot", "H_unit": "linear"})
    np.testing.assert_array_equal(open_file(tmp_path / "own.mat").read_gains()[:, :, 0][:, 0], TRACE)
    with h5py.File(tmp_path / "own.h5", "w") as file:
        file.create_dataset("H", data=MATRIX).attrs.update(axes=["rx", "tx"], units="dB")
    assert "loss-db" in get_read_error(tmp_path / "own.h5")
    assert "contradicts" in get_read_error(tmp_path / "own.h5", unit="linear")
    assert open_file(tmp_path / "own.h5", unit="loss-db").axes == "rx,tx"


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak resident size from /proc")
def test_npy_with_slots_last_streams_in_bounded_memory_without_optional_imports(tmp_path):
    np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", np.float32, (16, 16, 2**18))
    script = f"""
import re, sys
from popa_tf.readers import ReadRequest, open_channel_file
file = open_channel_file({str(tmp_path / "sparse.npy")!r}, ReadRequest("tx,rx,slot", "linear", missing=0))
for start in range(0, file.slot_count, 2**14):
    file.read_gains(slice(start, start + 2**14))
assert not {{"scipy", "h5py", "pyarrow"}} & set(sys.modules)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    peak_kib = int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert peak_kib < 200 * 1024  # The file has 256 MiB.


CSV_GAINS = np.float32([[1.5, 0.25, 3e-9], [4, 5.5, 6], [7, 8, 9.125]])
CSV_TEXT = "1.5,0.25,3e-9\n4,5.5,6\n7,8,9.125\n"


@pytest.mark.parametrize(
    "text",
    [
        CSV_TEXT,
        "\ufeff" + CSV_TEXT.replace("\n", "\r\n\r\n"),
        CSV_TEXT.replace(",", ";").replace(".", ","),
        CSV_TEXT.replace(",", "\t").replace(".", ","),
        CSV_TEXT.replace(",", "   "),
        CSV_TEXT.replace("\n", ",\n,,,\n"),
        "Gains; run 3, 2024\n\n" + CSV_TEXT,
        "a,b,c\n" + CSV_TEXT,
        "0,1,2\n" + CSV_TEXT,
        ",0,1,2\n0,1.5,0.25,3e-9\n1,4,5.5,6\n2,7,8,9.125\n",
        "id,17,4,9\n17,1.5,0.25,3e-9\n4,4,5.5,6\n9,7,8,9.125\n",
        ",a,b,c\na,1.5,0.25,3e-9\nb,4,5.5,6\nc,7,8,9.125\n",
        "1,1.5,0.25,3e-9\n2,4,5.5,6\n3,7,8,9.125\n",
    ],
)
def test_csv_matrix_formats_give_equal_gains(save_file, text):
    np.testing.assert_array_equal(
        open_file(save_file(text, "m.csv"), "tx,rx", "linear").read_gains()[:, :, 0][0, 0], CSV_GAINS
    )


def test_csv_matrix_with_tx_rx_labels_and_complex_fields(save_file):
    path = save_file(",TX 1,TX 2\nRX 1,3+4i,1e-1-0i\nRX 2,(0+2j),1\n", "m.csv")
    np.testing.assert_allclose(open_file(path).read_gains()[:, :, 0][0, 0], [[25, 4], [0.01, 1]], rtol=1e-6)
    assert "stores its axes as rx,tx" in get_read_error(path, "tx,rx")


@pytest.mark.parametrize("origin", [0, 1])
@pytest.mark.parametrize("has_decimal_commas", [False, True])
def test_gain_list_is_independent_of_row_and_column_order(save_file, origin, has_decimal_commas):
    rows = [
        f"{rx + origin},{-10 * math.log10(gain)},x,{drop + origin},{tx + origin},{slot + origin}"
        for (slot, drop, tx, rx), gain in np.ndenumerate(GAINS)
    ]
    np.random.default_rng(1).shuffle(rows)
    text = "\n".join(["Drive test", "RX,Path loss (dB),note,Drop,Tx,slot", *rows])
    path = save_file(text.replace(",", ";").replace(".", ",") if has_decimal_commas else text, "rows.csv")
    file = open_file(path)
    assert (file.axes, file.unit) == ("slot,drop,tx,rx", "loss-db")
    np.testing.assert_array_equal(
        open_file(path, file.axes, file.unit, file.variable).read_gains()[:, :, 0], GAINS
    )
    assert "contradicts" in get_read_error(path, unit="db")
    assert "Omit --axes" in get_read_error(path, "slot,drop,rx,tx")


def test_gain_list_selects_its_value_column(save_file):
    assert "--unit" in get_read_error(save_file("tx,rx,gain\n0,0,2\n", "plain.csv"))
    assert (
        open_file(save_file("draw,tx,rx,re,im\n0,0,0,3,4\n", "complex.csv")).read_gains()[:, :, 0].item()
        == 25
    )
    two_columns = save_file("tx,rx,gain_db,loss_db\n0,0,10,10\n", "two.csv")
    assert "--variable" in get_read_error(two_columns)
    assert open_file(two_columns, variable="loss_db").read_gains()[:, :, 0].item() == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.5,2\n3,x\n", "line 2, column 2 is 'x'"),
        (",a,b\na,(76.9),(80.1)\nb,(90.2),(70.5)\n", "line 2, column 2 is '(76.9)'"),
        (",2.5,3\n4,5,6\n7,8,9\n", "line 1, column 1 (tx 0, rx 0) is nan"),
        ("t\n\n1.5,2\n3,-4\n", "line 4, column 2 (tx 1, rx 1) is -4"),
        ("1.5,2,3\n4,5,6\n7,8", "line 3 has 2 fields"),
        ("1.5,2,3\n4,5,6\n", "not square"),
        ("1,2\n3,4\n5,6\n", "not square"),
        ("gain\n1.5\n2.5\n3.5\n", "not square"),
        ("NA,NA,NA\nNA,1,2\nNA,3,4\n", "is nan"),
        ("1,5;2\n3.5;4\n", "one decimal mark"),
        ('"1,234",2\n3,4\n', "decimals or thousands"),
        ("0,1,2\n1,5,6\n2,7,8\n", "labels or gains"),
        (",rx2,rx1\ntx1,1,2\ntx2,3,4\n", "same order"),
        ("tx,rx,gain\n0,0,1\n0,1,1\n1,1,1\n", "tx 1, rx 0 is missing"),
        ("tx,rx,gain\n0,0,1\n0,1,1\n1,0,1\n", "tx 1, rx 1 is missing"),
        ("tx,rx,gain\n0,1,1\n0,2,1\n1,1,1\n1,2,1\n", "tx 0, rx 0 is missing"),
        ("tx,rx,gain\n0,0,1\n9e14,9e14,1\n", "tx 0, rx 1 is missing"),
        ("tx,rx,gain\n0,0,1\n\n0,0,1\n", "repeated, on line 2 and line 4"),
        ("tx,rx,gain\n0.5,0,1\n", "tx on line 2 is '0.5'"),
        ("tx,rx,gain\n1,1,1\n0,1,nan\n1,0,1\n0,0,1\n", "gain on line 3 (tx 0, rx 1) is nan"),
        ("tx,rx,gain\n0,0,1,5\n", "line 2 has 4 fields"),
        ("tx,rx,rsrp_dbm\n0,0,-80\n", "its unit is dbm"),
        ("tx,rx,gain\n", "no rows"),
        (",a,b\na,1.5,2\nTotal,1.5,2\n", "'Total' holds no gains"),
        ("id,a,b,c\nu,1.5,2,\nv,3,4,\nw,5,6,\n", "line 2, column 4 (tx 0, rx 2) is nan"),
        ("1.5,,\n4,5,6\n7,8,9\n", "line 1, column 2 (tx 0, rx 1) is nan"),
        ("\n,,\n", "empty"),
    ],
)
def test_invalid_csv_is_rejected(save_file, text, cause):
    assert cause in get_read_error(save_file(text, "bad.csv"), "tx,rx", "linear")
