"""The variable `serving`: the index of each user's serving station."""

import itertools
from pathlib import Path

import numpy as np

from popa_tf.errors import PopaError
from popa_tf.readers.arrays.axes import CANONICAL_AXIS, DROP, SLOT, STATION, USER, AxisNames, parse_axes
from popa_tf.readers.arrays.stored_array import StoredArray
from popa_tf.readers.channels.gain_array import GainArray
from popa_tf.readers.channels.validation import find_first_true

SERVING_AXES = (SLOT, DROP, USER)


def read_serving(array: GainArray) -> np.ndarray | None:
    """Return 0-based station indices [slot, drop, user]. An axis along which none changes has length 1."""
    if (stored := array.stored.auxiliary.get("serving")) is None:
        return None
    if stored.dtype.kind not in "iuf":
        raise PopaError(f"{array.path}: serving has dtype {stored.dtype}; expected station indices.")
    names = parse_axes(stored.axes[0]) if stored.axes else _infer_axes(array, stored)
    axes = [CANONICAL_AXIS.get(name, -1) for name in names]
    values = _read_station_indices(array.path, stored, array.shape[STATION])
    values = values.reshape(values.shape + (1,) * len(axes)) if stored.axes else values.squeeze()
    lengths = dict(zip(axes, values.shape, strict=False))
    slot_count, drop_count, user_count = shape = [lengths.get(axis, 1) for axis in SERVING_AXES]
    # Large-scale gains that are saved beside a trace belong to its first slot.
    do_slots_match = slot_count in (1, array.shape[SLOT]) or array.metadata.kind == "large-scale"
    is_match = do_slots_match and drop_count in (1, array.shape[DROP]) and user_count == array.shape[USER]
    if not is_match or np.prod(shape) != values.size:
        raise _create_shape_error(array, stored)
    values = values.reshape(list(lengths.values())).transpose(np.argsort(axes))
    serving = values.reshape(shape)[: array.shape[SLOT]]
    for axis in (SLOT, DROP):
        if np.all(serving == serving.take([0], axis)):
            serving = serving.take([0], axis)
    return serving


def _infer_axes(array: GainArray, stored: StoredArray) -> AxisNames:
    """Return the axes of the gains that match the shape of `stored`, preferably in canonical order."""
    lengths = {name: array.shape[CANONICAL_AXIS[name]] for name in array.axis_names}
    names = [name for name in array.axis_names if CANONICAL_AXIS[name] in SERVING_AXES and lengths[name] > 1]
    shape = [length for length in stored.shape if length != 1]
    for order in (sorted(names, key=CANONICAL_AXIS.__getitem__), names):
        matches = [
            candidate
            for candidate in itertools.combinations(order, len(shape))
            if [lengths[name] for name in candidate] == shape
            and (array.shape[USER] == 1 or any(CANONICAL_AXIS[name] == USER for name in candidate))
        ]
        if len(matches) > 1:
            choices = " or ".join(repr(",".join(match)) for match in matches)
            raise PopaError(f"{array.path}: serving could be {choices}. Save one as the string serving_axes.")
        if matches:
            return matches[0]
    raise _create_shape_error(array, stored)


def _create_shape_error(array: GainArray, stored: StoredArray) -> PopaError:
    return PopaError(
        f"{array.path}: serving has shape {stored.shape}, but must be [user], optionally after slot and "
        f"drop. As {array.metadata.axes}, the gains have {array.shape[SLOT]} slots, {array.shape[DROP]} "
        f"drops and {array.shape[USER]} users."
    )


def _read_station_indices(path: Path, stored: StoredArray, station_count: int) -> np.ndarray:
    """Return 0-based indices. Those in a .mat file are 1-based, unless one of them is 0."""
    if (index := stored.find_unwritten()) is not None:
        raise PopaError(f"{path}: {stored.format_location(index)} was never written.")
    values = stored.read_all()
    first = int(stored.is_matlab and not (values == 0).any())
    is_valid = (values >= first) & (values < first + station_count) & (values == np.round(values))
    if not is_valid.all():
        index = find_first_true(~is_valid)
        raise PopaError(
            f"{path}: {stored.format_location(index)} is {values[index]:g}; expected a station index from "
            f"{first} to {first + station_count - 1}."
        )
    return values.astype(np.int64) - first
