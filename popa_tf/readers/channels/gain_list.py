"""A gain list: a table with one row for each gain, and one index column for each axis."""

import math

import numpy as np

from popa_tf.errors import Argument, PopaError
from popa_tf.readers.arrays.axes import validate_axes
from popa_tf.readers.arrays.stored_array import StoredArray
from popa_tf.readers.channels import gain_columns
from popa_tf.readers.tabular.column_table import ColumnTable
from popa_tf.readers.tabular.header import Header, normalise_name

AXIS_PATTERNS = {
    "slot": "(time)?slot",
    **{name: name for name in ("draw", "drop", "band", "station", "user")},
    "tx": "(tx|transmitter)",
    "rx": "(rx|receiver)",
}
INDEX_SUFFIX = "(id|idx|index)?"
REAL_PATTERN, IMAGINARY_PATTERN = "(h|gain)?re(al)?", "(h|gain)?im(ag|aginary)?"

type AxisColumns = dict[str, int]
"""The index column of each axis, in canonical order."""


def is_gain_list_header(header: Header, requested_axes: set[str]) -> bool:
    """Return whether `header` names axes. Without `axes`, received powers by station and user are reports."""
    if header.roles or "point" in requested_axes:
        return False
    axes = {axis for axis, pattern in AXIS_PATTERNS.items() if header.match_columns(pattern + INDEX_SUFFIX)}
    has_powers = header.match_columns(gain_columns.RECEIVED_POWER_PATTERN)
    is_report = has_powers and not axes & {"slot", "draw", "drop"} and not requested_axes
    return axes >= {"tx", "rx"} or (axes >= {"station", "user"} and not is_report)


def read_gain_list(table: ColumnTable, variable: str | None) -> StoredArray:
    """Pivot the table into an array. `variable` selects the column of gains."""
    axes = {
        axis: column
        for axis, pattern in AXIS_PATTERNS.items()
        if (column := table.find_column(axis, pattern + INDEX_SUFFIX)) is not None
    }
    if {"tx", "rx"} <= axes.keys():
        axes = {axis: column for axis, column in axes.items() if axis not in ("station", "user")}
    if "band" in axes and len(table.parse_labels(axes["band"]).names) == 1:
        del axes["band"]
    validate_axes(tuple(axes), f"The index columns of {table.source}")
    name, values = _read_values(table, axes, variable)
    rows, labels = _pivot_rows(table, axes)
    return StoredArray.from_numpy(
        values[rows],
        name=name or None,
        axes=(",".join(axes), ",".join(sorted(axes, key=axes.__getitem__))),
        units=gain_columns.infer_units(name),
        locate_element=lambda index: f"{name or 'the value'} on {table.locate_row(int(rows[index]))}",
        labels=labels,
        auxiliary=_read_serving(table, axes, rows) if "station" in axes else {},
    )


def _read_values(table: ColumnTable, axes: AxisColumns, variable: str | None) -> tuple[str, np.ndarray]:
    """Return the name and the values of the column of gains. A real and an imaginary column have no name."""
    excluded = {*axes.values(), *table.match_columns(gain_columns.SERVING_PATTERN)}
    candidates = [column for column, name in enumerate(table.names) if name and column not in excluded]
    columns = table.match_columns(gain_columns.VALUE_PATTERN)
    real = table.find_column("real part", REAL_PATTERN)
    imaginary = table.find_column("imaginary part", IMAGINARY_PATTERN)
    if variable is not None:
        columns = [column for column in table.match_columns(normalise_name(variable)) if column in candidates]
    elif not columns and real is not None and imaginary is not None:
        real_part, imaginary_part = table.parse_numbers(real, imaginary)
        return "", real_part + 1j * imaginary_part
    elif not columns:
        columns = candidates
    if len(columns) != 1:
        raise PopaError(
            t"{table.source} needs one column of gains{f' named {variable!r}' if variable else ''}; its "
            t"non-index columns are {table.format_names(candidates)}. Name one gain, gain_db or loss_db, or "
            t"select one with {Argument('variable', 'NAME')}."
        )
    return table.names[columns[0]], table.parse_numbers(columns[0])[0]


