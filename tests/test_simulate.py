"""Writing simulated traces, and reading them back."""

import errno
import subprocess
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

import popa_tf
from popa_tf import Config, PopaError
from popa_tf.readers import ReadRequest, open_channel_file
from popa_tf.sources.network_setup import create_network_setup
from popa_tf.sources.source import GainBatch
from popa_tf.sources.trace_writer import write_trace

NETWORKS = {
    "square": ({"scenario": "hetnet", "cells": 5}, 1, (20, 5, 5)),
    "bands": ({"scenario": "umi", "cells": 6, "users_per_cell": 2, "bands": 2}, 1, (20, 1, 2, 6, 12)),
    "moving": ({"cells": 4, "users_per_cell": 2, "speed_kmh": 90, "handover_s": 0}, 3, (20, 3, 4, 8)),
    "pairs": ({"scenario": "d2d", "cells": 4, "speed_kmh": 3}, 2, (20, 2, 4, 4)),
}


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5"])
@pytest.mark.parametrize("name", NETWORKS)
def test_simulated_trace_reads_back_with_no_flags(tmp_path, name, suffix):
    path, (keys, drops, shape) = tmp_path / f"trace{suffix}", NETWORKS[name]
    assert popa_tf.simulate(path, keys, slots=20, drops=drops, seed=2) == shape
    original, restored = create_network_setup(Config(**keys)), create_network_setup(Config(channels=path))
    expected = original.source.create_stream("user", 2, drops).step(20)
    assert_array_equal(restored.origin.file.read_gains(), expected.gains)
    assert_array_equal(restored.origin.file.serving, expected.serving)
    assert_allclose(restored.network.p_max_w, original.network.p_max_w)
    assert restored.network.noise_w == pytest.approx(original.network.noise_w)
    with pytest.raises(PopaError, match="exists already"):
        popa_tf.simulate(path)
    with pytest.raises(PopaError, match="faded already"):
        popa_tf.simulate(tmp_path / "again.npz", {"channels": path})


def test_urban_trace_stores_large_scale_gains_positions_and_serving(tmp_path):
    popa_tf.simulate(
        tmp_path / "uma.npz", {"scenario": "uma", "cells": 3, "fading": "none"}, slots=2, drops=4
    )
    saved = np.load(tmp_path / "uma.npz")
    assert saved["large_scale"].shape == (4, 3, 30) and saved["users_m"].shape == (4, 30, 2)
    assert_allclose(saved["gains"][1], saved["large_scale"], rtol=1e-6)
    assert_array_equal(saved["serving"], saved["large_scale"].argmax(axis=1))


def test_square_trace_has_a_row_and_a_limit_for_each_link(tmp_path):
    keys = {"scenario": "hetnet", "cells": 2, "users_per_cell": 2, "deployment_seed": 1}
    assert popa_tf.simulate(tmp_path / "a.npz", keys, slots=5, drops=2) == (5, 2, 4, 4)
    saved = np.load(tmp_path / "a.npz")
    assert_allclose(saved["p_max_w"], [10**1.6, 10**1.6, 1, 1])
    assert_array_equal(
        saved["large_scale"][::2], create_network_setup(Config(**keys)).source.deployment.large_scale
    )
    assert_array_equal(saved["gains"][:, :, 0], saved["gains"][:, :, 1])
    assert create_network_setup(Config(channels=tmp_path / "a.npz")).network.user_count == 4


@pytest.mark.parametrize("bands", [1, 2])
def test_gaussian_draws_read_back_as_draws(tmp_path, bands):
    popa_tf.simulate(tmp_path / "iid.npz", {"scenario": "gaussian", "bands": bands}, slots=6, drops=5)
    file = create_network_setup(Config(channels=tmp_path / "iid.npz")).origin.file
    assert (file.kind, file.drop_count, file.band_count) == ("draws", 30, bands)


def test_command_prints_the_axes_and_checks_disk_space(run_popa):
    process = run_popa("simulate", "--scenario", "umi", "--cells", 3, "--slots", 4, "--out", "new/umi.npz")
    assert "[slot, drop, station, user] of shape (4, 1, 3, 30)" in process.stdout
    assert (
        "disk has"
        in run_popa("simulate", "--slots", 10**9, "--drops", 10**6, "--out", "big.h5", status=1).stderr
    )


@pytest.mark.parametrize("suffix", ["npz", "h5", "mat"])
def test_trace_stores_slot_length_and_bandwidth(tmp_path, suffix):
    keys = {"scenario": "umi", "cells": 3, "load_mbps": 5}
    popa_tf.simulate(path := tmp_path / f"trace.{suffix}", keys, slots=4)
    restored = create_network_setup(Config(channels=path, load_mbps=5))
    assert restored.network.traffic == create_network_setup(Config(**keys)).network.traffic
    assert create_network_setup(Config(channels=path, slot_s=0.001)).network.slot_s == 0.001


