"""One gain matrix in a CSV file, with optional titles, row labels and column labels."""

import re
from itertools import chain

import pyarrow as pa

from popa_tf.errors import PopaError
from popa_tf.readers.arrays.stored_array import StoredArray
from popa_tf.readers.summary import format_count
from popa_tf.readers.tabular.csv_files import CsvFile, has_two_numbers
from popa_tf.readers.tabular.header import normalise_name
from popa_tf.readers.tabular.number_parsing import BLANK_FIELDS, NumberParser, is_total_label, parse_number

TX_PATTERN, RX_PATTERN = r"(tx|transmitter)\d*", r"(rx|receiver)\d*"
CORNER_PATTERN = (
    "(tx|rx|station|bs|cell|user|ue|point|draw|slot|drop|sample|time|timestamp)?(id|index|name)?|unnamed0"
)
"""The header of a column of row labels."""


def read_gain_matrix(file: CsvFile) -> StoredArray:
    """Read the matrix [row, column]. Labels such as tx1 and rx1 state its axes."""
    lines, rows = [], []
    for line, fields in file.iter_rows():
        lines.append(line)
        rows.append([field.strip() for field in fields])
    top = _find_first_data_row(rows)
    header = rows[top - 1][: _count_fields(rows[top - 1])] if top else []
    lines, rows = lines[top:], rows[top:]
    left = min(next(column for column, field in enumerate(row) if field) for row in rows)
    # A blank last column belongs to the matrix if it has a label.
    width = max(*map(_count_fields, rows), len(header) if len(header) == len(rows[0]) else 0)
    for row, line in zip(rows, lines, strict=True):
        if len(row) < width:
            raise PopaError(
                f"{file.path}: line {line} has {format_count(len(row), 'field')}, but others have {width}. "
                "The file is truncated, or a row of the matrix is incomplete."
            )
    rows = [row[left:width] for row in rows]

    row_labels = []
    has_column_labels, has_row_labels = _detect_labels(rows, f"{file.path}: line {lines[0]}")
    if has_column_labels:
        header, rows, lines = rows[0], rows[1:], lines[1:]
    elif len(header) == width > 2 and re.fullmatch(CORNER_PATTERN, normalise_name(header[left])):
        has_row_labels = True
    if has_row_labels:
        row_labels, rows, left = [row[0] for row in rows], [row[1:] for row in rows], left + 1
    column_count = len(rows[0]) if rows else 0

    def locate_field(index: int) -> str:
        return f"line {lines[index // column_count]}, column {left + index % column_count + 1}"

    parser = NumberParser(str(file.path), file.delimiter, locate_field)
    values = parser.parse_fields(pa.array(list(chain(*rows)), pa.string()))
    column_labels = header[-column_count:] if len(header) >= column_count else []
    _validate_labels(file, row_labels, column_labels)
    return StoredArray.from_numpy(
        values.reshape(len(rows), column_count),
        axes=_infer_axes(row_labels, column_labels),
        locate_element=lambda index: locate_field(index[0] * column_count + index[1]),
        labels={
            axis: tuple(labels)
            for axis, labels in enumerate((row_labels, column_labels))
            if all(labels) and len(set(labels)) == len(labels) and not _is_index_sequence(labels)
        },
    )


def _find_first_data_row(rows: list[list[str]]) -> int:
    """Skip title rows. A title may hold one number, unless no row holds two."""
    with_two_numbers = (index for index, row in enumerate(rows) if has_two_numbers(row))
    with_one_number = (index for index, row in enumerate(rows) if not _is_text(row))
    # If nothing parses, an error should quote a malformed number, such as (76.9), and not the header.
    with_decimals = (index for index, row in enumerate(rows) if re.search(r"\d[.,]\d", " ".join(row)))
    top = next(chain(with_two_numbers, with_one_number, with_decimals), 0)
    while top and len(rows[top - 1]) >= _count_fields(rows[top]) and _is_sparse_data_row(rows[top - 1]):
        top -= 1
    return top


