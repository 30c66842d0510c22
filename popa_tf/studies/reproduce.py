"""`reproduce`: the jobs behind every comparison in section 5 of the paper."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

from popa_tf.config import Config, validate_integer
from popa_tf.evaluation.compare import compare
from popa_tf.evaluation.selection import SHORT_SCHEMES
from popa_tf.io.output_directory import replace_output_files
from popa_tf.studies.aggregation import Point, remove_seed
from popa_tf.studies.executors import Executor, Local
from popa_tf.studies.jobs import ScoringOptions
from popa_tf.studies.reproduce_result import FILE_NAMES, ReproductionData, ReproductionResult, write_report
from popa_tf.studies.study import JobProgressCallback, PointScoring, Study

TRAINED_PRESETS = ("paper", "ddpg", "site", "shared", "cooperative")
SHARED_ACTOR_PRESETS = ("shared", "cooperative")
SCHEMES = (
    *("max", "random", "round-robin", "fp-delayed", "fp"),
    *("pretrained", "static", "planner", "multistart", "search"),
)


@dataclass(frozen=True)
class ReproductionGrid:
    """The points and sizes of a reproduction."""

    seed_count: int
    clips: tuple[float, ...]
    cell_counts: tuple[int, ...]
    dopplers_hz: tuple[float, ...]
    update_counts: dict[str, int] | None = None
    """By preset. None keeps the presets' own."""
    drop_count: int | None = None


FULL_GRID = ReproductionGrid(
    seed_count=5,
    clips=(0.05, 0.1, 0.2, 0.4),
    cell_counts=(4, 9, 16, 36, 64, 144, 256),
    dopplers_hz=(1, 2, 5, 10, 15, 20, 40),
)
QUICK_GRID = ReproductionGrid(
    seed_count=1,
    clips=(0.1, 0.2),
    cell_counts=(4, 16, 64),
    dopplers_hz=(2, 10, 20),
    update_counts={"paper": 50, "ddpg": 40, "site": 200, "shared": 200, "cooperative": 100},
    drop_count=10,
)


def reproduce(
    out: str | PathLike[str],
    *,
    seeds: int | None = None,
    quick: bool = False,
    executor: Executor | None = None,
    progress: JobProgressCallback = lambda completed_count, job_count: None,
) -> ReproductionResult:
    """Train every preset, and write the paper's figures, a LaTeX table and the raw numbers to `out`.

    Args:
        out: the output directory. Jobs with an up-to-date result there are skipped.
        seeds: the number of seeds; by default 5, or 1 with `quick`.
        quick: use short trainings and few points, to check the pipeline.
        executor, progress: as for `sweep`.
    """
    grid = QUICK_GRID if quick else FULL_GRID
    seed_count = grid.seed_count if seeds is None else seeds
    validate_integer("seeds", seed_count, 1, 1000)
    with replace_output_files(out, "reproduce", FILE_NAMES) as staging_directory:
        study = Study(Path(out).absolute(), executor or Local(), progress)
        return write_report(staging_directory, _run_study(study, grid, range(seed_count)), study)


def _run_study(study: Study, grid: ReproductionGrid, seeds: range) -> ReproductionData:
    default_clip = Config().clip
    recipes: list[Point] = [{"preset": preset} for preset in TRAINED_PRESETS]
    recipes += [{"preset": "paper", "clip": clip} for clip in grid.clips if clip != default_clip]
    points = [recipe | {"seed": seed} for recipe in recipes for seed in seeds]
    trainings = [(point, study.create_training_job(point, _create_config(point, grid))) for point in points]
    study.job_count = len(trainings) + len(seeds) * (1 + len(grid.cell_counts) + len(grid.dopplers_hz))
    study.run_jobs(trainings)
    finished_runs = [(point, job.run_directory) for point, job in trainings if job.is_finished()]

    def select_runs(seed: int, presets: Iterable[str]) -> dict[str, Path]:
        requested = [{"preset": preset, "seed": seed} for preset in presets]
        return {point["preset"]: path for point, path in finished_runs if point in requested}

    def create_scoring(options: ScoringOptions, **point: Any) -> PointScoring:
        seed, settings = point["seed"], remove_seed(point)
        if "cells" in point:
            runs = select_runs(seed, SHARED_ACTOR_PRESETS)
        else:
            # Every preset is scored on the seed's deployment, so that all scores are paired.
            runs, settings["deployment_seed"] = select_runs(seed, TRAINED_PRESETS), seed
        return PointScoring(point, study.create_scoring_job(point, runs, settings, options))

    full = ScoringOptions.from_schemes(SCHEMES, grid.drop_count, None)
    short = ScoringOptions.from_schemes(SHORT_SCHEMES, grid.drop_count, None)
    experiments = (
        [create_scoring(full, seed=seed) for seed in seeds],
        [create_scoring(short, cells=count, seed=seed) for count in grid.cell_counts for seed in seeds],
        [create_scoring(short, doppler_hz=hz, seed=seed) for hz in grid.dopplers_hz for seed in seeds],
    )
    study.run_scorings(chain(*experiments))
    scheme_results, cell_results, doppler_results = map(study.collect_results, experiments)

    # Decisions are timed last, when no worker competes for the cores.
    decision_us: dict[tuple[str, int], float] = {}
    for seed in {result.point["seed"] for result in scheme_results}:
        runs = select_runs(seed, TRAINED_PRESETS)
        timed = compare(runs, SCHEMES, {"deployment_seed": seed}, drops=4, slots=16)
        decision_us |= {(name, seed): row["decision_us"] for name, row in timed.schemes.items()}
    clip_runs = {
        (point.get("clip", default_clip), point["seed"]): path
        for point, path in finished_runs
        if point["preset"] == "paper"
    }
    return ReproductionData(scheme_results, cell_results, doppler_results, decision_us, clip_runs)


def _create_config(point: Point, grid: ReproductionGrid) -> Config:
    updates = {"updates": grid.update_counts[point["preset"]]} if grid.update_counts else {}
    return Config(**point | updates)
