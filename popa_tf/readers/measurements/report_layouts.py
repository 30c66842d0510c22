"""The table layouts of measurement reports. Each is converted to the same `ReportEntries`.

Long: a row for each report and cell.
Wide: a row for each report, and a power column for each cell.
Paired: a row for each report, with a cell column and a power column for the server and for each neighbour.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from popa_tf.errors import Argument, PopaError
from popa_tf.readers.channels import gain_columns
from popa_tf.readers.channels.gain_columns import RECEIVED_POWER_PATTERN, SERVING_PATTERN, VALUE_PATTERN
from popa_tf.readers.request import ReadRequest
from popa_tf.readers.tabular.column_table import ColumnTable
from popa_tf.readers.tabular.header import IGNORED, Header, normalise_name
from popa_tf.readers.tabular.labels import Labels
from popa_tf.readers.tabular.positions import POSITION_PATTERNS, find_column_pair

USER_PATTERN = "(ue|user|imsi|imei|device|terminal)(id|name|idx|index)?"
REPORT_ID_PATTERNS = (USER_PATTERN, "(report|sample|point|measurement)(id|no|idx|index)?")
TIME_PATTERNS = ("timestamp|datetime", "time(s|ms|utc)?")
CELL_PATTERNS = (
    "(cell|sector)name",
    "(cell|sector)(id|idx|index)?|eci|nci|cid",
    "(station|bs|tx)(id|name|idx|index)?",
    "pci",
)
RSRP_PATTERN, NUMBERED_RSRP_PATTERN = ".*rsrp.*", r".*\d.*rsrp.*|.*rsrp.*\d.*"
RANK_PATTERN = (
    r"(s|serving|serv|server|best|mean|avg|max|min|(n|nb|nbr|ncell|neigh|neighbou?r)(cell)?\d*|top\d+)(cell)?"
)
"""A name that gives a cell's rank in its report, not its identity."""


@dataclass(frozen=True)
class ReportEntries:
    """One entry for each cell that a report lists. Arrays are [entry], except `report_by_row`."""

    rows: np.ndarray
    columns: np.ndarray
    """With `rows`, the table field that holds the value."""
    cells: Labels
    values: np.ndarray
    """float32, in the file's unit."""
    report_by_row: np.ndarray
    """[row]: the report index, in order of first appearance."""
    is_serving: np.ndarray | None = None


def is_report_header(header: Header, request: ReadRequest) -> bool:
    """Return whether `header` has the columns of any report layout, and all that the user assigned."""
    if not all(header.has_role(role) for role, column in header.roles.items() if column != IGNORED):
        return False
    has_values = header.has_role("rsrp", VALUE_PATTERN) or request.variable in header.names
    is_long = has_values and header.has_role("cell", *CELL_PATTERNS)
    # Bare cell names could equally label a gain matrix, so the wide layout needs other evidence.
    is_wide_dbm = request.unit == "dbm" and request.axes is None
    is_wide = is_wide_dbm and header.has_role("user", *REPORT_ID_PATTERNS, *TIME_PATTERNS)
    has_several_powers = len(header.match_columns(RSRP_PATTERN)) > 1
    return is_long or is_wide or has_several_powers or header.has_role("serving", SERVING_PATTERN)


def read_entries(table: ColumnTable, variable: str | None) -> ReportEntries:
    """Detect the layout of `table`, and read its entries. `variable` selects a long table's value column."""
    if len(pairs := _find_cell_power_pairs(table)) > 1 and "rsrp" not in table.roles:
        return _read_paired(table, pairs)
    header = table if variable is None else Header(table.source, table.names, {"rsrp": variable})
    value_column = header.find_column("rsrp", RECEIVED_POWER_PATTERN, VALUE_PATTERN)
    if value_column is not None and (cell_column := table.find_column("cell", *CELL_PATTERNS)) is not None:
        return _read_long(table, cell_column, value_column)
    return _read_wide(table)


def _read_long(table: ColumnTable, cell_column: int, value_column: int) -> ReportEntries:
    if (report_by_row := _group_rows(table)) is None:
        raise PopaError(
            t"{table.source} has no column that groups its rows into reports; it has {table.format_names()}. "
            t"Name one user or time, or give {Argument('columns', 'user=HEADER')}."
        )
    cells, values = table.parse_cell_labels(cell_column), _parse_values(table, value_column)
    table.validate_rows(cell_column, (cells.codes >= 0) | np.isnan(values), "a cell name")
    is_serving = None
    if (column := table.find_column("serving", SERVING_PATTERN)) is not None:
        is_serving = gain_columns.find_serving_rows(table, column, cells, report_by_row)
    rows, columns = np.arange(len(table), dtype=np.int32), np.broadcast_to(value_column, len(table))
    return ReportEntries(rows, columns, cells, values, report_by_row, is_serving)


def _read_paired(table: ColumnTable, pairs: list[tuple[int, int]]) -> ReportEntries:
    value_columns = {column for _, column in pairs}
    numbered_columns = table.match_columns(NUMBERED_RSRP_PATTERN)
    if unpaired := [column for column in numbered_columns if column not in value_columns]:
        raise PopaError(
            f"{table.source}: no column identifies the cell of {table.format_names(unpaired)}. Each power "
            "needs a cell column with a matching name, such as n1_pci for n1_rsrp."
        )
    entries = _unpivot_columns(table, pairs)
    serving_columns = value_columns - set(table.match_columns(r".*(\d|neigh|nbr).*"))
    if len(serving_columns) == 1 and table.roles.get("serving") != IGNORED:
        entries = replace(entries, is_serving=entries.columns == serving_columns.pop())
    # Without numbered neighbours, a report has a row for each neighbour, and repeats its serving cell.
    report_by_row = None if numbered_columns else _group_rows(table)
    return entries if report_by_row is None else replace(entries, report_by_row=report_by_row)


