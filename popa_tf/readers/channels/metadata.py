"""The axes and the unit of an array, from its file's metadata and the user's request. Neither is guessed."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from popa_tf.errors import Argument, Message, PopaError
from popa_tf.readers.arrays.axes import AxisNames, FileKind, parse_axes, validate_axes
from popa_tf.readers.arrays.stored_array import StoredArray, create_region
from popa_tf.readers.request import ReadRequest
from popa_tf.readers.units import UNIT_DESCRIPTIONS, Units, parse_unit

MAX_SAMPLE_SIZE = 1 << 20


@dataclass(frozen=True)
class GainMetadata:
    """How a file was interpreted. With this `axes`, `unit` and `variable`, it opens identically again."""

    path: Path
    kind: FileKind
    axes: str | None
    unit: str
    variable: str | None
    noise_w: float | None = None


def resolve_axes_and_unit(stored: StoredArray, source: str, request: ReadRequest) -> tuple[AxisNames, str]:
    """Return the axis names and the unit, or raise one error that asks for all that is unknown."""
    if not stored.is_numeric:
        raise PopaError(
            f"{source} has dtype {stored.dtype}; expected numbers. Save the gains as a numeric array: "
            "objects are never unpickled, and cells and tables are not read."
        )
    if 0 in stored.shape:
        raise PopaError(f"{source} is empty: its shape is {stored.shape}.")
    if len(stored.shape) < 2:
        raise PopaError(f"{source} has shape {stored.shape}; gains need axes tx and rx, or station and user.")
    names = _resolve_axes(stored, source, request.axes)
    units = narrow_units(stored.units, stored.dtype, source, request.unit)
    if names is not None and len(units) == 1:
        return names, units[0]
    questions = []
    if names is None:
        questions.append(
            t"{Argument('axes')} with the name of each axis in the order of that shape, such as "
            t"{_suggest_axes(stored.shape)} (slot for a time series, draw for independent samples, "
            t"drop for large-scale gains; a radio map is station,y,x or station,point)"
        )
    if len(units) > 1:
        choices = ", ".join(f"{unit} ({UNIT_DESCRIPTIONS[unit]})" for unit in units)
        questions.append(t"{Argument('unit')} with one of {choices}")
    raise PopaError(
        t"{source} has shape {stored.shape} and {_describe_values(stored)}, but lacks the metadata to "
        t"interpret them. Give {Message.join('; and ', questions)}."
    )


def narrow_units(units: Units, dtype: np.dtype, source: str, requested: str | None) -> Units:
    """Return those of the file's possible `units` that agree with `dtype` and the requested unit."""
    evidence = f"states that its unit is {' or '.join(units)}"
    if dtype.kind == "c":
        if "amplitude" not in units:
            raise PopaError(f"{source} {evidence}, but it holds complex values, which are amplitudes.")
        units, evidence = ("amplitude",), "holds complex values, which are amplitudes"
    if requested is None:
        return units
    if (unit := parse_unit(requested)) not in units:
        raise PopaError(t"{source} {evidence}; {Argument('unit', requested)} contradicts that. Omit it.")
    return (unit,)


def _resolve_axes(stored: StoredArray, source: str, requested: str | None) -> AxisNames | None:
    spellings = [parse_axes(text) for text in stored.axes]
    if requested is None:
        return spellings[0] if spellings else None
    names = parse_axes(requested)
    validate_axes(names, Argument("axes"))
    if spellings and names not in spellings:
        raise PopaError(t"{source} stores its axes as {stored.axes[0]}. Omit {Argument('axes', requested)}.")
    return spellings[0] if spellings else names


def _suggest_axes(shape: tuple[int, ...]) -> str:
    lengths = [length for length in shape if length != 1]
    sample_axes = ["slot", "drop"][: max(0, len(lengths) - 2)]
    is_matrix_first = bool(sample_axes) and lengths[0] == lengths[1] and lengths[-1] != lengths[-2]
    is_square = is_matrix_first or len(set(lengths[-2:])) == 1
    pairs = ("tx,rx", "rx,tx") if is_square else ("station,user", "user,station")
    orders = ([pair, *sample_axes] if is_matrix_first else [*sample_axes, pair] for pair in pairs)
    return " or ".join(map(",".join, orders))


def _describe_values(stored: StoredArray) -> str:
    """Describe the range of a bounded sample of the values."""
    lengths = list(stored.shape)
    while math.prod(lengths) > MAX_SAMPLE_SIZE:
        lengths[lengths.index(max(lengths))] //= 2
    values, noun = stored.read_region(create_region(lengths)), "values"
    if values.dtype.kind == "c":
        values, noun = abs(values), "complex values of magnitude"
    values = values[~np.isnan(values)]
    description = f"{noun} from {values.min():.3g} to {values.max():.3g}" if values.size else "only NaN"
    return description if tuple(lengths) == stored.shape else f"{description} in a sample"
