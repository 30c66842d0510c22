"""Time each function of `rust_channel` on one network, from 2 stations to 1,024."""

from argparse import Namespace
from collections import defaultdict
from functools import partial

import numpy as np
from problems import CELL_NOISE_W, CellSize, generate_cell_gains
from timing import Workload, format_duration, print_header, print_row, time_call

import rust_channel as rc

SIZES = (
    CellSize(1, 1, 2, 1),
    CellSize(1, 1, 16, 3),
    CellSize(1, 1, 57, 10),
    CellSize(1, 8, 57, 10),
    CellSize(1, 64, 57, 10),
    CellSize(1, 1, 1024, 10),
)
MAX_MULTISTART_GAIN_COUNT = 300_000
"""Above this size, one call of `multistart` takes seconds."""


def create_size_workloads(size: CellSize) -> dict[str, Workload]:
    (gains,), serving = generate_cell_gains(size)
    cell_options = {"serving": serving, "access": "scheduled"}
    network = rc.Network(
        size.user_count,
        1.0,
        CELL_NOISE_W,
        stations=size.station_count,
        bands=size.band_count,
        interferers=0,
        **cell_options,
    )
    power_w = network.schedule()
    candidates_w = np.full((*power_w.shape, 8), 1 / size.band_count, np.float32)
    workloads: dict[str, Workload] = {
        "`Fading.step`": rc.Fading(gains[0], 0.9, bands=size.band_count).step,
        "`Network.schedule`": network.schedule,
        "`Network.step`": partial(network.step, gains, power_w),
        "`counterfactual_rewards`, K = 8": partial(
            rc.counterfactual_rewards, gains, power_w, candidates_w, CELL_NOISE_W, serving=serving
        ),
    }
    for function in (rc.sinr, rc.spectral_efficiency, rc.reward):
        workloads[f"`{function.__name__}`"] = partial(function, gains, power_w, CELL_NOISE_W, serving=serving)
    problem = gains, 1.0, CELL_NOISE_W
    for solver in (rc.greedy, rc.itlinq, rc.fplinq, rc.fp, rc.multistart, rc.search):
        workloads[f"`{solver.__name__}`"] = partial(solver, *problem, **cell_options)
    if gains.size > MAX_MULTISTART_GAIN_COUNT:
        del workloads["`multistart`"]
    weights = (np.arange(size.user_count) % 20 == 0).astype(np.float32)
    workloads["`search`, 5% of users with data"] = partial(rc.search, *problem, weights, **cell_options)
    return workloads


def format_size_label(size: CellSize) -> str:
    return f"{size.band_count} × {size.station_count:,} × {size.user_count:,}"


def benchmark_sizes(options: Namespace) -> None:
    rows = defaultdict[str, dict[CellSize, str]](dict)
    for size in SIZES:
        for label, workload in create_size_workloads(size).items():
            rows[label][size] = format_duration(time_call(workload, 0.1))
    print_header("One call; bands × stations × users", *map(format_size_label, SIZES))
    for label, cells in rows.items():
        print_row(label, *(cells.get(size, "") for size in SIZES))
