"""A site list as stations, and its matching to the stations of a channel file."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from popa_tf.errors import Argument, PopaError
from popa_tf.readers.file_errors import validate_file
from popa_tf.readers.request import ReadRequest
from popa_tf.readers.sites import geometry
from popa_tf.readers.summary import ReadSummary, format_count
from popa_tf.readers.tabular.header import normalise_name

GEOGRAPHIC_SITE_TOLERANCE_M, PLANAR_SITE_TOLERANCE_M = 3.0, 0.5
"""Rows closer than this share a site. Surveyed degrees are less precise than a floor plan's metres."""


@dataclass(frozen=True)
class SiteList:
    """Arrays with one entry for each station. An array is None if the file has no such column."""

    positions_m: np.ndarray
    """[station, (east, north)], identical for the sectors of one site."""
    site_indices: np.ndarray
    """Sites are numbered by their distance from the central site."""
    names: tuple[str, ...] | None
    azimuth_deg: np.ndarray | None
    """Clockwise from north. NaN is an omnidirectional antenna."""
    height_m: np.ndarray | None
    tilt_deg: np.ndarray | None
    """Below the horizon. Here and in `height_m`, NaN is a blank field."""
    p_max_dbm: np.ndarray | None
    reference_dbm: np.ndarray | None
    """The transmit power of the reference signals."""
    summary: ReadSummary

    def select_stations(self, indices: np.ndarray) -> SiteList:
        """Return the stations at `indices`, in that order. The summary is unchanged."""
        arrays: dict[str, Any] = {
            name: value[indices] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, names=self.names and tuple(self.names[index] for index in indices), **arrays)


def read_site_list(path: str | Path, request: ReadRequest) -> SiteList:
    """Read the distinct stations of a site list, sorted by their distance from the central site.

    Planar coordinates keep their origin. Geographic coordinates are projected about the central site.
    """
    rows = read_site_rows(Path(path), request)
    zeros = np.zeros(len(rows.site_indices))
    azimuths = zeros if rows.azimuth_deg is None else np.nan_to_num(rows.azimuth_deg, nan=-1).round()
    station_indices = np.unique([rows.site_indices, azimuths], axis=1, return_inverse=True)[1].ravel()
    # Each station keeps its row of highest power. Names break ties, so the row order has no effect.
    negative_power = zeros if rows.p_max_dbm is None else -rows.p_max_dbm
    order = np.lexsort((np.array(rows.names or zeros), negative_power, station_indices))
    sites = rows.select_stations(order[np.unique(station_indices[order], return_index=True)[1]])

    summary = replace(rows.summary, station_count=len(sites.site_indices))
    if rows.azimuth_deg is not None:
        summary = replace(summary, contents=f"sectors on {format_count(sites.site_indices[-1] + 1, 'mast')}")
    if merged_count := len(station_indices) - summary.station_count:
        key = "position" if rows.azimuth_deg is None else "position and azimuth"
        power = "" if rows.p_max_dbm is None else ", keeping the larger power"
        note = f"Merged {format_count(merged_count, 'row')} into another with the same {key}{power}."
        summary = replace(summary, notes=(*summary.notes, note))
    return replace(sites, names=sites.names and _make_names_unique(sites.names), summary=summary)


def read_site_rows(path: Path, request: ReadRequest) -> SiteList:
    """Read every row that has a position as one station, in file order."""
    from popa_tf.readers.sites import site_columns  # This imports Arrow.

    validate_file(path)
    table, positions = site_columns.read_site_table(path, request)
    has_position = ~np.isnan(positions.coordinates).any(axis=1)
    if not has_position.any():
        raise PopaError(f"{path}: none of its {format_count(len(table), 'row')} has a position.")
    site_indices, sites_m = _group_into_sites(positions.coordinates[has_position], positions.is_geographic)

    notes = []
    if not has_position.all():
        rows = format_count(int((~has_position).sum()), "row")
        first_row = table.locate_row(int(has_position.argmin()))
        notes.append(f"Skipped {rows} with a blank or 0, 0 position, from {first_row}.")
    names = site_columns.read_names(table)
    if names and any("\ufffd" in name for name in names):
        notes.append("Some names are not UTF-8 text, and have lost letters. Save the file as CSV UTF-8.")
    fields = site_columns.read_station_fields(table, has_position)
    summary = ReadSummary(str(path), "sites", len(site_indices), len(table), notes=tuple(notes))
    return SiteList(
        positions_m=sites_m[site_indices],
        site_indices=site_indices,
        names=names and tuple(names[row] for row in np.flatnonzero(has_position)),
        summary=replace(summary, spacing_m=geometry.compute_median_spacing_m(sites_m)),
        **{name: None if values is None else values[has_position] for name, values in fields.items()},
    )


def match_stations(rows: SiteList, names: tuple[str, ...] | None, count: int, source: Path) -> SiteList:
    """Return the row for each of the `count` stations of the file `source`: by name, or else in order."""
    summary, name_argument = rows.summary, Argument("columns", "name=HEADER")
    if names is None:
        if not summary.station_count == summary.row_count == count:
            raise PopaError(
                f"{source} has {format_count(count, 'unnamed station')}, so {summary.path} needs a row "
                f"with a position for each, in the same order; {summary.station_count} of its "
                f"{summary.row_count} rows have a position."
            )
        return replace(rows, names=rows.names and _make_names_unique(rows.names))
    if rows.names is None:
        raise PopaError(t"{summary.path} has no names to match the cells of {source}. Give {name_argument}.")

    exact_rows, normalised_rows = defaultdict(list), defaultdict(list)
    for row, name in enumerate(rows.names):
        exact_rows[name].append(row)
        normalised_rows[normalise_name(name)].append(row)
    indices = []
    for name in names:
        if len(matches := exact_rows[name] or normalised_rows[normalise_name(name)]) != 1:
            raise PopaError(
                t"Cell {name!r} of {source} matches {len(matches)} rows with a position in {summary.path}, "
                t"whose first name is {rows.names[0]!r}. Each cell needs one row; if the cell names are in "
                t"another column, give {name_argument}."
            )
        indices += matches
    return replace(rows.select_stations(np.array(indices)), names=names)


def _group_into_sites(coordinates: np.ndarray, is_geographic: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's site index, and the site positions [site, 2] in metres."""
    # np.unique sorts, so the row order has no effect. Adding 0.0 turns -0.0 into 0.0.
    points, point_indices = np.unique(coordinates + 0.0, axis=0, return_inverse=True)
    if is_geographic:
        clusters = geometry.cluster_points(geometry.project_to_metres(points), GEOGRAPHIC_SITE_TOLERANCE_M)
    else:
        clusters = geometry.cluster_points(points, PLANAR_SITE_TOLERANCE_M)
    site_points, site_indices = np.unique(clusters, return_inverse=True)
    sites_m = geometry.project_to_metres(points[site_points]) if is_geographic else points[site_points]
    centre_m = 0 if is_geographic else sites_m[geometry.find_central_site(sites_m)]
    order = np.argsort(np.linalg.norm(sites_m - centre_m, axis=1).round(6), kind="stable")
    return np.argsort(order)[site_indices[point_indices.ravel()]], sites_m[order]


def _make_names_unique(names: tuple[str, ...]) -> tuple[str, ...]:
    """Number repeated names, such as a site's name on its sectors, as "Harbour/1", "Harbour/2" and so on."""
    totals, counts = Counter(names), Counter[str]()
    unique_names = []
    for name in names:
        counts[name] += 1
        unique_names.append(name if name and totals[name] == 1 else f"{name or 'unnamed'}/{counts[name]}")
    return tuple(unique_names)
