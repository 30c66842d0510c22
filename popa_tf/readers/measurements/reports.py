"""Measurement reports: the validation and aggregation of their entries into a `MeasurementDataset`."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from popa_tf.errors import Argument, PopaError
from popa_tf.readers.channels import validation
from popa_tf.readers.channels.gain_columns import infer_units
from popa_tf.readers.channels.gain_file import validate_station_count
from popa_tf.readers.channels.metadata import GainMetadata, narrow_units
from popa_tf.readers.channels.stations import StationData, resolve_stations
from popa_tf.readers.measurements.dataset import MeasurementDataset, MeasurementPoints
from popa_tf.readers.measurements.imputation import ImputedGains
from popa_tf.readers.measurements.report_layouts import USER_PATTERN, ReportEntries, read_entries
from popa_tf.readers.request import ReadRequest
from popa_tf.readers.summary import format_count
from popa_tf.readers.tabular.column_table import ColumnTable
from popa_tf.readers.tabular.labels import Labels
from popa_tf.readers.tabular.positions import find_column_pair, read_degrees
from popa_tf.readers.units import convert_to_linear

CARRIER_PATTERN = "(dl)?(e|nr|u)?arfcn|(carrier)?freq(uency)?(mhz|ghz|hz)?|carrier"
MIN_POWER = 1e-20
"""No receiver measures -200 dBm. A lower value, such as -999, marks a cell that was not detected."""


@dataclass(frozen=True)
class MeasuredPowers:
    """The entries that have a power. Reports and cells without one are removed, and the rest renumbered."""

    unit: str
    reports: np.ndarray
    cells: Labels
    powers: np.ndarray
    """Linear values: milliwatts if `unit` is dbm, and otherwise gains."""
    is_serving: np.ndarray | None
    first_rows: np.ndarray
    """[report]: the first table row of each report."""


def read_reports(path: Path, table: ColumnTable, request: ReadRequest) -> MeasurementDataset:
    """Convert a table in any report layout to a dataset with one point for each report."""
    _validate_single_carrier(table)
    notes: list[str] = []
    measured = _read_measured_powers(table, request, notes)
    names, report_count = tuple(measured.cells.names), len(measured.first_rows)
    metadata = GainMetadata(path, "reports", request.axes, measured.unit, request.variable)
    validate_station_count(metadata, len(names))
    received = _average_duplicates(measured, notes)
    if received.nnz == report_count and len(names) > 1:
        raise PopaError(f"{path} lists one cell in every report, so it has no interference. Add neighbours.")
    if received.nnz < report_count * len(names):
        mean = received.nnz / report_count
        notes.append(f"A report lists {mean:.1f} cells on average; the rest are taken as weak, not absent.")
    serving = _select_serving_cells(measured, notes)

    stations = resolve_stations(StationData(len(names), names), metadata, request)
    points = MeasurementPoints(
        count=report_count,
        gains=ImputedGains(received, stations.reference_mw),
        serving=serving,
        coordinates=_read_user_coordinates(table, measured.first_rows),
        user_labels=_read_user_labels(table, measured.first_rows),
        row_count=len(table),
        notes=tuple(notes),
    )
    return MeasurementDataset(metadata, stations, points)


def _validate_single_carrier(table: ColumnTable) -> None:
    column = table.find_column("carrier", CARRIER_PATTERN)
    if column is not None and len(carriers := table.parse_labels(column).names) > 1:
        raise PopaError(
            t"{table.source}: column {table.names[column]!r} has several carriers, such as {carriers[0]!r} "
            t"and {carriers[1]!r}, whose cells do not interfere. Keep the rows of one carrier, or give "
            t"{Argument('columns', 'carrier=none')}."
        )


def _read_measured_powers(table: ColumnTable, request: ReadRequest, notes: list[str]) -> MeasuredPowers:
    entries = read_entries(table, request.variable)
    unit = _resolve_unit(table, entries, request)
    with np.errstate(over="ignore"):
        powers = convert_to_linear(entries.values, unit, request.missing).astype(np.float32)
    powers[np.isnan(powers)] = 0
    if len(powers) and (invalid := _find_invalid_entry(table, entries, powers, unit, request.missing)):
        row, column = int(entries.rows[invalid.index]), int(entries.columns[invalid.index])
        raise table.create_field_error(row, column, invalid.reason)
    if not (is_measured := powers > MIN_POWER).any():
        raise PopaError(f"{table.source} has no measured power in its {format_count(len(table), 'row')}.")

    selection = slice(None) if is_measured.all() else is_measured  # A slice avoids copies.
    cell_codes, is_cell_measured = _compact_codes(entries.cells.codes[selection], len(entries.cells.names))
    names = list(compress(entries.cells.names, is_cell_measured))
    if name := next((name for name in names if "\ufffd" in name), None):
        raise PopaError(f"{table.source} is not UTF-8, so {name!r} could be several cells. Save it as UTF-8.")
    report_by_row, rows = entries.report_by_row, entries.rows[selection]
    reports, is_report_measured = _compact_codes(report_by_row[rows], report_by_row.max() + 1)
    first_rows = np.full(len(is_report_measured), len(table), np.int32)
    np.minimum.at(first_rows, report_by_row, np.arange(len(table), dtype=np.int32))
    if count := (~is_report_measured).sum():
        notes.append(f"Skipped {format_count(count, 'report')} with no measured power.")
    if count := (~is_cell_measured).sum():
        notes.append(f"Left out {format_count(count, 'cell')} that no report heard.")
    is_serving = None if entries.is_serving is None else entries.is_serving[selection]
    cells = Labels(names, cell_codes).sort_naturally()
    return MeasuredPowers(unit, reports, cells, powers[selection], is_serving, first_rows[is_report_measured])


def _compact_codes(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes renumbered without gaps, and the mask [count] of the old codes that occur."""
    is_used = np.zeros(count, bool)
    is_used[codes] = True
    return codes if is_used.all() else (np.cumsum(is_used, dtype=np.int32) - 1)[codes], is_used


