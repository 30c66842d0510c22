"""Spreadsheets and GIS layers (through pyogrio), and coordinate systems (through pyproj): the extra `gis`."""

import json
import re
import struct
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import pyarrow as pa

from popa_tf.errors import Argument, PopaError
from popa_tf.readers.file_errors import translate_read_errors
from popa_tf.readers.tabular.column_table import ColumnTable, TextColumn
from popa_tf.readers.tabular.csv_files import MAX_TITLE_ROW_COUNT
from popa_tf.readers.tabular.header import IGNORED, POSITION_ROLES, ColumnRoles, Header

WKB_POINT, WKB_MULTIPOINT = 1, 4


def _import_library(name: str, purpose: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:
        raise PopaError(f"{purpose} requires the extra gis: pip install pyogrio pyproj") from None


def convert_to_degrees(xy: np.ndarray, crs: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the WGS 84 latitudes and longitudes of points [row, 2] in the coordinate system `crs`."""
    if not re.search(r"\d", crs):  # PROJ would match any word to the most similar name.
        raise PopaError(t"{Argument('crs')} must be metres, feet, degrees or EPSG:CODE; got {crs!r}.")
    pyproj = _import_library("pyproj", f"The coordinate system {crs[:40]}")
    try:
        lon, lat = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(*xy.T.tolist())
    except pyproj.exceptions.ProjError as error:
        raise PopaError(t"{Argument('crs', crs[:40])} is not a known coordinate system ({error}).") from error
    return np.array(lat), np.array(lon)


def read_sheet(path: Path, is_header: Callable[[Header], bool], roles: ColumnRoles) -> ColumnTable:
    """Read the only sheet of a workbook that has a header. Rows above the header are titles."""
    pyogrio = _import_library("pyogrio", f"Reading {path}")
    has_positional_roles = any(column.isdecimal() for column in roles.values())
    sheets = {}
    with translate_read_errors(path, "a spreadsheet"):
        for sheet, _ in pyogrio.list_layers(path):
            info, _, _, fields = pyogrio.raw.read(path, layer=sheet, HEADERS="DISABLE", FIELD_TYPES="STRING")
            rows = _convert_to_rows(fields)
            if not all(re.fullmatch(r"Field\d+", name) for name in info["fields"]):
                rows.insert(0, list(info["fields"]))  # GDAL ignores HEADERS after the first sheet.
            headers = (Header(str(path), row, roles) for row in rows[:MAX_TITLE_ROW_COUNT])
            header_index = next((index for index, header in enumerate(headers) if is_header(header)), None)
            if header_index is not None or (has_positional_roles and rows):
                sheets[sheet] = rows[header_index:]
    if len(sheets) != 1:
        subject = f"sheets {', '.join(sheets)} each have" if sheets else "no sheet has"
        raise PopaError(
            t"{path}: {subject} a recognised header. Keep one such sheet, or give {Argument('columns')}."
        )
    ((names, *rows),) = sheets.values()
    if not is_header(Header(str(path), names, roles)) and any(name[-1:].isdigit() for name in names):
        names, rows = [f"column {column + 1}" for column in range(len(names))], [names, *rows]
    return _create_table(Header(str(path), names, roles), [row for row in rows if any(row)], "data row")


def read_layer(path: Path, roles: ColumnRoles) -> ColumnTable:
    """Read the attributes of the only point layer, with its points in a column `geometry`."""
    pyogrio = _import_library("pyogrio", f"Reading {path}")
    with translate_read_errors(path, "a GIS file"), warnings.catch_warnings(action="ignore"):
        layers = pyogrio.list_layers(path)
        candidates = [name for name, kind in layers if "Point" in (kind or "")] or list(layers[:, 0])
        if len(candidates) != 1:
            raise PopaError(f"{path} has the layers {', '.join(candidates)}. Save the site layer alone.")
        info, _, geometries, fields = pyogrio.raw.read(path, layer=candidates[0], force_2d=True)
        if path.suffix.lower() in (".geojson", ".json") and geometries is not None:
            # GDAL skips a malformed GeoJSON feature silently.
            count = len(json.loads(path.read_bytes()).get("features", geometries))
            if count != len(geometries):
                raise PopaError(f"{path} has {count} features, but only {len(geometries)} are valid.")
    names = list(info["fields"])
    if geometries is not None and any(geometries):
        names, fields = [*names, "geometry"], [*fields, map(_convert_wkb_to_wkt, geometries)]
        # A GIS displays the geometry, so it takes precedence over attributes that look like positions.
        roles = {**dict.fromkeys(POSITION_ROLES, IGNORED), "geometry": str(len(names)), **roles}
    table = _create_table(Header(str(path), names, roles), _convert_to_rows(fields), "feature")
    return replace(table, crs=info["crs"])


def _create_table(header: Header, rows: list[list[str]], noun: str) -> ColumnTable:
    if not rows:
        raise PopaError(f"{header.source} has no rows.")
    columns = [TextColumn.from_arrow(pa.chunked_array([texts])) for texts in zip(*rows, strict=True)]
    return ColumnTable(header.source, header.names, header.roles, columns, lambda row: f"{noun} {row + 1}")


def _convert_to_rows(columns: Iterable[Iterable[object]]) -> list[list[str]]:
    rows = zip(*columns, strict=True)
    return [["" if value is None else str(value).strip() for value in row] for row in rows]


def _convert_wkb_to_wkt(wkb: bytes | None) -> str:
    """Convert a point from well-known binary (a byte order, a geometry type, x and y) to well-known text."""
    if not wkb:
        return ""
    byte_order = "<" if wkb[0] else ">"
    geometry_type, point_count = struct.unpack_from(f"{byte_order}II", wkb, 1)
    if geometry_type == WKB_MULTIPOINT and point_count == 1:
        return _convert_wkb_to_wkt(wkb[9:])
    if geometry_type != WKB_POINT:
        return "a line, a polygon or several points"
    x, y = struct.unpack_from(f"{byte_order}dd", wkb, 5)
    return "" if np.isnan(x) else f"POINT({x!r} {y!r})"
