"""Positions in a table: degrees in any notation, or x and y in a known coordinate system."""

import re
from dataclasses import dataclass

import numpy as np

from popa_tf.errors import Argument, PopaError
from popa_tf.readers.tabular.column_table import ColumnTable
from popa_tf.readers.tabular.gis_files import convert_to_degrees
from popa_tf.readers.tabular.header import Header, normalise_name
from popa_tf.readers.tabular.number_parsing import BLANK_FIELDS

PREFIX = "(site|station|cell|sector|antenna|ant|bs|tx|pos|position|utm|gps|ue|user)?"
ANGLE_STEMS = {"lat": f"{PREFIX}(lat|latitude)", "lon": f"{PREFIX}(lon|lng|long|longitude)"}
DEGREES = "(d|deg|degs|degrees|dd|dec|decimal|dms|wgs84)?"
MINUTES, SECONDS = "(m|min|mins|minutes)", "(s|sec|secs|seconds)"
HEMISPHERE = "(dir|direction|hem|hemi|hemisphere|ref|ns|ew)"
METRES, FEET = "(m|metres|meters)", "(ft|feet)"
POSITION_PATTERNS = {
    **{role: stem + DEGREES for role, stem in ANGLE_STEMS.items()},
    "x": f"{PREFIX}(x|east|easting)(coord)?({METRES}|{FEET})?",
    "y": f"{PREFIX}(y|north|northing)(coord)?({METRES}|{FEET})?",
}
GEOMETRY_PATTERN = "(the)?(geom|geometry|wkt|wktgeom|shape)"
FLOAT = r"([-+]?\d+\.?\d*(?:E[-+]?\d+)?)"
WKT_POINT = re.compile(rf"(?i)(?:SRID=(\d+);)?(?:MULTI)?POINT\s*Z?M?[\s(]+{FLOAT} +{FLOAT}(?:[\s)][^,]*)?\)")
COMPONENT = r"(\d+(?:[.,]\d+)?)"
SEXAGESIMAL = re.compile(
    rf"([-+−NSEW]?)\s*{COMPONENT}(?:[°º˚D:\s-]+{COMPONENT}(?:['\u2032\u2019M:\s-]+{COMPONENT})?)?"
    r"[°º˚'\u2032\u2019\"″”\s]*([NSEW]?)"
)

METRES_PER_UNIT = {"metres": 1.0, "meters": 1.0, "feet": 0.3048}
DEGREE_SYSTEMS = ("degrees", "epsg:4326", "wgs84", "ogc:crs84")
MAX_COORDINATE = 1e8

type ColumnPair = tuple[int, int]


@dataclass(frozen=True)
class Positions:
    coordinates: np.ndarray
    """[row, 2]: latitude and longitude, or metres east and north. NaN in rows without a position."""
    is_geographic: bool


def has_position_columns(header: Header) -> bool:
    """Return whether `header` has lat and lon, x and y, or a geometry column."""
    roles = {role for role, pattern in POSITION_PATTERNS.items() if header.has_role(role, pattern)}
    return roles >= {"lat", "lon"} or roles >= {"x", "y"} or bool(header.match_columns(GEOMETRY_PATTERN))


def find_column_pair(header: Header, *roles: str) -> ColumnPair | None:
    """Return the columns of two roles, such as lat and lon or user_x and user_y, if both are present."""
    first, second = (header.find_column(r, POSITION_PATTERNS[r.removeprefix("user_")]) for r in roles)
    return None if first is None or second is None else (first, second)


def read_positions(table: ColumnTable, crs: str | None) -> Positions | None:
    """Read lat and lon (unless the user assigned x), or else x and y, or else a geometry column."""
    if "x" not in table.roles and (pair := find_column_pair(table, "lat", "lon")):
        return read_degrees(table, pair)
    if pair := find_column_pair(table, "x", "y"):
        xy = table.parse_numbers(*pair, may_group_thousands=True)
        return _convert_positions(table, pair, xy, crs or _infer_crs(table, pair))
    if (column := table.find_column("geometry", GEOMETRY_PATTERN)) is not None:
        return _read_wkt_points(table, column, crs)
    return None


def read_degrees(table: ColumnTable, pair: ColumnPair) -> Positions:
    """Read the columns (latitude, longitude)."""
    lat, lon = _read_angles(table, pair[0], "lat"), _read_angles(table, pair[1], "lon")
    return _validate_degrees(table, pair, lat, lon)


def _validate_degrees(table: ColumnTable, pair: ColumnPair, lat: np.ndarray, lon: np.ndarray) -> Positions:
    lat = table.validate_range(pair[0], lat, -90, 90, "a latitude from -90 to 90 (are the columns swapped?)")
    lon = table.validate_range(pair[1], lon, -180, 180, "a longitude from -180 to 180")
    degrees = np.stack([lat, np.where(lon == 180, -180, lon)], axis=1)
    return Positions(_mask_placeholders(degrees, min_distance=1.0), is_geographic=True)


def _mask_placeholders(coordinates: np.ndarray, min_distance: float) -> np.ndarray:
    """Set 0, 0 (a database's unknown position) to NaN, if all other rows are over `min_distance` away."""
    distances = abs(coordinates).max(axis=1)
    if (distances > min_distance).any() and not ((distances > 0) & (distances <= min_distance)).any():
        coordinates[distances == 0] = np.nan
    return coordinates


