"""A scenario's drops: its stations, its propagation model, and the association of its users."""

from typing import Any

import numpy as np

import rust_channel as rc
from popa_tf.config import Config
from popa_tf.config.scenarios import URBAN_SCENARIOS
from popa_tf.errors import Argument, PopaError
from popa_tf.network import Network, Purpose, convert_dbm_to_watts
from popa_tf.readers import ReadSummary, SiteList
from popa_tf.sources.origin import ChannelOrigin
from popa_tf.sources.simulated.placement import (
    Placement,
    find_small_cells,
    place_from_site_list,
    place_on_lattice,
)
from popa_tf.sources.source import Deployment, DropBatch

MIN_HEIGHT_M = 1.0
"""TR 38.901's effective environment height, which it subtracts from antenna heights."""

MAX_GAIN_DB, SHADOWING_DEVIATION_COUNT = 340, 7
"""float32 must hold the gain at the minimum distance, with this many standard deviations of shadowing."""


class ScenarioDrops(ChannelOrigin):
    """The `DropSampler` of a scenario.

    Args:
        config: The scenario's keys.
        p_max_dbm: [station].
        layout: None under gaussian, where every mean gain is 1.
        placement: None unless the stations have the same positions in every drop.
        sites: The site list that `placement` came from, if any.
    """

    def __init__(
        self,
        config: Config,
        p_max_dbm: np.ndarray,
        layout: rc.Layout | None,
        placement: Placement | None = None,
        sites: SiteList | None = None,
    ) -> None:
        self.config, self.layout, self.sites = config, layout, sites
        self.p_max_w = convert_dbm_to_watts(p_max_dbm)
        self._cells = np.arange(len(p_max_dbm)).repeat(config.users_per_cell)
        self.user_count = len(self._cells)
        has_handover = config.speed_kmh is not None and placement is not None
        self.has_fixed_links = not has_handover and config.association != "strongest"
        self.fixed_serving = self._cells if self.has_fixed_links else None
        if placement is not None:
            self.sites_m, self.azimuth_deg = placement.positions_m, placement.azimuth_deg
            self.station_names = placement.names

    @property
    def areas_m(self) -> list[list[list[float]]]:
        return [] if self.layout is None else self.layout.areas_m

    def draw_drops(self, purpose: Purpose, seed: int, drops: range) -> DropBatch:
        serving = np.broadcast_to(self._cells, (len(drops), self.user_count))
        if self.layout is None:
            return DropBatch(np.ones((len(drops), len(self.p_max_w), self.user_count)), serving)
        batch = self.layout.drops(len(drops), seed, purpose=purpose, first_drop=drops.start, by_station=True)
        if self.config.association == "strongest":
            serving = self._find_strongest_stations(batch.large_scale)
        return DropBatch(batch.large_scale, serving, batch.users_m)

    def draw_sites_m(self, purpose: Purpose, seed: int, drops: range) -> np.ndarray:
        """Return the stations' positions: [station, 2], or [drop, station, 2] where each drop has its own."""
        if self.sites_m is not None:
            return self.sites_m
        assert self.layout is not None
        return self.layout.drops(len(drops), seed, purpose=purpose, first_drop=drops.start).sites_m

    def sample_mean_gains(self, matrix_count: int) -> DropBatch:
        return self.draw_drops("user", 0, range(matrix_count))

    def draw_deployment(self, deployment_seed: int) -> Deployment:
        drop = self.draw_drops("deployment", deployment_seed, range(1))
        sites_m = self.draw_sites_m("deployment", deployment_seed, range(1)).reshape(-1, 2)
        assert drop.users_m is not None
        return Deployment(drop.large_scale[0], drop.serving[0].copy(), sites_m, drop.users_m[0])

    def summarize_files(self, network: Network) -> tuple[ReadSummary, ...]:
        return (self.sites.summary,) if self.sites else ()


