"""The gains on which the benchmarks time `rust_channel`."""

from typing import NamedTuple

import numpy as np

import rust_channel as rc

PAPER_NOISE_W = 10**-17.4
CELL_NOISE_W = 1e-13
SQUARE_KERNEL_SIZES = (7, 4099), (100, 67), (1000, 1), (1000, 4)
"""(link_count, problem_count)."""


class CellSize(NamedTuple):
    problem_count: int
    band_count: int
    station_count: int
    users_per_cell: int

    @property
    def user_count(self) -> int:
        return self.station_count * self.users_per_cell

    def format_label(self) -> str:
        bands = f"{self.band_count} band{'s' * (self.band_count > 1)}"
        return f"{self.problem_count:,} × {self.station_count:,} stations, {self.user_count:,} users, {bands}"


CELL_KERNEL_SIZES = (
    CellSize(1, 1, 57, 10),
    CellSize(203, 1, 16, 3),
    CellSize(67, 4, 5, 4),
    CellSize(3, 8, 57, 10),
    CellSize(1, 64, 19, 6),
    CellSize(1, 1, 1024, 10),
)


def generate_square_gains(link_count: int, problem_count: int, seed: int = 0) -> np.ndarray:
    """Return faded float32 gains [problem, tx, rx] on the paper's layout."""
    return rc.Fading(rc.hex_drops(link_count, problem_count, seed).large_scale, 0.0, seed).step()[0]


def generate_kernel_problems() -> dict[str, np.ndarray]:
    """Return the square gains of each row of the kernel table, by label."""
    problems = {
        "one of 16 links, float64": generate_square_gains(16, 1)[0].astype(np.float64),
        "1,024 × 16 links, float32": generate_square_gains(16, 1024),
    }
    for link_count, problem_count in SQUARE_KERNEL_SIZES:
        gains = generate_square_gains(link_count, problem_count)
        for dtype in ("float32", "float64"):
            problems[f"{problem_count:,} × {link_count:,} links, {dtype}"] = gains.astype(dtype)
    return problems


def generate_cell_gains(size: CellSize) -> tuple[np.ndarray, np.ndarray]:
    """Return faded gains [problem, band, station, user] in hexagonal cells, and serving [user]."""
    layout = rc.Layout(
        rc.hex_sites(size.station_count, 200),
        reach_m=100,
        inner_radius_m=10,
        loss_at_1km_db=128.1,
        loss_per_decade_db=37.6,
        shadowing_db=8,
        users_per_cell=size.users_per_cell,
    )
    drops = layout.drops(size.problem_count, by_station=True)
    return rc.Fading(drops.large_scale, 0.0, bands=size.band_count).step()[0], drops.station
