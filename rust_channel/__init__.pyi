from collections.abc import Sequence
from typing import Any, Literal, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Floats = NDArray[np.floating[Any]]
_Float32 = NDArray[np.float32]
_Purpose = Literal["user", "deployment", "train", "validation", "test"]

MAX_LINKS: int
MAX_STATIONS: int
MAX_USERS: int
MAX_BANDS: int
INPUT_BOUND: float
PRIOR_WEIGHT: float
MIN_PRIOR_RATIO: float

def get_threads() -> int: ...
def set_threads(count: int) -> None: ...
def simd_levels() -> list[str]: ...
def get_simd_level() -> str: ...
def set_simd_level(level: str) -> None: ...
def check_available_memory(size_bytes: float, description: str) -> None: ...
def input_catalogue() -> list[tuple[str, str]]: ...
def jakes_rho(doppler_hz: float, slot_s: float) -> float: ...
def hex_sites(cells: int, site_distance_m: float, *, rings: bool = False) -> NDArray[np.float64]: ...
def hex_drops(
    cells: int = 16,
    drops: int = 1,
    seed: int = 0,
    *,
    site_distance_m: float = 20.0,
    inner_radius_m: float = 3.0,
    loss_at_1km_db: float = 120.9,
    loss_per_decade_db: float = 37.6,
    shadowing_db: float = 8.0,
    users_per_cell: int = 1,
) -> Drops: ...
def sinr(
    gains: ArrayLike, power_w: ArrayLike, noise_w: ArrayLike, *, serving: ArrayLike | None = None
) -> _Floats: ...
def spectral_efficiency(
    gains: ArrayLike,
    power_w: ArrayLike,
    noise_w: ArrayLike,
    *,
    sinr_cap_db: float | None = None,
    serving: ArrayLike | None = None,
) -> _Floats: ...
def reward(
    gains: ArrayLike,
    power_w: ArrayLike,
    noise_w: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    sinr_cap_db: float | None = None,
    serving: ArrayLike | None = None,
) -> _Floats: ...
def counterfactual_rewards(
    gains: ArrayLike,
    power_w: ArrayLike,
    candidates_w: ArrayLike,
    noise_w: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    sinr_cap_db: float | None = None,
    serving: ArrayLike | None = None,
) -> _Floats: ...
def fp(
    gains: ArrayLike,
    p_max_w: ArrayLike,
    noise_w: ArrayLike,
    weights: ArrayLike | None = None,
    max_iter: int = 100,
    tol: float = 0.001,
    *,
    serving: ArrayLike | None = None,
    access: str = "simultaneous",
) -> _Floats: ...
def multistart(
    gains: ArrayLike,
    p_max_w: ArrayLike,
    noise_w: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    starts: int = 127,
    sinr_cap_db: float | None = None,
    serving: ArrayLike | None = None,
    access: str = "simultaneous",
) -> _Floats: ...
def search(
    gains: ArrayLike,
    p_max_w: ArrayLike,
    noise_w: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    starts: int = 127,
    sinr_cap_db: float | None = None,
    serving: ArrayLike | None = None,
    access: str = "simultaneous",
) -> _Floats: ...
def fplinq(
    gains: ArrayLike,
    p_max_w: ArrayLike,
    noise_w: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    serving: ArrayLike | None = None,
    access: str = "simultaneous",
) -> _Floats: ...
def itlinq(
    gains: ArrayLike,
    p_max_w: ArrayLike,
    noise_w: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    serving: ArrayLike | None = None,
    access: str = "simultaneous",
) -> _Floats: ...
def greedy(
    gains: ArrayLike,
    p_max_w: ArrayLike,
    noise_w: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    sinr_cap_db: float | None = None,
    serving: ArrayLike | None = None,
    access: str = "simultaneous",
) -> _Floats: ...

@final
class Drops:
    def __new__(
        cls,
        large_scale: NDArray[np.float64],
        sites_m: NDArray[np.float64],
        users_m: NDArray[np.float64],
        station: NDArray[np.int64],
    ) -> Drops: ...
    @property
    def large_scale(self) -> NDArray[np.float64]: ...
    @property
    def sites_m(self) -> NDArray[np.float64]: ...
    @property
    def users_m(self) -> NDArray[np.float64]: ...
    @property
    def station(self) -> NDArray[np.int64]: ...

