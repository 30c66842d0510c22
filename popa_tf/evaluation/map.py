"""The map of a comparison's first drop, with each station's name and power."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from popa_tf.evaluation.results import ComparisonResults
from popa_tf.figures.labels import label_points
from popa_tf.figures.style import COLUMN_WIDTH_INCHES, create_figure, wrap_text
from popa_tf.io.tables import escape_control_characters
from popa_tf.network import convert_watts_to_dbm
from popa_tf.policy import PRETRAINED

MAX_SINGLE_COLUMN_STATIONS = 20
MAX_LABELLED_STATIONS = 100
MAX_TOTAL_LABEL_LENGTH, MAX_NAME_LENGTH = 60, 44
LEGEND_COLUMN_COUNT, LEGEND_ROW_INCHES = 2, 0.125
USER_COLOUR = "#D55E00"
COLOUR_RANGE_DB = 30.0
"""Below the highest power limit. Lower powers are clipped to it."""


def plot_map(results: ComparisonResults) -> Figure | None:
    """Return the map, or None if the stations' positions are unknown."""
    origin, network = results.setting.origin, results.setting.network
    deployment = results.setting.source.deployment
    sites_m = origin.sites_m if deployment is None else deployment.sites_m
    if sites_m is None or not sites_m.size:
        return None
    stations_m = _offset_colocated_sectors(sites_m, origin.azimuth_deg)
    power_w, title = _select_powers(results)
    max_dbm = float(convert_watts_to_dbm(network.p_max_w.max()))
    power_dbm = np.maximum(convert_watts_to_dbm(np.maximum(power_w, 1e-30)), max_dbm - COLOUR_RANGE_DB)
    colour_map = ScalarMappable(Normalize(min(power_dbm.min(), max_dbm - 3), max_dbm), "viridis")
    labels, legend_lines = _create_labels(network.station_names, power_w)

    is_single_column = network.station_count <= MAX_SINGLE_COLUMN_STATIONS and not legend_lines
    width_inches = COLUMN_WIDTH_INCHES * (1 if is_single_column else 2)
    legend_inches = LEGEND_ROW_INCHES * math.ceil(len(legend_lines) / LEGEND_COLUMN_COUNT)
    with create_figure(0.8 * width_inches + 0.7 + legend_inches, width_inches) as (figure, axes):
        areas = PolyCollection(origin.areas_m, facecolors="none", edgecolors="#DDDDDD", linewidths=0.5)
        axes.add_collection(areas)
        handles = [_create_legend_handle("^", "#555555", "station")]
        if _plot_users(axes, results, stations_m):
            handles.append(_create_legend_handle("o", USER_COLOUR, "user"))
        colours = colour_map.to_rgba(power_dbm)
        for station, line in enumerate(legend_lines):
            handles.append(_create_legend_handle("^", colours[station], line))
        marker_style: dict[str, Any] = {"marker": "^", "edgecolors": "black", "linewidths": 0.2, "zorder": 3}
        marker_size = min(36.0, 3000 / network.station_count)
        axes.scatter(stations_m[:, 0], stations_m[:, 1], marker_size, colours, **marker_style)
        figure.colorbar(colour_map, ax=axes, label="A station's power (dBm)", shrink=0.7, aspect=30)
        figure.suptitle(wrap_text(title, 55), size=8)
        figure.legend(handles=handles, loc="outside lower center", ncols=LEGEND_COLUMN_COUNT, fontsize=6)
        axes.set(xlabel="East (m)", ylabel="North (m)")
        axes.margins(0.12)
        axes.set_aspect("equal", adjustable="datalim")
        axes.grid(False)
        if labels:
            label_points(axes, stations_m, labels)
    return figure