def test_traffic_on_a_file_requires_a_bandwidth(tmp_path):
    popa_tf.simulate(tmp_path / "trace.npz", {"cells": 2}, slots=4)
    with pytest.raises(PopaError, match="load_mbps needs bandwidth_hz"):
        create_network_setup(Config(channels=tmp_path / "trace.npz", load_mbps=5))


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5"])
@pytest.mark.parametrize(
    "keys",
    [
        {"scenario": "macro", "cells": 5, "users_per_cell": 4, "association": "strongest"},
        {"scenario": "hetnet", "cells": 3, "users_per_cell": 4},
        {"cells": 3, "users_per_cell": 2, "access": "scheduled"},
        {"cells": 3, "bands": 2, "access": "one-band"},
        {"cells": 3, "users_per_cell": 2, "speed_kmh": 30},
    ],
)
def test_simulated_trace_reads_back_as_the_same_network(tmp_path, keys, suffix):
    traffic = {"load_mbps": 5, "bandwidth_hz": 1e7}
    popa_tf.simulate(path := tmp_path / f"trace{suffix}", keys, slots=6, drops=2)
    original, restored = (
        create_network_setup(Config(**both | traffic)) for both in (keys, {"channels": path})
    )
    for name in ("gain_shape", "access", "is_square", "traffic"):
        assert getattr(restored.network, name) == getattr(original.network, name)
    assert_allclose(restored.network.p_max_w, original.network.p_max_w)
    expected = original.source.create_stream("user", 0, 2).step(6)
    batch = restored.origin.read_batch(range(6), np.arange(2))
    assert_array_equal(batch.gains, expected.gains)
    assert_array_equal(batch.serving, expected.serving)
    assert create_network_setup(Config(channels=path, access="scheduled")).network.access == "scheduled"


GAINS = np.random.default_rng(0).uniform(1e-10, 1e-9, (6, 2, 4, 3, 5)).astype(np.float32)
SERVING = np.random.default_rng(0).integers(3, size=(6, 2, 5))
SQUARE_GAINS = GAINS[:, :, 0, :, :3]


def split_into_chunks(gains, serving=SERVING):
    return [GainBatch(gains[:2], serving[:2]), GainBatch(gains[2:], serving[2:])]


@pytest.mark.parametrize("drop_axis", [{}, {"drop": 2}])
@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5", ".HDF5"])
def test_square_trace_opens_with_no_flags_and_in_other_libraries(tmp_path, suffix, drop_axis):
    path, gains = tmp_path / f"trace{suffix}", SQUARE_GAINS[:, : drop_axis.get("drop", 1)]
    variables = {
        "p_max_w": np.array([1.0, 2, 3]),
        "noise_w": 4e-18,
        "large_scale": SQUARE_GAINS[0],
        "config": 'name = "ρ"\nseed = 1\n',
    }
    write_trace(path, split_into_chunks(gains), {"slot": 6, **drop_axis, "tx": 3, "rx": 3}, variables)
    file = open_channel_file(path, ReadRequest(cells=2))
    assert_array_equal(file.read_gains()[:, :, 0], gains[..., :2, :2])
    assert (file.kind, file.p_max_w.tolist(), file.noise_w) == ("trace", [1, 2], 4e-18)
    with pytest.raises(PopaError, match="contradicts"):
        open_channel_file(path, ReadRequest(unit="db"))
    request = ReadRequest(axes="drop,tx,rx", unit="linear", variable="large_scale")
    assert open_channel_file(path, request).noise_w == 4e-18

    contents = {".npz": np.load, ".mat": loadmat}.get(suffix, h5py.File)(path)
    assert_array_equal(contents["gains"][()], gains if drop_axis else gains[:, 0], strict=True)
    config = np.asarray(contents["config"][()]).item()
    assert (config.decode() if isinstance(config, bytes) else config) == variables["config"]


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5"])
@pytest.mark.parametrize(
    ("band_axis", "serving"), [({"band": 4}, SERVING), ({}, SERVING[:1].repeat(6, axis=0))]
)
def test_cellular_trace_round_trips_with_serving_and_names(tmp_path, suffix, band_axis, serving):
    path, gains, names = (
        tmp_path / f"trace{suffix}",
        GAINS[:, :, : band_axis.get("band", 1)],
        ("North", "Zürich", "S"),
    )
    axes = {"slot": 6, "drop": 2, **band_axis, "station": 3, "user": 5}
    write_trace(
        path, split_into_chunks(gains, serving), axes, {"station_names": names, "large_scale": GAINS[0, :, 0]}
    )
    file = open_channel_file(path, ReadRequest())
    assert_array_equal(file.read_gains(), gains)
    assert_array_equal(file.serving, serving)
    assert (file.station_names, file.axes) == (names, ",".join(axes))
    if suffix == ".mat":
        assert loadmat(path)["serving"].min() == 1
    else:
        request = ReadRequest(axes="drop,station,user", unit="linear", variable="large_scale")
        assert_array_equal(open_channel_file(path, request).serving[0], serving[0])


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5"])
def test_missing_chunk_leaves_no_file(tmp_path, suffix):
    axes = {"slot": 6, "drop": 2, "tx": 3, "rx": 3}
    with pytest.raises(ValueError, match="2 slots"):
        write_trace(tmp_path / f"trace{suffix}", split_into_chunks(SQUARE_GAINS)[:1], axes, {})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "advice"), [("t.csv", ".npz"), ("t.mat", ".h5")])
def test_unsupported_format_is_rejected_before_any_chunk_is_consumed(tmp_path, name, advice):
    chunks = iter([GAINS])
    with pytest.raises(PopaError, match=advice):
        write_trace(tmp_path / name, chunks, {"slot": 2**21, "tx": 16, "rx": 16}, {})
    assert next(chunks) is GAINS


@pytest.mark.parametrize("max_bytes", [500, 3000, 51_200, 2_053_000])
def test_failed_hdf5_write_raises_os_error_and_leaves_no_file(tmp_path, max_bytes):
    program = f"""
import resource, sys, popa_tf.sources.simulate
resource.setrlimit(resource.RLIMIT_FSIZE, ({max_bytes}, {max_bytes}))
try:
    popa_tf.simulate(sys.argv[1], slots=2000)
except OSError as error:
    print(error.errno, error.filename)
"""
    process = subprocess.run(
        [sys.executable, "-B", "-c", program, tmp_path / "a.h5"], capture_output=True, text=True
    )
    assert (process.stdout, process.stderr) == (f"{errno.EFBIG} {tmp_path / 'a.h5'}\n", "")
    assert not list(tmp_path.iterdir())
