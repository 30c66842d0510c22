"""A stored array of any layout and unit, viewed as linear gains [slot, drop, band, station, user]."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from popa_tf.errors import Argument, PopaError
from popa_tf.readers.arrays import axes
from popa_tf.readers.arrays.axes import BAND, CANONICAL_AXIS, DROP, SLOT, STATION, USER
from popa_tf.readers.arrays.stored_array import Index, Region, StoredArray, create_region
from popa_tf.readers.channels import validation
from popa_tf.readers.channels.auxiliary import read_positive_scalar, read_stored_config
from popa_tf.readers.channels.metadata import GainMetadata, resolve_axes_and_unit
from popa_tf.readers.channels.stations import StationData, read_station_variables, resolve_stations
from popa_tf.readers.request import ReadRequest
from popa_tf.readers.units import convert_to_linear

CHUNK_GAIN_COUNT = 1 << 22
SAMPLE_GAIN_COUNT = 1 << 18
TILE_GAIN_COUNT = 1 << 16


class GainArray:
    """Gains that are validated as they are read. A radio map's y and x are the axes drop and user."""

    def __init__(self, path: Path, stored: StoredArray, request: ReadRequest) -> None:
        self.path, self.request = path, request
        self.source = f"{path} ({stored.name})" if stored.name else str(path)
        self.axis_names, self.unit = resolve_axes_and_unit(stored, self.source, request)
        kind = axes.validate_axes(self.axis_names, f"The axes of {self.source}")
        self.is_square = "tx" in self.axis_names
        self.stored = axes.unflatten_matrices(stored, self.axis_names, request.cells)
        self._name_by_axis = axes.assign_axis_names(self.stored, self.axis_names, self.source)
        self.shape = self._to_canonical(self.stored.shape, default=1)
        self._axis_order = np.argsort(self._to_stored((SLOT, DROP, BAND, STATION, USER), default=-1)).tolist()
        if self.is_square and self.shape[STATION] != self.shape[USER]:
            raise PopaError(
                t"{self.source} is not square: shape {stored.shape} as {','.join(self.axis_names)} has "
                t"{self.shape[STATION]} tx and {self.shape[USER]} rx, but link i is tx i with rx i. Check "
                t"the order of {Argument('axes')}. If stations serve several users, name the axes station "
                t"and user; for one flattened matrix in each row, use draw,rx,tx or draw,tx,rx."
            )
        if (index := stored.find_unwritten()) is not None:
            location = stored.format_location(index)
            if self.stored is stored:
                location = self._format_location(self._to_canonical(index, default=0))
            raise PopaError(f"{path}: {location} was never written, or its virtual source is missing.")

        noise_w = read_positive_scalar(path, stored.auxiliary.get("noise_w"))
        self.metadata = GainMetadata(path, kind, ",".join(self.axis_names), self.unit, stored.name, noise_w)
        self.stored_config = read_stored_config(stored.auxiliary.get("config"))
        self.rows_per_station = self._count_rows_per_station()
        self.stations = resolve_stations(self._read_stations(), self.metadata, request)

    def read_gains(self, region: Region) -> np.ndarray:
        """Return a new C-contiguous float32 array with the linear gains of a canonical region."""
        values = self._read_values(region)
        linear = convert_to_linear(values, self.unit, self.request.missing)
        if self.metadata.kind != "map":
            self._validate_matrices_are_filled(values, region)
        invalid = validation.find_invalid_value(values, linear, self._max_gain)
        if invalid is None and self.is_square:
            invalid = validation.find_direct_gain_underflow(linear)
        if invalid:
            location = self._format_location(_add_origin(region, invalid.index))
            raise PopaError(t"{self.path}: {location} is {values[invalid.index]:g}; {invalid.reason}.")
        return self._convert_to_float32(linear, region)

    def read_unvalidated_gains(self, region: Region) -> np.ndarray:
        """Return what `read_gains` does, but with any invalid values left in."""
        with np.errstate(all="ignore"):
            linear = convert_to_linear(self._read_values(region), self.unit, self.request.missing)
            return self._convert_to_float32(linear, region)

    def _count_rows_per_station(self) -> int:
        """A simulated tx,rx file repeats each station's row for each of the station's users."""
        count = self.stored_config.get("users_per_cell")
        if self.is_square and self.request.users_per_cell != 1 and isinstance(count, int) and count > 1:
            return count if self.stored_config.get("cells") == self.shape[STATION] / count else 1
        return 1

    def _read_stations(self) -> StationData:
        auxiliary = dict(self.stored.auxiliary)
        if self.rows_per_station > 1 and (powers := auxiliary.get("p_max_w")):  # It has a value for each row.
            values = powers.read_all().ravel()[:: self.rows_per_station]
            auxiliary["p_max_w"] = StoredArray.from_numpy(values, name=powers.name)
        stations = read_station_variables(self.path, auxiliary, self.shape[STATION] // self.rows_per_station)
        axis = next((axis for axis, name in self._name_by_axis.items() if name in ("station", "tx")), -1)
        return replace(stations, names=stations.names or self.stored.labels.get(axis))

    def _format_location(self, index: Index) -> str:
        stored_index = self._to_stored(index, default=0)
        return f"{self.stored.format_location(stored_index)} ({self._format_named_index(index)})"

    def _format_named_index(self, index: Index) -> str:
        """Format a canonical index, or its leading axes, as text such as "slot 3, tx 0, rx 1"."""
        names = [name for name in self._name_by_axis.values() if CANONICAL_AXIS[name] < len(index)]
        return ", ".join(f"{name} {index[CANONICAL_AXIS[name]] + self.stored.is_matlab}" for name in names)

    @cached_property
    def _max_gain(self) -> float:
        """Validate a fixed sample and estimate its largest gain, so the order of reads affects no error."""
        lengths = list(self.shape)
        for axis in (SLOT, DROP, BAND, USER):
            if (size := math.prod(lengths)) > SAMPLE_GAIN_COUNT:
                lengths[axis] = max(1, lengths[axis] * SAMPLE_GAIN_COUNT // size)
        region = create_region(lengths)
        if self.metadata.kind == "map":  # The centre is sampled, because the edge may have no coverage.
            sizes = zip(self.shape, lengths, strict=True)
            region = tuple(slice((total - length) // 2, (total + length) // 2) for total, length in sizes)
        sample = self._read_values(region)
        validation.validate_unit(sample, self.unit, self.request.missing, self.source)
        linear = convert_to_linear(sample, self.unit, self.request.missing)
        if self.is_square and linear.any() and not np.diagonal(linear, axis1=-2, axis2=-1).any():
            raise PopaError(
                f"{self.source} has a zero diagonal, so every direct gain is 0. If the gains from tx i to "
                "rx i are stored separately, put them on the diagonal before saving."
            )
        return validation.estimate_max_gain(sample, self.unit, self.request.missing)

    def _validate_matrices_are_filled(self, values: np.ndarray, region: Region) -> None:
        """Reject an all-zero matrix, which is what preallocated but unfilled storage holds in any format."""
        if self.request.missing == 0 or values[0, 0, 0].size == 1 or values[..., 0, 0].all():
            return
        if (is_zero := np.asarray(~values.any(axis=(STATION, USER)))).any():
            matrix = self._format_named_index(_add_origin(region, validation.find_first_true(is_zero)))
            raise PopaError(
                t"{self.source}: {matrix or 'the matrix'} holds only zeros, as if it was never written. "
                t"If it has no path at all, give {Argument('missing', 0)}."
            )

    def _to_canonical(self, stored_items: Index, default: int) -> Index:
        items = {CANONICAL_AXIS[name]: stored_items[axis] for axis, name in self._name_by_axis.items()}
        return tuple(items.get(axis, default) for axis in (SLOT, DROP, BAND, STATION, USER))

    def _to_stored[T](self, canonical_items: tuple[T, ...], default: T) -> tuple[T, ...]:
        items = [default] * len(self.stored.shape)
        for axis, name in self._name_by_axis.items():
            items[axis] = canonical_items[CANONICAL_AXIS[name]]
        return tuple(items)

    def _read_values(self, region: Region) -> np.ndarray:
        """Return a canonical region in the file's own unit and dtype."""
        values = self.stored.read_region(self._to_stored(region, default=slice(0, 1)))
        return values.transpose(self._axis_order).reshape([span.stop - span.start for span in region])

    def _convert_to_float32(self, linear: np.ndarray, region: Region) -> np.ndarray:
        if self.stations.reference_mw is not None:
            linear = linear / self.stations.reference_mw.repeat(self.rows_per_station)[region[STATION], None]
        if linear.flags.c_contiguous:
            return linear.astype(np.float32, copy=False)
        # A transposition is several times faster in tiles that fit the cache.
        output = np.empty(linear.shape, np.float32)
        axis = SLOT if len(linear) > 1 else DROP
        step = max(16, TILE_GAIN_COUNT * linear.shape[axis] // linear.size)
        for start in range(0, linear.shape[axis], step):
            tile = (slice(None),) * axis + (slice(start, start + step),)
            output[tile] = linear[tile].copy(order="K")
        return output


def iter_chunks(shape: tuple[int, ...], whole_axis_count: int = 0) -> Iterator[Region]:
    """Yield regions of bounded size that cover `shape` in C order, never splitting the last axes."""
    spans, capacity = [], CHUNK_GAIN_COUNT
    for index, length in enumerate(reversed(shape)):
        step = length if index < whole_axis_count else max(1, capacity)
        spans.append([slice(start, min(start + step, length)) for start in range(0, length, step)])
        capacity //= length
    return itertools.product(*reversed(spans))


def _add_origin(region: Region, index: Index) -> Index:
    return tuple(span.start + offset for span, offset in zip(region, index, strict=False))