def _select_powers(results: ComparisonResults) -> tuple[np.ndarray, str]:
    """Return watts [station] and a title: of a run or user's scheme, else a fixed plan, else the best."""
    user_names = [name for name in results.schemes if name not in (*results.baselines, PRETRAINED)]
    candidates = (*user_names, "cell-plan", "static", *results.ranking)
    name = next(name for name in candidates if name in results.schemes)
    score = results.scores[name]
    if score.plan_w is not None:
        return score.plan_w, f"Powers set by {name}"
    # Named stations are the same real stations in every drop, so their mean over drops is meaningful.
    if score.has_fixed_users or results.setting.network.station_names is not None:
        return score.station_w, f"Mean powers under {name}"
    return score.first_drop_station_w, f"Mean powers under {name}, in the first drop"


def _plot_users(axes: Axes, results: ComparisonResults, stations_m: np.ndarray) -> bool:
    """Plot each user with a line to its station. Return whether the users' positions are known."""
    sampler = results.setting.source.drops
    drop = None if sampler is None else sampler.draw_drops("test", results.config["seed"], range(1))
    if drop is None or drop.users_m is None:
        return False
    users_m = drop.users_m[0]
    links_m = np.stack([stations_m[drop.serving[0]], users_m], axis=1)
    if len(stations_m) > MAX_SINGLE_COLUMN_STATIONS:
        # Hide links that cross the map because of wraparound.
        lengths_m = np.linalg.norm(links_m[:, 0] - links_m[:, 1], axis=1)
        links_m = links_m[lengths_m <= np.ptp(links_m, axis=(0, 1)).max() / 2]
    axes.add_collection(LineCollection(list(links_m), colors="#BBBBBB", linewidths=0.4))
    marker_size = min(8.0, 2000 / len(users_m))
    axes.scatter(users_m[:, 0], users_m[:, 1], s=marker_size, c=USER_COLOUR, linewidths=0, zorder=2)
    return True


def _create_labels(names: tuple[str, ...] | None, power_w: np.ndarray) -> tuple[list[str], list[str]]:
    """Return the label beside each station, and legend lines for names that are too long for the map."""
    if len(power_w) > MAX_LABELLED_STATIONS:
        return [], []
    numbers = [f"#{station}" for station in range(len(power_w))]
    powers = [f"{convert_watts_to_dbm(value_w):.0f} dBm" if value_w > 1e-9 else "off" for value_w in power_w]
    short_names = [_truncate_name(escape_control_characters(name)) for name in names or numbers]
    if names is None or sum(map(len, short_names)) <= MAX_TOTAL_LABEL_LENGTH:
        return [f"{name}\n{power}" for name, power in zip(short_names, powers, strict=True)], []
    rows = zip(numbers, short_names, powers, strict=True)
    return numbers, [f"{number} {name}: {power}" for number, name, power in rows]


def _truncate_name(name: str) -> str:
    """Elide the middle of a long name, because the sectors of a site differ in their suffixes."""
    half_length = MAX_NAME_LENGTH // 2
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[:half_length]}…{name[1 - half_length :]}"


def _create_legend_handle(marker: str, colour: Any, label: str) -> Line2D:
    return Line2D([], [], linestyle="", marker=marker, color=colour, label=label)


def _offset_colocated_sectors(stations_m: np.ndarray, azimuth_deg: np.ndarray | None) -> np.ndarray:
    """Return positions [station, 2] with the sectors of a site moved apart, along their azimuths if known."""
    from scipy.spatial import KDTree

    sites_m, site, sector_counts = np.unique(stations_m, axis=0, return_inverse=True, return_counts=True)
    if len(sites_m) == len(stations_m):
        return stations_m
    spacing_m = np.median(KDTree(sites_m).query(sites_m, k=2)[0][:, 1]) if len(sites_m) > 1 else 100.0
    sector_index = np.array([np.count_nonzero(site[:row] == site[row]) for row in range(len(site))])
    bearing = 2 * np.pi * sector_index / sector_counts[site]
    if azimuth_deg is not None:
        bearing = np.where(np.isfinite(azimuth_deg), np.radians(azimuth_deg), bearing)
    offset_m = 0.25 * spacing_m * np.stack([np.sin(bearing), np.cos(bearing)], axis=1)
    return stations_m + offset_m * (sector_counts[site] > 1)[:, None]
