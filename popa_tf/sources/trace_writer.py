"""Writing a trace with its axes and unit, so that it opens with no flags."""

import math
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from popa_tf.errors import PopaError
from popa_tf.io.atomic import create_atomically
from popa_tf.readers.arrays.stored_array import GAINS_VARIABLE
from popa_tf.sources.source import GainBatch

MAX_MAT_BYTES = 2**31 - 256
"""MATLAB's limit on a variable before v7.3, less its header."""


def write_trace(
    path: Path, chunks: Iterable[GainBatch], axes: Mapping[str, int], variables: Mapping[str, Any]
) -> None:
    """Write successive `chunks` to a new .npz, .mat or .h5 file.

    Args:
        path: The file, whose suffix selects the format.
        chunks: The gains. Their `serving` is written if there is an axis "user".
        axes: The name and length of each stored axis, slots first. Axes of length 1 may be omitted.
        variables: Other variables to store.
    """
    writers = {".npz": _write_npz, ".mat": _write_mat, ".h5": _write_hdf5, ".hdf5": _write_hdf5}
    suffix, size_bytes = path.suffix.lower(), 4 * math.prod(axes.values())
    if suffix not in writers:
        raise PopaError(f"{path}: the name of a trace must end in one of {', '.join(writers)}.")
    if suffix == ".mat" and size_bytes > MAX_MAT_BYTES:
        raise PopaError(
            f"{path}: the trace takes {size_bytes / 2**30:.2f} GiB, and a .mat variable holds under 2 GiB. "
            "Write a .h5 file, which MATLAB reads with h5read."
        )
    with create_atomically(path) as temporary_path:
        writers[suffix](temporary_path, _TraceContents(chunks, axes, variables))


class _TraceContents:
    def __init__(
        self, chunks: Iterable[GainBatch], axes: Mapping[str, int], variables: Mapping[str, Any]
    ) -> None:
        self._chunks, self._axes, self._variables, self.shape = chunks, axes, variables, tuple(axes.values())
        self._serving_changes: dict[int, np.ndarray] = {}
        """Serving stations [drop, user], by each slot at which they change."""

    def iter_gains(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each chunk's slots and gains. Missing slots raise, as the file would hold zeros there."""
        first, latest = 0, None
        for chunk in self._chunks:
            for slot, serving in enumerate(chunk.serving if "user" in self._axes else (), first):
                if latest is None or not np.array_equal(serving, latest):
                    latest = self._serving_changes[slot] = serving.astype(np.int16)
            gains = np.ascontiguousarray(chunk.gains, "<f4").reshape(len(chunk), *self.shape[1:])
            yield slice(first, first + len(chunk)), gains
            first += len(chunk)
        if first != self.shape[0]:
            raise ValueError(f"the chunks hold {first} slots of a trace of {self.shape[0]}")

    def get_variables(self, first_station_index: int = 0) -> dict[str, Any]:
        """Return the variables other than the gains, after `iter_gains` has finished."""
        # A variable called `axes` would shadow MATLAB's function of that name.
        variables = {
            **self._variables,
            f"{GAINS_VARIABLE}_axes": ",".join(self._axes),
            f"{GAINS_VARIABLE}_unit": "linear",
        }
        if not self._serving_changes:
            return variables
        serving = np.stack(list(self._serving_changes.values())) + first_station_index
        if "draw" in self._axes:
            return variables | {"serving": serving[0, 0], "serving_axes": "user"}
        if len(serving) == 1:
            return variables | {"serving": serving[0], "serving_axes": "drop,user"}
        serving = serving.repeat(np.diff([*self._serving_changes, self.shape[0]]), axis=0)
        return variables | {"serving": serving, "serving_axes": "slot,drop,user"}


def _write_npz(path: Path, contents: _TraceContents) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open(f"{GAINS_VARIABLE}.npy", "w", force_zip64=True) as file:
            npy.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": contents.shape}
            )
            for _, gains in contents.iter_gains():
                file.write(gains.ravel().data)
        for name, value in contents.get_variables().items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                npy.write_array(file, np.asarray(value), allow_pickle=False)


def _write_mat(path: Path, contents: _TraceContents) -> None:
    from scipy.io import savemat

    # Slots vary fastest in MATLAB's order, so the whole trace must be in memory.
    trace = np.empty(contents.shape, np.float32, order="F")
    for slots, gains in contents.iter_gains():
        trace[slots] = gains
    with path.open("wb") as file:
        savemat(file, {GAINS_VARIABLE: trace, **contents.get_variables(first_station_index=1)})


def _write_hdf5(path: Path, contents: _TraceContents) -> None:
    import h5py

    # Through a Python file, a full disk raises OSError. HDF5's own driver raises RuntimeError.
    try:
        with path.open("w+b") as raw_file, h5py.File(raw_file, "w") as file:
            dataset = file.create_dataset(GAINS_VARIABLE, contents.shape, "<f4")
            for slots, gains in contents.iter_gains():
                dataset[slots] = gains
            variables = contents.get_variables()
            dataset.attrs.update(
                {name: variables.pop(f"{GAINS_VARIABLE}_{name}") for name in ("axes", "unit")}
            )
            for name, value in variables.items():
                array = np.asarray(value)
                file[name] = array.astype(h5py.string_dtype()) if array.dtype.kind == "U" else array
    except SystemError as error:
        # On closing, h5py calls the file object again while its OSError is still set.
        if isinstance(error.__cause__, OSError):
            raise OSError(*error.__cause__.args) from None
        raise