def create_scenario_drops(config: Config, sites: SiteList | None = None) -> ScenarioDrops:
    """Return the drops of the scenario of `config`, on its own stations or on those of `sites`."""
    p_max_dbm = Config(scenario=config.scenario).p_max_dbm if config.p_max_dbm is None else config.p_max_dbm
    if config.scenario in ("d2d", "gaussian"):
        layout = _create_d2d_layout(config) if config.scenario == "d2d" else None
        return ScenarioDrops(config, np.full(config.cells or 0, p_max_dbm), layout)
    placement = place_on_lattice(config) if sites is None else place_from_site_list(config, sites)
    create_layout = _create_urban_layout if config.scenario in URBAN_SCENARIOS else _create_power_law_layout
    station_p_max_dbm = _fill_missing(placement, placement.p_max_dbm, p_max_dbm)
    return ScenarioDrops(config, station_p_max_dbm, create_layout(config, placement), placement, sites)


def _fill_missing(placement: Placement, values: np.ndarray | None, default: Any) -> np.ndarray:
    return np.full(len(placement), default) if values is None else np.where(np.isnan(values), default, values)


def _create_power_law_layout(config: Config, placement: Placement) -> rc.Layout:
    def select_by_tier(macro_value: float, small_value: float) -> Any:
        is_hetnet = config.scenario == "hetnet"
        return np.where(find_small_cells(config), small_value, macro_value) if is_hetnet else macro_value

    inner_radius_m = select_by_tier(config.inner_radius_m, config.small_inner_radius_m)
    loss_at_1km_db = select_by_tier(config.loss_at_1km_db, config.small_loss_at_1km_db)
    loss_per_decade_db = select_by_tier(config.loss_per_decade_db, config.small_loss_per_decade_db)
    min_loss_db = np.min(loss_at_1km_db + loss_per_decade_db * np.log10(inner_radius_m / 1000))
    if SHADOWING_DEVIATION_COUNT * config.shadowing_db - min_loss_db > MAX_GAIN_DB:
        raise PopaError(
            f"the path loss at inner_radius_m is {min_loss_db:.0f} dB, a gain too large to compute with; "
            "check loss_at_1km_db and loss_per_decade_db"
        )
    return rc.Layout(
        placement.positions_m,
        reach_m=placement.reach_m,
        inner_radius_m=inner_radius_m,
        loss_at_1km_db=loss_at_1km_db,
        loss_per_decade_db=loss_per_decade_db,
        shadowing_db=config.shadowing_db,
        users_per_cell=config.users_per_cell,
        overlap=not config.sites,
        azimuth_deg=placement.azimuth_deg,
        decorrelation_m=config.decorrelation_m,
    )


def _create_urban_layout(config: Config, placement: Placement) -> rc.Layout:
    height_m = _fill_missing(placement, placement.height_m, config.height_m)
    if height_m.min() <= MIN_HEIGHT_M:
        index = int(height_m.argmin())
        name = repr(placement.names[index]) if placement.names else index
        raise PopaError(
            t"{config.sites}: station {name} is {height_m[index]:g} m high, and {config.scenario} needs over "
            t"{MIN_HEIGHT_M:g} m. Leave the cell blank to use height_m, or ignore the column with "
            t"{Argument('columns', 'height=none')}."
        )
    assert placement.azimuth_deg is not None
    return rc.Layout.urban(
        placement.positions_m,
        kind=config.scenario,
        reach_m=placement.reach_m,
        inner_radius_m=config.inner_radius_m,
        azimuth_deg=placement.azimuth_deg,
        height_m=height_m,
        tilt_deg=_fill_missing(placement, placement.tilt_deg, config.tilt_deg),
        carrier_hz=config.carrier_hz,
        indoor_share=config.indoor_share,
        users_per_cell=config.users_per_cell,
        wraparound_m=placement.wraparound_m,
    )


def _create_d2d_layout(config: Config) -> rc.Layout:
    return rc.Layout.pairs(
        config.cells or 0,
        side_m=config.side_m,
        nearest_m=config.inner_radius_m,
        farthest_m=config.pair_reach_m,
        carrier_hz=config.carrier_hz,
        shadowing_db=config.shadowing_db,
        decorrelation_m=config.decorrelation_m,
    )
