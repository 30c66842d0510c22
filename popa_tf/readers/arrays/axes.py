"""Axis names: the kind of file that they imply, and their mapping onto a stored array."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from popa_tf.errors import Argument, MessageLike, PopaError
from popa_tf.readers.arrays.stored_array import Index, Region, StoredArray

type FileKind = Literal["trace", "draws", "large-scale", "map", "reports"]
type AxisNames = tuple[str, ...]

MATRIX_AXES = ("tx rx", "station user")
KIND_BY_SAMPLES: dict[str, FileKind] = {
    "": "large-scale",
    "drop": "large-scale",
    "slot": "trace",
    "slot drop": "trace",
    "slot band": "trace",
    "slot drop band": "trace",
    "draw": "draws",
    "draw band": "draws",
}
KIND_BY_AXES: dict[str, FileKind] = {
    **{f"{axes} {pair}": kind for axes, kind in KIND_BY_SAMPLES.items() for pair in MATRIX_AXES},
    "station point": "map",
    "station y x": "map",
}

SLOT, DROP, BAND, STATION, USER = range(5)
CANONICAL_AXIS = {
    "slot": SLOT,
    **dict.fromkeys(("drop", "draw", "y"), DROP),
    "band": BAND,
    **dict.fromkeys(("station", "tx"), STATION),
    **dict.fromkeys(("user", "rx", "point", "x"), USER),
}
"""The position of each axis name in the canonical layout [slot, drop, band, station, user]."""


def parse_axes(text: str) -> AxisNames:
    """Split text such as "Slot, tx, rx" into lower-case axis names."""
    return tuple(text.lower().replace(",", " ").split())


def find_kind(names: AxisNames) -> FileKind | None:
    """Return the kind of file that has these axes in any order, or None if they are invalid."""
    return next((kind for axes, kind in KIND_BY_AXES.items() if sorted(axes.split()) == sorted(names)), None)


def validate_axes(names: AxisNames, subject: MessageLike) -> FileKind:
    """Return the kind of file that has these axes, or raise an error that starts with `subject`."""
    if kind := find_kind(names):
        return kind
    raise PopaError(
        t"{subject} must be, in any order: tx,rx or station,user, alone or with drop, slot, slot,drop or "
        t"draw (band may be added to slot or draw); or for a radio map station,point or station,y,x. Got "
        t"{','.join(names)!r}."
    )


def assign_axis_names(stored: StoredArray, names: AxisNames, source: str) -> dict[int, str]:
    """Map axis indices to `names`, which cover every axis or every axis longer than 1.

    MATLAB drops trailing axes of length 1, so its arrays may have fewer axes than names.
    """
    shape = stored.shape
    if len(names) == len(shape) or (stored.is_matlab and len(names) > len(shape)):
        return dict(enumerate(names[: len(shape)]))
    long_axes = [axis for axis, length in enumerate(shape) if length != 1]
    if len(names) == len(long_axes):
        return dict(zip(long_axes, names, strict=True))
    hint: MessageLike = ""
    if len(long_axes) > len(names):
        hint = " Select or combine antennas, subcarriers or paths before saving."
    elif "user" in names and len(names) == len(shape) + 1:
        hint = t" If the matrices are flattened, give the number of stations as {Argument('cells')}."
    elif "rx" in names and len(names) == len(shape) + 1:
        hint = " If the matrices are flattened, put tx and rx at the position of the flattened axis."
    raise PopaError(
        t"{source} has shape {shape}, but {','.join(names)} names {len(names)} axes. Name every axis, or "
        t"every axis longer than 1.{hint}"
    )


def unflatten_matrices(stored: StoredArray, names: AxisNames, station_count: int | None) -> StoredArray:
    """Split an axis that holds flattened matrices into two. Return `stored` itself if it has none."""
    first, second = (axis for axis, name in enumerate(names) if CANONICAL_AXIS[name] in (STATION, USER))
    if len(names) != len(stored.shape) + 1 or second != first + 1 or find_kind(names) == "map":
        return stored
    length = stored.shape[first]
    if "tx" in names:
        matrix_shape = (math.isqrt(length),) * 2
        is_plain_matrix = stored.shape[first : second + 1] == (length, length)
    elif station_count:
        lengths = {"station": station_count, "user": length // station_count}
        matrix_shape = (lengths[names[first]], lengths[names[second]])
        is_plain_matrix = names[first] == "station" and length == station_count
    else:
        return stored
    # In MATLAB, an array that is one axis short may have lost a trailing axis of length 1 instead.
    if math.prod(matrix_shape) != length or (stored.is_matlab and is_plain_matrix):
        return stored
    order: Literal["C", "F"] = "F" if stored.is_matlab else "C"

    def read_region(region: Region) -> np.ndarray:
        flat = stored.read_region((*region[:first], slice(0, length), *region[second + 1 :]))
        matrices = flat.reshape((*flat.shape[:first], *matrix_shape, *flat.shape[second:]), order=order)
        return matrices[(slice(None),) * first + region[first : second + 1]]

    def locate_element(index: Index) -> str:
        flat_index = int(np.ravel_multi_index(index[first : second + 1], matrix_shape, order=order))
        return stored.format_location((*index[:first], flat_index, *index[second + 1 :]))

    shape = (*stored.shape[:first], *matrix_shape, *stored.shape[second:])
    return replace(stored, shape=shape, read_region=read_region, locate_element=locate_element, labels={})