def _read_angles(table: ColumnTable, column: int, role: str) -> np.ndarray:
    """Return signed degrees, including any minutes, seconds and hemisphere in separate columns."""
    stem, hemispheres = ANGLE_STEMS[role], "NS" if role == "lat" else "EW"
    try:
        degrees = table.parse_numbers(column)[0].real
    except PopaError:
        texts = table.columns[column].to_list()
        if not any(re.search(r"\d[°º˚:\s-]|[NSEW]", text.upper()) for text in texts):
            raise
        angles = [_parse_sexagesimal(text, hemispheres) for text in texts]
        expected = f"degrees, such as 45.002 or 45°0'7.2\"{hemispheres[0]}"
        table.validate_rows(column, np.array([angle is not None for angle in angles]), expected)
        degrees = np.array(angles)

    magnitude, is_negative = abs(degrees), np.signbit(degrees)
    if not (magnitude > np.floor(magnitude)).any():
        for suffix, divisor in ((MINUTES, 60), (SECONDS, 3600)):
            if (part := table.find_column(f"part of {role}", stem + suffix)) is not None:
                magnitude += table.parse_range(part, 0, 60, "0 to 60") / divisor
    if (part := table.find_column("hemisphere", stem + HEMISPHERE, hemispheres.lower())) is not None:
        letters = np.array([text[:1].upper() for text in table.columns[part].to_list()])
        is_valid = np.isin(letters, list(hemispheres)) | np.isnan(magnitude)
        table.validate_rows(part, is_valid, " or ".join(hemispheres))
        is_negative |= letters == hemispheres[1]
    return np.where(is_negative, -magnitude, magnitude)


def _parse_sexagesimal(text: str, hemispheres: str) -> float | None:
    """Parse degrees, minutes and seconds. Return NaN for a blank field, and None for an invalid one."""
    if text.lower() in BLANK_FIELDS:
        return np.nan
    if not (match := SEXAGESIMAL.fullmatch(text.upper())):
        return None
    prefix, *components, suffix = match.groups()
    degrees, minutes, seconds = (float((component or "0").replace(",", ".")) for component in components)
    signs = set(prefix + suffix)
    if max(minutes, seconds) > 60 or signs - set(f"{hemispheres}+-−"):
        return None
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if signs & {hemispheres[1], "-", "−"} else 1)


def _infer_crs(table: ColumnTable, pair: ColumnPair) -> str:
    """Return the unit that the names of the x and y columns state."""
    for crs, pattern in (("feet", f".*{FEET}"), ("metres", f".*(([xy]|ing|east|north){METRES}|ing)")):
        if all(re.fullmatch(pattern, normalise_name(table.names[column])) for column in pair):
            return crs
    raise _create_crs_error(table, *pair)


def _create_crs_error(table: ColumnTable, *columns: int) -> PopaError:
    return PopaError(
        t"{table.source}: the coordinates in {table.format_names(columns)} could be metres, feet or degrees. "
        t"Give {Argument('crs')}: metres, feet, degrees, or a coordinate system such as EPSG:3857."
    )


def _read_wkt_points(table: ColumnTable, column: int, crs: str | None) -> Positions:
    """Read well-known text, such as POINT(-93.004 45.002)."""
    texts = table.columns[column].to_list()
    is_blank = np.array([text.lower() in (*BLANK_FIELDS, "point empty") for text in texts])
    xy = np.full((len(texts), 2), np.nan)
    for row, text in enumerate(texts):
        if match := WKT_POINT.fullmatch(text):
            xy[row] = float(match[2]), float(match[3])
            crs = crs or (match[1] and f"EPSG:{match[1]}")
    table.validate_rows(column, is_blank | ~np.isnan(xy[:, 0]), "one point, such as POINT(13.41 52.52)")
    if crs is None and len(points := xy[~is_blank]):
        # Degrees are the convention. Points that spread by over 1 could equally be metres.
        spread = np.median(abs(points - np.median(points, axis=0)))
        if (abs(points) > (180, 90)).any() or spread > 1:
            raise _create_crs_error(table, column)
    return _convert_positions(table, (column, column), xy.T, crs or "degrees")


def _convert_positions(table: ColumnTable, pair: ColumnPair, xy: np.ndarray, crs: str) -> Positions:
    """Convert [(x, y), row] from `crs`. Projected metres become degrees, as they are not ground metres."""
    if crs.lower() in DEGREE_SYSTEMS:
        return _validate_degrees(table, pair[::-1], lat=xy[1], lon=xy[0])
    for column, values in zip(pair, xy, strict=True):
        table.validate_range(column, values, -MAX_COORDINATE, MAX_COORDINATE, f"at most ±{MAX_COORDINATE:g}")
    points = _mask_placeholders(xy.real.T.copy(), min_distance=1e5)
    if crs.lower() in METRES_PER_UNIT:
        return Positions(points * METRES_PER_UNIT[crs.lower()], is_geographic=False)
    lat, lon = convert_to_degrees(points, crs)
    table.validate_rows(pair[0], np.isfinite(lat) | np.isnan(points).any(axis=1), f"a position in {crs[:40]}")
    return _validate_degrees(table, pair[::-1], lat, lon)