def _pivot_rows(table: ColumnTable, axes: AxisColumns) -> tuple[np.ndarray, dict[int, tuple[str, ...]]]:
    """Return the table row of each array element, and the labels by axis. A huge index allocates nothing."""
    labels, indices = {}, np.empty((len(axes), len(table)), np.int64)
    for axis, (name, column) in enumerate(axes.items()):
        if name in ("station", "user"):
            axis_labels = table.parse_labels(column).sort_naturally()
            table.validate_rows(column, axis_labels.codes >= 0, "a name or a number")
            labels[axis], indices[axis] = tuple(axis_labels.names), axis_labels.codes
        else:
            expected = "a non-negative integer"
            values = table.parse_range(column, 0, 2**53, expected)
            table.validate_rows(column, values == np.floor(values), expected)
            indices[axis] = values
    first, last = indices.min(axis=1), indices.max(axis=1)
    first[-2:] = min(*first[-2:], 1)  # Link i is tx i with rx i, so both start at the same 0 or 1.
    shape = tuple(map(int, last - first + 1))
    order = np.lexsort(indices[::-1])
    indices = indices[:, order]

    def format_index(index: np.ndarray) -> str:
        items = enumerate(zip(axes, index, strict=True))
        return ", ".join(f"{name} {labels[axis][i] if axis in labels else i}" for axis, (name, i) in items)

    if (is_duplicate := (indices[:, 1:] == indices[:, :-1]).all(axis=0)).any():
        position = int(is_duplicate.argmax())
        locations = " and ".join(table.locate_row(int(row)) for row in order[position : position + 2])
        raise PopaError(
            f"{table.source}: {format_index(indices[:, position])} is repeated, on {locations}. Give each "
            "gain once; a column of sample indices must be named slot, draw or drop."
        )
    if len(order) != math.prod(shape):
        # np.unravel_index would overflow on a huge shape.
        expected_indices = np.empty((len(shape), len(order) + 1), np.int64)
        quotient = np.arange(len(order) + 1)
        for axis in reversed(range(len(shape))):
            quotient, expected_indices[axis] = np.divmod(quotient, shape[axis])
        expected_indices += first[:, None]
        position = int(np.append((expected_indices[:, :-1] != indices).any(axis=0), True).argmax())
        report_hint = t"If these are measurement reports, give {Argument('axes', 'station,point')}"
        raise PopaError(
            t"{table.source}: the row for {format_index(expected_indices[:, position])} is missing; found "
            t"{len(order)} of {math.prod(shape)} rows. Every pair needs a gain, even if it is 0. "
            t"{report_hint if labels else 'tx and rx both start at 0 or at 1'}."
        )
    return order.reshape(shape), labels


def _read_serving(table: ColumnTable, axes: AxisColumns, rows: np.ndarray) -> dict[str, StoredArray]:
    """Convert the serving column, if there is one, to the auxiliary variable `serving`."""
    if (column := table.find_column("serving", gain_columns.SERVING_PATTERN)) is None:
        return {}
    rows = rows.swapaxes(-2, -1)  # [..., user, station]
    groups = np.empty(len(table), np.int64)
    groups[rows] = np.arange(rows[..., 0].size).reshape(*rows.shape[:-1], 1)
    rows = rows.take(0, axis=-3) if "band" in axes else rows
    stations = table.parse_labels(axes["station"])
    is_serving = gain_columns.find_serving_rows(table, column, stations, groups)[rows]
    is_valid = np.ones(len(table), bool)
    is_valid[rows[..., 0]] = is_serving.sum(axis=-1) == 1
    table.validate_rows(column, is_valid, "exactly one serving station for each user")
    names = ",".join(axis for axis in axes if axis not in ("band", "station"))
    return {"serving": StoredArray.from_numpy(is_serving.argmax(axis=-1), name="serving", axes=(names,))}
