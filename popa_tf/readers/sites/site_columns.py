"""The columns of a site list: positions, names, antennas and powers."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from popa_tf.errors import Argument, PopaError
from popa_tf.readers.request import ReadRequest
from popa_tf.readers.tabular.column_table import ColumnTable
from popa_tf.readers.tabular.csv_files import CsvFile
from popa_tf.readers.tabular.header import POWER_ROLES, SITE_ROLES, normalise_name, parse_column_roles
from popa_tf.readers.tabular.positions import METRES_PER_UNIT, Positions, has_position_columns, read_positions
from popa_tf.readers.tabular.table_files import read_table

CELL_ID_PATTERN = "(cell|sector)(id)?|eci|nci|cid"
NAME_PATTERNS = (
    "(cell|sector)name",
    CELL_ID_PATTERN,
    "name",
    "(site|station|bs|tx)name",
    "(site|station|bs|tx)(id|no)?",
    "id|label",
    "pci",
)
"""In order of precedence."""

ANTENNA = "(antenna|ant|sector|cell|tx)?"
DEGREES = "(in)?(deg|degrees)?"
AZIMUTH_PATTERNS = (
    f"{ANTENNA}(azimuth|azimut|azi|az|bearing){DEGREES}",
    f"{ANTENNA}(direction|dir|orientation){DEGREES}",
)
HEIGHT = "(height|heightagl|agl)(in)?(m|metres|meters|ft|feet)?"
HEIGHT_PATTERNS = (f"(antenna|ant){HEIGHT}", f"(site|mast|tower|bs|tx)?{HEIGHT}")
TILT = f"(down)?tilt{DEGREES}"
TILT_COMPONENT_PATTERNS = (f"(m|mech|mechanical){TILT}", f"(e|elec|electrical){TILT}")
REFERENCE_PATTERN = "(rs|ssb|reference|referencesignal)(power|pwr)?(in)?dbm"

POWER = "(max|maximum)?(tx|transmit)?(power|pwr|pmax|ptx)(max)?"
UNIT_POWER_DBM = {"dbm": 0, "dbw": 30, "mw": 0, "kw": 60, "watts": 30, "watt": 30, "w": 30}
"""The level of each unit's reference power. A unit precedes any other that is its suffix."""
POWER_UNIT = f"({'|'.join(UNIT_POWER_DBM)})"


def read_site_table(path: Path, request: ReadRequest) -> tuple[ColumnTable, Positions]:
    """Read the table of a site list, and the position in each of its rows."""
    table = read_table(path, has_position_columns, parse_column_roles(request.columns, SITE_ROLES))
    if table is not None and (positions := read_positions(table, request.crs or table.crs)):
        return table, positions
    header = CsvFile(path).describe_header() if table is None else f"it has {table.format_names()}"
    raise PopaError(
        t"{path} needs a header with columns lat and lon (degrees), or x_m and y_m (metres); {header}. "
        t"Or assign the columns by name or by position from 1, as in {Argument('columns', 'lat=8,lon=7')}."
    )


def read_names(table: ColumnTable) -> tuple[str, ...] | None:
    """Return each row's name. Of columns with equal precedence, use the one with the most distinct names."""
    if "name" in table.roles:
        columns = [] if (column := table.find_column("name")) is None else [column]
    else:
        columns = next(filter(None, map(table.match_columns, NAME_PATTERNS)), [])
    cell_ids = table.match_columns(CELL_ID_PATTERN)
    candidates = [(table.parse_cell_labels if i in cell_ids else table.parse_labels)(i) for i in columns]
    labels = max(candidates, key=lambda candidate: len(candidate.names), default=None)
    if labels is None or not labels.names:
        return None
    return tuple(labels.names[code] if code >= 0 else "" for code in labels.codes)


def read_station_fields(table: ColumnTable, has_position: np.ndarray) -> dict[str, np.ndarray | None]:
    """Return the optional arrays of `SiteList`, for every row. Only rows with a position need a power."""
    reference = table.find_column("reference", REFERENCE_PATTERN)
    return {
        "azimuth_deg": _read_optional(table, "azimuth", _read_azimuth_deg),
        "height_m": _read_optional(table, "height", _read_height_m),
        "tilt_deg": _read_optional(table, "tilt", _read_tilt_deg),
        "p_max_dbm": _read_p_max_dbm(table, has_position, reference),
        "reference_dbm": None if reference is None else _read_dbm(table, reference, "dbm", has_position),
    }