def _read_wide(table: ColumnTable) -> ReportEntries:
    serving_column = table.find_column("serving", SERVING_PATTERN)
    if len(columns := table.match_columns(RSRP_PATTERN)) < 2:
        patterns = (
            *REPORT_ID_PATTERNS,
            *TIME_PATTERNS,
            *POSITION_PATTERNS.values(),
            "id|index|date|unnamed0|",
        )
        excluded = {serving_column, *map(table.find_column, table.roles), *table.match_columns(*patterns)}
        columns = [column for column in range(len(table.names)) if column not in excluded]
    names = [_extract_cell_name(table.names[column]) for column in columns]
    has_non_cell = Header(table.source, names, {}).match_columns(RANK_PATTERN, *CELL_PATTERNS, "")
    if has_non_cell or not names or len(set(names)) < len(names):
        raise PopaError(
            t"{table.source}: columns {table.format_names(columns)} do not each name a cell. Reports need a "
            t"column for each cell (rsrp_A, rsrp_B), or a cell beside each power (pci, rsrp, n1_pci, "
            t"n1_rsrp), or a row for each user and cell, as in {Argument('columns', 'user=1,cell=2,rsrp=3')}."
        )
    entries = _unpivot_columns(table, zip(names, columns, strict=True))
    if serving_column is None:
        return entries
    labels = table.parse_labels(serving_column)
    cell_indices = gain_columns.match_cell_names(labels.names, names)
    is_known = labels.map_to_rows(cell_indices >= 0, blank=True)
    table.validate_rows(serving_column, is_known, f"one of the cells, such as {names[0]!r}")
    serving_by_row = labels.map_to_rows(cell_indices, blank=-1)
    return replace(entries, is_serving=serving_by_row[entries.rows] == entries.cells.codes)


def _unpivot_columns(table: ColumnTable, pairs: Iterable[tuple[int | str, int]]) -> ReportEntries:
    """Stack the non-blank values of each (cell column or cell name, value column). Each row is a report."""
    code_by_name: dict[str, int] = {}
    blocks = []
    for cell, column in pairs:
        values = _parse_values(table, column)
        if isinstance(cell, str):
            cells = Labels([cell], np.broadcast_to(0, len(table)))
        else:
            cells = table.parse_labels(cell)
            table.validate_rows(cell, (cells.codes >= 0) | np.isnan(values), "a cell name")
        codes = np.array([code_by_name.setdefault(name, len(code_by_name)) for name in cells.names], np.int32)
        rows = np.flatnonzero(~np.isnan(values)).astype(np.int32)
        blocks.append((rows, np.full(len(rows), column, np.int16), codes[cells.codes[rows]], values[rows]))
    rows, columns, codes, values = map(np.concatenate, zip(*blocks, strict=True))
    report_by_row = np.arange(len(table), dtype=np.int32)
    return ReportEntries(rows, columns, Labels(list(code_by_name), codes), values, report_by_row)


def _group_rows(table: ColumnTable) -> np.ndarray | None:
    """Return each row's report index. A report is the rows of one user and time, or else of one position."""
    keys = (table.find_column("user", *REPORT_ID_PATTERNS), table.find_column("time", *TIME_PATTERNS))
    columns = [column for column in keys if column is not None] or (
        find_column_pair(table, "user_lat", "user_lon") or find_column_pair(table, "user_x", "user_y")
    )
    if not columns:
        return None
    codes = [table.parse_labels(column).codes for column in columns]
    for column, column_codes in zip(columns, codes, strict=True):
        table.validate_rows(column, column_codes >= 0, "a value in every row")
    if len(codes) == 1:
        return codes[0]
    pair_codes = codes[0].astype(np.int64) * len(table) + codes[1]
    _, first_rows, report_by_row = np.unique(pair_codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows)).astype(np.int32)[report_by_row]


def _parse_values(table: ColumnTable, column: int) -> np.ndarray:
    values = table.parse_numbers(column, suffix="dbm")[0]
    if values.dtype.kind == "c":
        table.validate_rows(column, values.imag == 0, "a real number")
    with np.errstate(over="ignore"):
        return values.real.astype(np.float32)


def _find_cell_power_pairs(header: Header) -> list[tuple[int, int]]:
    """Return (cell column, power column) for each pair of matching names, such as n1_pci and n1_rsrp."""
    pairs = []
    for value_column in header.match_columns(RSRP_PATTERN):
        prefix, _, suffix = normalise_name(header.names[value_column]).replace("dbm", "").partition("rsrp")
        for pattern in CELL_PATTERNS:
            if cell_columns := header.match_columns(f"{prefix}({pattern}|id){suffix}"):
                pairs.append((cell_columns[0], value_column))
                break
    return pairs


def _extract_cell_name(column_name: str) -> str:
    """Return M101 for a column named `RSRP M101 (dBm)` or `M101_rsrp`."""
    name = re.sub(r"(?i)[(\[]?dbm[)\]]?\s*$", "", column_name)
    return re.sub(r"(?i)(\b(ss|ssb|nr|lte|csi)[-_ ]?)?rsrp([-_ ]?dbm)?", "", name).strip(" _-:.()[]")