@final
class Layout:
    def __new__(
        cls,
        sites_m: ArrayLike,
        *,
        reach_m: ArrayLike,
        inner_radius_m: ArrayLike,
        loss_at_1km_db: ArrayLike,
        loss_per_decade_db: ArrayLike,
        shadowing_db: ArrayLike,
        users_per_cell: int = 1,
        overlap: bool = False,
        azimuth_deg: ArrayLike | None = None,
        decorrelation_m: float = 10.0,
    ) -> Layout: ...
    @staticmethod
    def urban(
        sites_m: ArrayLike,
        *,
        kind: str,
        reach_m: ArrayLike,
        inner_radius_m: ArrayLike,
        azimuth_deg: ArrayLike,
        height_m: ArrayLike,
        tilt_deg: ArrayLike,
        carrier_hz: float = 6e9,
        indoor_share: float = 0.8,
        users_per_cell: int = 1,
        wraparound_m: ArrayLike | None = None,
    ) -> Layout: ...
    @staticmethod
    def pairs(
        pairs: int = 50,
        *,
        side_m: float = 500.0,
        nearest_m: float = 2.0,
        farthest_m: float = 65.0,
        carrier_hz: float = 2.4e9,
        shadowing_db: float = 0.0,
        decorrelation_m: float = 10.0,
    ) -> Layout: ...
    def drops(
        self,
        drops: int = 1,
        seed: int = 0,
        *,
        purpose: _Purpose = "user",
        first_drop: int = 0,
        by_station: bool = False,
    ) -> Drops: ...
    @property
    def areas_m(self) -> list[list[list[float]]]: ...

@final
class Movement:
    memory: NDArray[Any]
    def __new__(
        cls,
        layout: Layout,
        drops: int = 1,
        seed: int = 0,
        *,
        speed_kmh: ArrayLike,
        slot_s: float,
        reference_w: ArrayLike | None = None,
        association: str = "strongest",
        handover_db: float = 3.0,
        handover_s: float = 0.256,
        purpose: _Purpose = "user",
        first_drop: int = 0,
    ) -> Movement: ...
    def step(self, slots: int = 1) -> tuple[_Float32, NDArray[np.int64]]: ...
    def renew(self, index: int, drop: int) -> None: ...
    @property
    def large_scale(self) -> _Float32: ...
    @property
    def users_m(self) -> NDArray[np.float64]: ...
    @property
    def serving(self) -> NDArray[np.int64]: ...
    @property
    def speed_kmh(self) -> NDArray[np.float64]: ...

@final
class Fading:
    slot: int
    memory: NDArray[Any]
    def __new__(
        cls,
        large_scale: ArrayLike,
        rho: float | None = None,
        seed: int = 0,
        *,
        station: Sequence[int] | NDArray[np.integer[Any]] | None = None,
        purpose: _Purpose = "user",
        first_drop: int = 0,
        bands: int | None = None,
        model: str = "gauss-markov",
        doppler_hz: ArrayLike | None = None,
        slot_s: float | None = None,
    ) -> Fading: ...
    def step(self, slots: int = 1, out: _Float32 | None = None) -> _Float32: ...
    def replace(
        self, large_scale: ArrayLike, first_drop: int = 0, *, doppler_hz: ArrayLike | None = None
    ) -> None: ...

@final
class Actor:
    memory: NDArray[Any]
    def __new__(
        cls,
        weights: Sequence[ArrayLike],
        scaling: ArrayLike,
        p_max_w: ArrayLike,
        decades: float = 0.0,
        *,
        inputs: Sequence[str] | None = None,
        noise_w: float | None = None,
    ) -> Actor: ...
    def act(self, state: ArrayLike, link: int | None = None) -> Any: ...
    def score(self, state: ArrayLike, link: int | None = None) -> Any: ...
    def features(self, state: ArrayLike) -> _Float32: ...
    def shares(self, actions: ArrayLike) -> _Float32: ...
    def watts(self, actions: ArrayLike) -> _Float32: ...
    @property
    def inputs(self) -> list[str]: ...
    @property
    def units(self) -> list[tuple[int, bool, int | None]]: ...

