"""Measure the quality and speed of `search` against certified optima, `multistart` and the other schemes."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from problems import PAPER_NOISE_W, generate_square_gains
from published_traces import MULTIBAND_RESULTS, generate_trace
from timing import format_duration, print_header, print_row, time_call

import popa_tf
import rust_channel as rc

SEED = 2024
"""The parameters of `search` were tuned on other seeds."""

NETWORKS: dict[str, tuple[dict[str, Any], int]] = {
    "4 cells": ({"cells": 4}, 40),
    "16 cells": ({}, 10),
    "16 cells, 10 dB cap": ({"sinr_cap_db": 10}, 10),
    "4 cells, `fair`": ({"cells": 4, "objective": "fair"}, 10),
    "16 cells, `fair`": ({"objective": "fair"}, 4),
    "16 cells, `fair`, 30 dB cap": ({"objective": "fair", "sinr_cap_db": 30}, 4),
    "16 cells, `min-rate`": ({"objective": "min-rate"}, 4),
    "`hetnet`": ({"scenario": "hetnet"}, 4),
    "`d2d`": ({"scenario": "d2d"}, 2),
    "`gaussian`": ({"scenario": "gaussian"}, 10),
    "`macro` 5 × 4": ({"scenario": "macro", "cells": 5, "users_per_cell": 4}, 10),
    "`macro` 5 × 4, `scheduled`, `fair`": (
        {"scenario": "macro", "cells": 5, "users_per_cell": 4, "access": "scheduled", "objective": "fair"},
        4,
    ),
    "`macro` 5 × 4, 4 bands, `one-band`": (
        {"scenario": "macro", "cells": 5, "users_per_cell": 4, "bands": 4, "access": "one-band"},
        2,
    ),
    "`macro` 16 × 3, `scheduled`, `fair`, traffic": (
        {"scenario": "macro", "cells": 16, "users_per_cell": 3, "access": "scheduled", "objective": "fair"}
        | {"bandwidth_hz": 10e6, "load_mbps": 8},
        2,
    ),
    "`umi`, 21 sectors": ({"scenario": "umi", "cells": 21}, 2),
    "`umi`, 21 sectors, 10 Mbit/s": ({"scenario": "umi", "cells": 21, "load_mbps": 10}, 2),
    "`umi`, 21 sectors, 20 Mbit/s": ({"scenario": "umi", "cells": 21, "load_mbps": 20}, 2),
    "`umi`, 21 sectors, 10 Mbit/s, `sum`": (
        {"scenario": "umi", "cells": 21, "load_mbps": 10, "objective": "sum"},
        2,
    ),
}
"""Each network's keys and drop count."""

BASELINES = (
    *("max", "round-robin", "scheduled", "static", "planner"),
    *("greedy", "itlinq", "fplinq", "fp", "multistart"),
)
MULTISTART_CASES = (16, 1000, None), (16, 500, 10), (64, 400, None), (256, 24, None), (1000, 2, None)
"""(cell_count, problem_count, sinr_cap_db)."""


def compare_with_optima(channels_path: Path, optima_path: Path) -> None:
    with h5py.File(channels_path) as file:
        all_gains = file["channels"][:].swapaxes(1, 2)
    optima = np.genfromtxt(optima_path, delimiter=",", names=True)
    print_header("% of the certified optimum", "`fp`", "`multistart`", "`search`", "`search`'s worst draw")
    for link_count in (4, 8, 16):
        gains = np.ascontiguousarray(all_gains[:, :link_count, :link_count])
        percentages = [
            100
            * link_count
            * rc.reward(gains, solver(gains, 1.0, 0.01), 0.01)
            / optima[f"links_{link_count}"]
            for solver in (rc.fp, rc.multistart, rc.search)
        ]
        means = (f"{percentage.mean():.2f}" for percentage in percentages)
        print_row(f"{link_count} links", *means, f"{percentages[-1].min():.2f}")


def compare_with_multistart() -> None:
    print_header(
        "The paper's network",
        "Problems",
        "`multistart` takes",
        "`search`: % above it",
        "in this share of its time",
        "With `starts=15`: % above",
        "Share of time",
    )
    for cell_count, problem_count, sinr_cap_db in MULTISTART_CASES:
        gains = generate_square_gains(cell_count, problem_count, SEED)
        timed_gains = gains[: max(2, problem_count // 10)]
        results = []
        for solver in (rc.multistart, rc.search, partial(rc.search, starts=15)):
            solve = partial(solver, p_max_w=1.0, noise_w=PAPER_NOISE_W, sinr_cap_db=sinr_cap_db)
            se = rc.reward(gains, solve(gains), PAPER_NOISE_W, sinr_cap_db=sinr_cap_db).mean(dtype=float)
            results.append((se, time_call(partial(solve, timed_gains), 0.3) / len(timed_gains)))
        (multistart_se, multistart_s), *search_results = results
        cells = []
        for se, duration_s in search_results:
            cells += [f"{100 * (se / multistart_se - 1):.2f}", f"{duration_s / multistart_s:.2f}"]
        label = f"{cell_count:,} cells" + (f", {sinr_cap_db} dB cap" if sinr_cap_db else "")
        print_row(label, problem_count, format_duration(multistart_s), *cells)


def compare_on_published_bands() -> None:
    print_header("Nasir and Guo's bands, SE", "Their FP", "Their policy", "`fp`", "`greedy`", "`search`")
    for sizes, published in MULTIBAND_RESULTS.items():
        trace = generate_trace(*sizes)
        gains, serving, noise_w = trace["gains"], trace["serving"], trace["noise_w"]
        cells = []
        for solver in (rc.fp, partial(rc.greedy, sinr_cap_db=30), partial(rc.search, sinr_cap_db=30)):
            power_w = solver(gains, trace["p_max_w"], noise_w, serving=serving, access="one-band")
            cells.append(f"{rc.reward(gains, power_w, noise_w, serving=serving, sinr_cap_db=30).mean():.2f}")
        print_row(sizes, published["fp"], published["policy"], *cells)


def score_search(options: Namespace) -> None:
    if options.optima:
        compare_with_optima(*options.optima)
    else:
        print("\nThe certified optima need --optima.")
    compare_with_multistart()
    compare_on_published_bands()


def score_baselines_against_search(options: Namespace) -> None:
    """Score the baselines in closed loop, by the column that ranks schemes on each network."""
    print_header(
        "% of `search`", "Best rival", "It gets", "Its 5th percentile, with traffic", "`planner`", "`static`"
    )
    for label, (keys, drop_count) in NETWORKS.items():
        # With hundreds of users, `multistart` takes minutes in closed loop, and scores far below the others.
        skipped = {"umi": "multistart", "gaussian": "static"}.get(keys.get("scenario", ""))
        baselines = [name for name in BASELINES if name != skipped]
        slot_count = 400 if "objective" in keys or keys.get("scenario") == "umi" else 32
        if "load_mbps" in keys:
            slot_count = 2000
        scores = popa_tf.compare(
            [], [*baselines, "search"], keys, drops=drop_count, slots=slot_count, seed=SEED
        ).schemes
        cells = {name: f"{scores[name]['pct_best']:.2f}" for name in baselines}
        best = max(baselines, key=lambda name: scores[name]["pct_best"])
        best_p5, search_p5 = (scores[name].get("p5_user_mbps") for name in (best, "search"))
        p5_cell = f"{100 * best_p5 / search_p5:.0f}" if "load_mbps" in keys and search_p5 else ""
        print_row(label, f"`{best}`", cells[best], p5_cell, cells["planner"], cells.get("static", ""))