def _resolve_unit(table: ColumnTable, entries: ReportEntries, request: ReadRequest) -> str:
    name = table.names[entries.columns[0]] if len(entries.columns) else "rsrp"
    source = f"Column {name!r} of {table.source}"
    units = narrow_units(infer_units(name), entries.values.dtype, source, request.unit)
    if "dbm" in units and "rsrp" in table.roles:
        return "dbm"
    if len(units) > 1:
        raise PopaError(t"{source} does not state its unit. Give {Argument('unit')}: {', '.join(units)}.")
    return units[0]


def _find_invalid_entry(
    table: ColumnTable, entries: ReportEntries, powers: np.ndarray, unit: str, missing: float | None
) -> validation.InvalidValue | None:
    if unit != "dbm":
        validation.validate_unit(entries.values, unit, missing, table.source)
        max_gain = validation.estimate_max_gain(entries.values[None], unit, missing)
        return validation.find_invalid_value(entries.values, powers, max_gain)
    if not (is_too_high := powers >= validation.MAX_PHYSICAL_GAIN).any():
        return None
    index = int(is_too_high.argmax())
    missing_argument = Argument("missing", table.columns[entries.columns[index]][entries.rows[index]])
    return validation.InvalidValue(
        (index,),
        t"RSRP must be below -10 dBm. If the value means no measurement, give {missing_argument}; if the "
        t"values are 3GPP report indices, subtract 141 in LTE or 157 in NR",
    )


def _average_duplicates(measured: MeasuredPowers, notes: list[str]) -> csr_array:
    """Return the powers [report, cell]. Duplicates are averaged as linear powers, which removes fading."""
    shape = (len(measured.first_rows), len(measured.cells.names))
    indices = (measured.reports, measured.cells.codes)
    received = csr_array((measured.powers, indices), shape)
    if count := len(measured.powers) - received.nnz:
        received.data /= csr_array((np.ones_like(measured.powers), indices), shape).data
        rows = format_count(count, "row")
        notes.append(f"Merged {rows} into another of the same user and cell, by mean power.")
    return received


def _select_serving_cells(measured: MeasuredPowers, notes: list[str]) -> np.ndarray | None:
    """Return [report]: the strongest of the cells marked as serving, or of all cells if none is marked."""
    if (is_serving := measured.is_serving) is None:
        return None
    reports, powers = measured.reports, measured.powers
    is_unmarked = np.bincount(reports[is_serving], minlength=len(measured.first_rows)) == 0
    is_candidate = is_serving | is_unmarked[reports]
    max_powers = np.zeros(len(is_unmarked), np.float32)
    np.maximum.at(max_powers, reports[is_candidate], powers[is_candidate])
    is_strongest = is_candidate & (powers == max_powers[reports])
    serving = np.full(len(is_unmarked), len(measured.cells.names), np.int32)
    np.minimum.at(serving, reports[is_strongest], measured.cells.codes[is_strongest])
    if count := is_unmarked.sum():
        subject = format_count(count, "report")
        notes.append(f"The strongest cell serves in {subject} with no serving cell's power.")
    return serving


def _read_user_labels(table: ColumnTable, rows: np.ndarray) -> Labels | None:
    if (column := table.find_column("user", USER_PATTERN)) is None:
        return None
    users = table.parse_labels(column)
    return Labels(users.names, users.codes[rows]) if users.codes.min() >= 0 else None


def _read_user_coordinates(table: ColumnTable, rows: np.ndarray) -> np.ndarray | None:
    """Return [report, 2], if at least half are known. A gap, as in a tunnel, takes the previous position."""
    if pair := find_column_pair(table, "user_lat", "user_lon"):
        coordinates = read_degrees(table, pair).coordinates[rows]
    elif pair := find_column_pair(table, "user_x", "user_y"):
        coordinates = table.parse_numbers(*pair).real.T[rows]
    else:
        return None
    if (is_known := np.isfinite(coordinates).all(axis=1)).mean() < 0.5:
        return None
    return coordinates[np.maximum.accumulate(np.where(is_known, np.arange(len(rows)), is_known.argmax()))]