@final
class DecisionLog:
    def __len__(self) -> int: ...
    @property
    def features(self) -> _Float32: ...
    @property
    def choice(self) -> NDArray[np.int64]: ...
    @property
    def slot(self) -> NDArray[np.int64]: ...
    @property
    def drop(self) -> NDArray[np.int64]: ...
    @property
    def user(self) -> NDArray[np.int64]: ...
    @property
    def limit_w(self) -> _Float32: ...
    @property
    def prior(self) -> _Float32: ...
    def compute_counterfactual_rewards(
        self,
        gains: ArrayLike,
        candidates_w: ArrayLike,
        rows: Sequence[int] | NDArray[np.integer[Any]] | None = None,
    ) -> _Float32: ...

@final
class Rollout:
    @property
    def power_w(self) -> _Float32: ...
    @property
    def se(self) -> _Float32: ...
    @property
    def weights(self) -> _Float32: ...
    @property
    def state(self) -> _Float32 | Any: ...
    @property
    def decision_log(self) -> DecisionLog | Any: ...

@final
class Network:
    memory: dict[str, NDArray[Any]]
    serving: NDArray[Any]
    def __new__(
        cls,
        links: int,
        p_max_w: ArrayLike,
        noise_w: ArrayLike,
        *,
        drops: int | None = None,
        interferers: int = 5,
        sinr_cap_db: float | None = None,
        objective: str = "sum",
        min_rate: ArrayLike | None = None,
        report_neighbours: int = 0,
        rho: float | None = 0.0,
        stations: int | None = None,
        bands: int = 1,
        serving: ArrayLike | None = None,
        access: str = "simultaneous",
        files_per_slot: float | None = None,
        file_size: float = 1.0,
        delay_slots: int = 1,
        measurement_error_db: float = 0.0,
        report_step_db: float = 0.0,
        keep_gains: bool = False,
        inputs: Sequence[str] | None = None,
        turns: int = 1,
        passes: int = 1,
        start_share: float | None = None,
        seed: int = 0,
        purpose: _Purpose = "user",
        first_drop: int = 0,
    ) -> Network: ...
    def measure(self, gains: ArrayLike) -> None: ...
    def step(self, gains: ArrayLike, power_w: ArrayLike) -> _Float32: ...
    def decide(self, actor: Actor) -> _Float32: ...
    def schedule(self, station_w: ArrayLike | None = None) -> _Float32: ...
    def keep_to_access(self, power_w: ArrayLike) -> _Float32: ...
    def project_powers(self, power_w: ArrayLike, serving: ArrayLike | None = None) -> _Float32: ...
    def find_violation(self, power_w: ArrayLike) -> str | None: ...
    def compute_delivered_rates(
        self, gains: ArrayLike, power_w: ArrayLike, serving: ArrayLike | None = None
    ) -> _Float32: ...
    def run(
        self,
        actor: Actor,
        gains: ArrayLike,
        serving: ArrayLike | None = None,
        *,
        keep_state: bool = False,
        record_decisions: bool = False,
        target: Actor | None = None,
        tau: float = 0.0,
    ) -> Rollout: ...
    def run_scheduled(
        self, gains: ArrayLike, serving: ArrayLike | None = None, station_w: ArrayLike | None = None
    ) -> Rollout: ...
    def run_given(
        self, gains: ArrayLike, power_w: ArrayLike, serving: ArrayLike | None = None
    ) -> Rollout: ...
    def reset(self, drop: int | None = None) -> None: ...
    @property
    def state(self) -> _Float32: ...
    @property
    def inputs(self) -> list[tuple[str, str]]: ...
    @property
    def ready(self) -> bool: ...
    @property
    def needs_measurement(self) -> bool: ...
    @property
    def weights(self) -> _Float32: ...
    @property
    def queues(self) -> _Float32: ...
    @property
    def arrived(self) -> _Float32: ...
    @property
    def limits_w(self) -> _Float32: ...
    @property
    def groups(self) -> NDArray[np.int64]: ...
    @property
    def known(self) -> _Float32: ...
    @property
    def predicted(self) -> _Float32: ...
