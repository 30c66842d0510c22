"""The positions, antennas and power limits of a scenario's stations."""

import math
from dataclasses import dataclass, replace

import numpy as np

import rust_channel as rc
from popa_tf.config import Config
from popa_tf.config.keys import MAX_STATIONS, MAX_USERS
from popa_tf.config.scenarios import URBAN_SCENARIOS
from popa_tf.errors import Argument, PopaError
from popa_tf.readers import SiteList

SMALL_CELL_DISTANCE_RATIO = 0.35
"""hetnet: the distance from a small station to its macro station, over site_distance_m."""

SECTOR_AZIMUTHS_DEG = (60.0, 300.0, 180.0)
"""Clockwise from north. These are TR 38.901's 30°, 150° and 270°, which run anticlockwise from east."""


@dataclass(frozen=True)
class Placement:
    """Arrays [station, ...]. An entry that is NaN, or an array that is None, takes the scenario's value."""

    positions_m: np.ndarray
    reach_m: np.ndarray
    """The apothem of the hexagon that bounds the station's area."""
    azimuth_deg: np.ndarray | None = None
    """Here NaN is an omnidirectional antenna."""
    height_m: np.ndarray | None = None
    tilt_deg: np.ndarray | None = None
    p_max_dbm: np.ndarray | None = None
    names: tuple[str, ...] | None = None
    wraparound_m: np.ndarray | None = None
    """The offset [2] from the network to one of its six wraparound images."""

    def __len__(self) -> int:
        return len(self.positions_m)

    def select_stations(self, indices: np.ndarray) -> Placement:
        def select_entries(array: np.ndarray | None) -> np.ndarray | None:
            return None if array is None else array[indices]

        return Placement(
            positions_m=self.positions_m[indices],
            reach_m=self.reach_m[indices],
            azimuth_deg=select_entries(self.azimuth_deg),
            height_m=select_entries(self.height_m),
            tilt_deg=select_entries(self.tilt_deg),
            p_max_dbm=select_entries(self.p_max_dbm),
            names=self.names and tuple(self.names[index] for index in indices),
        )

    def split_into_sectors(self) -> Placement:
        """Return three sectors in place of each station."""
        sectors = self.select_stations(np.arange(len(self)).repeat(len(SECTOR_AZIMUTHS_DEG)))
        names = self.names and tuple(
            f"{name} {deg:.0f}°" for name in self.names for deg in SECTOR_AZIMUTHS_DEG
        )
        return replace(sectors, azimuth_deg=np.tile(SECTOR_AZIMUTHS_DEG, len(self)), names=names)


def place_on_lattice(config: Config) -> Placement:
    """Return the `cells` stations of a cellular scenario on its hexagonal lattice."""
    station_count, spacing_m = config.cells or 0, config.site_distance_m
    if config.scenario == "hetnet":
        return _place_hetnet(config)
    site_count = _count_sites(station_count) if config.scenario in URBAN_SCENARIOS else station_count
    sites_m = rc.hex_sites(site_count, spacing_m, rings=config.scenario != "small-cell")
    sites = Placement(sites_m, np.full(site_count, spacing_m / 2))
    if config.scenario not in URBAN_SCENARIOS:
        return sites
    sectors = sites.split_into_sectors().select_stations(np.arange(station_count))
    return replace(sectors, wraparound_m=_compute_wraparound_m(site_count, spacing_m))


def lacks_wraparound(config: Config) -> bool:
    """Return whether `config` is a TR 38.901 lattice whose sites do not tile the plane."""
    is_lattice = config.scenario in URBAN_SCENARIOS and not (config.sites or config.channels)
    return (
        is_lattice and _compute_wraparound_m(_count_sites(config.cells or 0), config.site_distance_m) is None
    )


def _count_sites(sector_count: int) -> int:
    return math.ceil(sector_count / len(SECTOR_AZIMUTHS_DEG))


def _compute_wraparound_m(site_count: int, spacing_m: float) -> np.ndarray | None:
    """Only complete rings around the centre (1, 7, 19, 37, ... sites) tile the plane."""
    ring_count = round(((12 * site_count - 3) ** 0.5 - 3) / 6)
    if site_count != 3 * ring_count * (ring_count + 1) + 1:
        return None
    return spacing_m * np.array([1.5 * ring_count + 1, 3**0.5 / 2 * ring_count])


def find_small_cells(config: Config) -> np.ndarray:
    """Return which stations of hetnet are small, bool [station]. They follow their macro station."""
    return np.arange(config.cells or 0) % (1 + config.small_per_macro) > 0


def _place_hetnet(config: Config) -> Placement:
    macro_index, ring_index = np.divmod(np.arange(config.cells or 0), 1 + config.small_per_macro)
    is_small = find_small_cells(config)
    centres_m = rc.hex_sites(int(macro_index[-1]) + 1, config.site_distance_m, rings=True)[macro_index]
    angle = np.pi / 6 + 2 * np.pi * ring_index / config.small_per_macro
    radius_m = is_small * SMALL_CELL_DISTANCE_RATIO * config.site_distance_m
    return Placement(
        positions_m=centres_m + radius_m[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1),
        reach_m=np.where(is_small, config.small_reach_m, config.site_distance_m / 2),
        p_max_dbm=np.where(is_small, config.small_p_max_dbm, np.nan),
    )


def place_from_site_list(config: Config, sites: SiteList) -> Placement:
    """Return the first `cells` stations of `sites`. Under TR 38.901, bare sites are given sectors."""
    placement = Placement(
        positions_m=sites.positions_m,
        reach_m=np.zeros(len(sites.positions_m)),
        azimuth_deg=sites.azimuth_deg,
        height_m=sites.height_m,
        tilt_deg=sites.tilt_deg,
        p_max_dbm=sites.p_max_dbm if config.p_max_dbm is None else None,
        names=sites.names,
    )
    if config.scenario in URBAN_SCENARIOS and sites.azimuth_deg is None:
        placement = placement.split_into_sectors()
    placement = placement.select_stations(np.arange(_resolve_station_count(config, placement)))
    sites_m, site_indices = np.unique(placement.positions_m, axis=0, return_inverse=True)
    return replace(placement, reach_m=_compute_reach_m(config, sites_m)[site_indices.ravel()])


def _resolve_station_count(config: Config, placement: Placement) -> int:
    station_count, noun = (
        config.cells or len(placement),
        "sites" if placement.azimuth_deg is None else "sectors",
    )
    user_count = station_count * config.users_per_cell
    if station_count > len(placement):
        raise PopaError(
            f"cells must be at most the {len(placement)} {noun} in {config.sites}; got {station_count}"
        )
    if station_count > MAX_STATIONS or user_count > MAX_USERS:
        raise PopaError(
            t"{config.sites} gives {station_count:,} {noun} with {user_count:,} users, and the limits are "
            t"{MAX_STATIONS:,} and {MAX_USERS:,}. Take the most central with {Argument('cells', 'N')}."
        )
    return station_count


def _compute_reach_m(config: Config, sites_m: np.ndarray) -> np.ndarray:
    """Bound each site's Voronoi cell, which may be infinite, by the distance to its third neighbour."""
    if len(sites_m) == 1:
        distances_m = np.array([config.site_distance_m / 2])
    else:
        rank = min(3, len(sites_m) - 1)
        distances_m = np.array([np.partition(np.hypot(*(sites_m - site).T), rank)[rank] for site in sites_m])
    # Without the cap, an isolated site would cover the whole area between itself and the others.
    return np.maximum(np.minimum(distances_m, 3 * np.median(distances_m)), 2 * config.inner_radius_m)
