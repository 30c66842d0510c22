"""HDF5 files, including MATLAB v7.3, which is HDF5 with the axes of every array reversed."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from popa_tf.errors import PopaError
from popa_tf.readers.arrays.axes import find_kind, parse_axes
from popa_tf.readers.arrays.raw_array import RawArray, create_change_check
from popa_tf.readers.arrays.stored_array import Index, Region, StoredArray, convert_to_strings
from popa_tf.readers.arrays.variables import select_gains
from popa_tf.readers.file_errors import translate_read_errors
from popa_tf.readers.units import parse_stored_unit

MAX_TEXT_SIZE = 1 << 17
"""A larger string dataset is not metadata, and is not loaded."""

COMPLEX_FIELDS = (("real", "imag"), ("re", "im"), ("r", "i"))
NUMERIC_CLASSES = ("", "double", "single", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
"""The values of the attribute MATLAB_class that denote numbers. Plain HDF5 has no such attribute."""


def open_hdf5(path: Path, variable: str | None) -> StoredArray:
    """Open the gains of an HDF5 file for streaming. The file stays closed between reads."""
    with _open_file(path) as file:
        variables, visited = {}, set()
        for name, dataset in _iter_datasets(file, "", ()):
            is_matlab = path.suffix.lower() == ".mat" or "MATLAB_class" in dataset.attrs
            stored = replace(_open_dataset(dataset, is_matlab), is_alias=dataset.id in visited)
            variables[name.replace("/", ".") if is_matlab else name] = stored
            visited.add(dataset.id)
        if variable and variable in file and file.get(variable) is None:
            raise PopaError(f"{path}: {variable} is a link whose target does not exist.")
        return select_gains(path, variables, variable)


@contextmanager
def _open_file(path: Path) -> Iterator[h5py.File]:
    with translate_read_errors(path, "HDF5"), h5py.File(path, "r") as file:
        yield file


def _iter_datasets(group: h5py.Group, prefix: str, ancestors: tuple) -> Iterator[tuple[str, h5py.Dataset]]:
    """Yield every path to every dataset. In each group, soft and external links come last."""
    for key in sorted(group, key=lambda key: not isinstance(group.get(key, getlink=True), h5py.HardLink)):
        item = None if key.startswith("#") else group.get(key)  # MATLAB stores cell arrays under #refs#.
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            yield prefix + key, item
        elif isinstance(item, h5py.Group) and item not in ancestors:
            yield from _iter_datasets(item, f"{prefix}{key}/", (*ancestors, group))


def _read_attribute(dataset: h5py.Dataset, name: str) -> str:
    return ",".join(convert_to_strings(dataset.attrs.get(name, "")))


def _open_dataset(dataset: h5py.Dataset, is_matlab: bool) -> StoredArray:
    matlab_class = _read_attribute(dataset, "MATLAB_class")
    if dataset.attrs.get("MATLAB_empty"):  # The dataset then holds the array's shape, not its values.
        return StoredArray.from_numpy(np.empty((0, 0)))
    if matlab_class == "char" and dataset.size < MAX_TEXT_SIZE:
        lines = ["".join(map(chr, line)) for line in np.atleast_2d(dataset[()]).T]
        return StoredArray.from_numpy(np.array(lines))
    if h5py.check_string_dtype(dataset.dtype) and dataset.size < MAX_TEXT_SIZE:
        return StoredArray.from_numpy(np.array(dataset.asstr(errors="replace")[()], dtype=str))

    # An element may itself be an array, whose axes then come last.
    shape, element_dtype = dataset.shape + dataset.dtype.shape, dataset.dtype.base
    complex_fields = element_dtype.names if element_dtype.names in COMPLEX_FIELDS else None
    path, name = Path(dataset.file.filename).absolute(), dataset.name  # An external link changes the path.
    read_stored = _create_reader(path, dataset)

    def read_region(region: Region) -> np.ndarray:
        values = read_stored(region[::-1]).T if is_matlab else read_stored(region)
        return values[complex_fields[0]] + 1j * values[complex_fields[1]] if complex_fields else values

    def find_unwritten() -> Index | None:
        with _open_file(path) as file:
            if (index := _find_unwritten(file[name])) is None:
                return None
        index += (0,) * (len(shape) - len(index))
        return index[::-1] if is_matlab else index

    dtype = np.dtype(complex) if complex_fields else element_dtype
    axes = _read_attribute(dataset, "axes")  # Other programs use this attribute for unrelated axis names.
    return StoredArray(
        shape=shape[::-1] if is_matlab else shape,
        dtype=dtype if matlab_class in NUMERIC_CLASSES else np.dtype(object),
        read_region=read_region,
        is_matlab=is_matlab,
        axes=(axes,) if find_kind(parse_axes(axes)) or "user" in parse_axes(axes) else (),
        units=parse_stored_unit(_read_attribute(dataset, "unit") or _read_attribute(dataset, "units")),
        find_unwritten=find_unwritten,
    )


def _create_reader(path: Path, dataset: h5py.Dataset) -> Callable[[Region], np.ndarray]:
    name, axis_count, validate_unchanged = dataset.name, dataset.ndim, create_change_check(path)
    is_native = dataset.dtype.kind in "iufc" and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    if is_native and dataset.id.get_storage_size() and (offset := dataset.id.get_offset()):
        # HDF5 is slow to gather many short runs, such as a few slots of a trace whose last axis is slot.
        return RawArray(path, offset, dataset.shape, dataset.dtype, False, validate_unchanged).read_region

    def read_region(region: Region) -> np.ndarray:
        validate_unchanged()
        with _open_file(path) as file:
            return np.asarray(file[name][region[:axis_count]])[
                (slice(None),) * axis_count + region[axis_count:]
            ]

    return read_region


def _find_unwritten(dataset: h5py.Dataset) -> Index | None:
    """Return the first element without storage, for which HDF5 would return the fill value."""
    if dataset.is_virtual:
        absent = (source for source in dataset.virtual_sources() if not _has_source_data(dataset, source))
        return min((source.vspace.get_select_bounds()[0] for source in absent), default=None)
    if dataset.chunks is None:
        return None if dataset.id.get_storage_size() else (0,) * dataset.ndim
    starts = [range(0, length, chunk) for length, chunk in zip(dataset.shape, dataset.chunks, strict=True)]
    if dataset.id.get_num_chunks() >= math.prod(map(len, starts)):
        return None
    written: set[Index] = set()
    dataset.id.chunk_iter(lambda chunk: written.add(chunk.chunk_offset))
    return next(offset for offset in itertools.product(*starts) if offset not in written)


def _has_source_data(dataset: h5py.Dataset, source: h5py._hl.vds.VDSmap) -> bool:
    """Return whether a source of a virtual dataset exists and is completely written."""
    own_path = Path(dataset.file.filename)
    source_path = own_path.absolute() if source.file_name == "." else Path(source.file_name)
    for path in filter(Path.is_file, (own_path.parent / source_path, source_path)):
        with h5py.File(path, "r") as file:
            return source.dset_name in file and _find_unwritten(file[source.dset_name]) is None
    return False