def _read_optional(
    table: ColumnTable, role: str, read_column: Callable[[ColumnTable], np.ndarray | None]
) -> np.ndarray | None:
    try:
        return read_column(table)
    except PopaError as error:
        raise PopaError(t"{error} To ignore it, give {Argument('columns', f'{role}=none')}.") from None


def _read_azimuth_deg(table: ColumnTable) -> np.ndarray | None:
    if (column := table.find_column("azimuth", *AZIMUTH_PATTERNS)) is None:
        return None
    values = table.parse_range(column, -180, 360, "degrees clockwise from north", suffix="°|deg|^omni.*|^nd")
    return None if np.isnan(values).all() else values % 360


def _read_height_m(table: ColumnTable) -> np.ndarray | None:
    if (column := table.find_column("height", *HEIGHT_PATTERNS)) is None:
        return None
    is_in_feet = normalise_name(table.names[column]).endswith(("ft", "feet"))
    suffix, scale = ("ft", METRES_PER_UNIT["feet"]) if is_in_feet else ("m", 1)
    values = table.parse_numbers(column, suffix=suffix)[0] * scale
    values = table.validate_range(column, values, 0, 1000, "0 to 1,000 m above the ground")
    return np.where(values == 0, np.nan, values)  # Site registers write 0 for an unknown height.


def _read_tilt_deg(table: ColumnTable) -> np.ndarray | None:
    """Return the total tilt, or else the sum of the mechanical and the electrical tilt."""
    columns = [table.find_column("tilt", f"(total|{ANTENNA}){TILT}")]
    if columns == [None]:
        columns = [table.find_column("tilt", pattern) for pattern in TILT_COMPONENT_PATTERNS]
    tilts = [table.parse_range(i, -90, 90, "degrees of downtilt", "°|deg") for i in columns if i is not None]
    return np.where(np.isnan(tilts).all(axis=0), np.nan, np.nansum(tilts, axis=0)) if tilts else None


def _read_p_max_dbm(table: ColumnTable, has_position: np.ndarray, reference: int | None) -> np.ndarray | None:
    roles = [role for role in POWER_ROLES if role in table.roles]
    if len(roles) > 1:
        raise PopaError(t"{Argument('columns')} assigns the power twice, as {' and '.join(roles)}; keep one.")
    role = roles[0] if roles else "power"
    if (column := table.find_column(role, f"({POWER}|p)(in)?{POWER_UNIT}")) is not None:
        name = normalise_name(table.names[column]) if role == "power" else role
        if unit := next(filter(name.endswith, UNIT_POWER_DBM), None):
            return _read_dbm(table, column, unit, has_position)
    else:
        candidates = table.match_columns(f"{POWER}(db)?|eirp|.*(power|pwr|pmax|eirp).*{POWER_UNIT}")
        column = next((candidate for candidate in candidates if candidate != reference), None)
        if column is None or roles:
            return None
    raise PopaError(
        t"{table.source}: column {table.names[column]!r} is ambiguous. If it is each station's maximum "
        t"transmit power, give its unit, as in {Argument('columns', f'power_dbm={column + 1}')} or "
        t"power_w={column + 1}; power=none ignores it."
    )


def _read_dbm(table: ColumnTable, column: int, unit: str, has_position: np.ndarray) -> np.ndarray:
    is_linear = not unit.startswith("db")
    values = table.parse_numbers(column, suffix=unit, may_group_thousands=is_linear)[0]
    values = np.where(has_position, values, np.nan)
    table.validate_rows(column, ~np.isnan(values) | ~has_position, "a power")
    if not is_linear:
        return table.validate_range(column, values + UNIT_POWER_DBM[unit], -100, 100, "-100 to 100 dBm")
    milliwatts = values * 10 ** (UNIT_POWER_DBM[unit] / 10)
    return 10 * np.log10(table.validate_range(column, milliwatts, 1e-10, 1e10, "1e-13 to 1e7 W"))