def _is_sparse_data_row(row: list[str]) -> bool:
    """Distinguish a matrix row of mostly missing values from a title that a spreadsheet has padded."""
    is_value = [parse_number(field) is not None or field.lower() in BLANK_FIELDS for field in row]
    return all(is_value[1:]) and (is_value[0] or any(row[1:]))


def _count_fields(row: list[str]) -> int:
    """Return the length of `row` without its trailing blank fields."""
    return next((column + 1 for column in reversed(range(len(row))) if row[column]), 0)


def _is_index_sequence(fields: list[str]) -> bool:
    return any(fields == [str(first + index) for index in range(len(fields))] for first in (0, 1))


def _is_text(fields: list[str]) -> bool:
    return all(parse_number(field) is None for field in fields)


def _is_distinct_text(fields: list[str]) -> bool:
    """Repeated text, such as a column of NA, is missing data and not labels."""
    return len(set(fields)) == len(fields) and _is_text(fields)


def _detect_labels(rows: list[list[str]], location: str) -> tuple[bool, bool]:
    """Return whether the first row holds column labels, and whether the first column holds row labels."""
    first_row, first_column = rows[0], [row[0] for row in rows]
    corner, top_fields, left_fields = first_row[0], first_row[1:], first_column[1:]
    is_square = len(first_column) == len(first_row)
    if not top_fields:
        return False, False
    if parse_number(corner) is None:
        has_ids = all(field.isdigit() for field in top_fields)
        has_square_corner = is_square and corner.lower() not in BLANK_FIELDS[1:]
        has_named_corner = re.fullmatch(CORNER_PATTERN, normalise_name(corner)) is not None
        has_same_ids = has_square_corner and has_ids and sorted(top_fields) == sorted(left_fields)
        has_header = (has_named_corner and has_ids) or (has_square_corner and _is_index_sequence(top_fields))
        has_left_labels = _is_index_sequence(left_fields) or _is_distinct_text(left_fields)
        has_both = has_same_ids or (has_header and has_left_labels)
        return has_both, has_both or _is_distinct_text(first_column)
    if not is_square:
        # Without a corner, 1, 2, ... are recognisable as labels only if the gains are not integers too.
        if not left_fields or all(field.isdigit() for field in chain(*rows)):
            return False, False
        has_header = _is_index_sequence(first_row)
        return has_header, not has_header and _is_index_sequence(first_column)
    has_indices = len(top_fields) > 1 and _is_index_sequence(top_fields) and _is_index_sequence(left_fields)
    if has_indices and parse_number(corner) == 0:
        raise PopaError(
            f"{location} and the first column are consecutive integers, so they could be labels or gains. "
            "If they are labels, leave the corner field empty."
        )
    return False, False


def _validate_labels(file: CsvFile, row_labels: list[str], column_labels: list[str]) -> None:
    """Reject totals, and links whose rows are in a different order from their columns."""
    if total := next(filter(is_total_label, row_labels + column_labels), None):
        raise PopaError(f"{file.path}: the row or column {total!r} holds no gains; remove it.")
    row_ids, column_ids = (
        [re.sub(r"^\D+(?=\d+$)", "", normalise_name(label)) for label in labels]
        for labels in (row_labels, column_labels)
    )
    if row_ids != column_ids and sorted(row_ids) == sorted(column_ids):
        index = next(index for index, row_id in enumerate(row_ids) if row_id != column_ids[index])
        raise PopaError(
            f"{file.path}: row {index + 1} of the matrix is {row_labels[index]!r}, but column {index + 1} is "
            f"{column_labels[index]!r}. Put both in the same order, so that direct gains lie on the diagonal."
        )


def _infer_axes(row_labels: list[str], column_labels: list[str]) -> tuple[str, ...]:
    """Return the axes that labels such as tx1 and rx1 state, unless the rows and columns disagree."""
    orders = set()
    for labels, order_by_axis in ((row_labels, ("tx,rx", "rx,tx")), (column_labels, ("rx,tx", "tx,rx"))):
        for pattern, order in zip((TX_PATTERN, RX_PATTERN), order_by_axis, strict=True):
            if labels and all(re.fullmatch(pattern, normalise_name(label)) for label in labels):
                orders.add(order)
    return tuple(orders) if len(orders) == 1 else ()
