"""`sweep`: training or scoring at every combination of config values and seeds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import product
from math import prod
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from popa_tf.config import (
    NETWORK_KEYS,
    Config,
    ConfigLike,
    get_overrides,
    validate_choice,
    validate_integer,
    validate_key,
)
from popa_tf.errors import Argument, PopaError
from popa_tf.evaluation.selection import (
    SHORT_SCHEMES,
    RunsArgument,
    SchemePreset,
    SchemesArgument,
    list_user_scheme_names,
    open_named_runs,
    resolve_schemes,
    validate_sizes,
)
from popa_tf.io.output_directory import replace_output_files
from popa_tf.runs.held_out import get_network_overrides
from popa_tf.studies.aggregation import Point, format_point, remove_seed
from popa_tf.studies.digests import list_input_paths
from popa_tf.studies.executors import Executor, Local
from popa_tf.studies.jobs import ScoringOptions
from popa_tf.studies.study import JobProgressCallback, PointScoring, Study
from popa_tf.studies.sweep_result import FILE_NAMES, PLOTTABLE_COLUMNS, SweepResult

MAX_POINTS = 100_000


def sweep(
    vary: Mapping[str, Iterable[Any]],
    out: str | PathLike[str],
    *,
    config: ConfigLike = None,
    runs: RunsArgument = (),
    schemes: SchemesArgument = None,
    seeds: int = 3,
    seed: int = 0,
    train: bool | None = None,
    drops: int | None = None,
    slots: int | None = None,
    plot: str | None = None,
    executor: Executor | None = None,
    progress: JobProgressCallback = lambda completed_count, job_count: None,
) -> SweepResult:
    """Score schemes at every combination of `vary`'s values, for `seeds` consecutive seeds from `seed`.

    Args:
        vary: config keys and their values. The first key is the figures' x axis.
        out: the directory for the tables and figures. Points with an up-to-date result there are skipped.
        config: the keys that all points share.
        runs, schemes, drops, slots: as for `compare`. The default schemes are the paper's baselines and the
            strongest others. A user's scheme may be defined anywhere, such as in a notebook.
        train: whether to train a run at each point. That is the default unless there are `runs`, or there
            are `schemes` and only network keys.
        plot: the column of the main figure; by default, the one that the objective ranks by.
        executor: `Local` (the default) or `Slurm`, from `popa_tf.studies.executors`.
        progress: called with the number of completed jobs and the total number.
    """
    validate_sizes(drops, slots, seed)
    shared_keys = get_overrides(config)
    requested = SHORT_SCHEMES if schemes is None else schemes
    scheme_list = requested if isinstance(requested, SchemePreset) else _convert_to_list(requested)
    points = _create_points(vary, shared_keys, seeds, seed)
    if plot is not None:
        validate_choice("column", plot, PLOTTABLE_COLUMNS)
    scheme_names = list_user_scheme_names(resolve_schemes(scheme_list))
    named_runs = open_named_runs(runs, scheme_names)
    if train is None:
        train = not named_runs and (schemes is None or not {*vary, *shared_keys} <= set(NETWORK_KEYS))
    if train and named_runs:
        raise PopaError(t"a sweep either trains or scores runs; omit the runs, or {Argument('train', True)}")
    configs = [Config(**shared_keys | point) for point in points] if train else []
    networks = [] if train else [_resolve_network(point, config, bool(named_runs)) for point in points]
    options = ScoringOptions.from_schemes(scheme_list, drops, slots)

    all_settings = [*configs, *networks, *(run.config for run in named_runs.values())]
    input_paths = {path for settings in all_settings for path in list_input_paths(get_overrides(settings))}
    with replace_output_files(out, "sweep", FILE_NAMES, input_paths) as staging_directory:
        study = Study(Path(out).absolute(), executor or Local(), progress)
        if train:
            scorings, skipped_count = _train_and_score(study, points, configs, options, scheme_names)
        else:
            run_paths = {name: run.path for name, run in named_runs.items()}
            scorings = [
                PointScoring(point, study.create_scoring_job(point, run_paths, network, options))
                for point, network in zip(points, networks, strict=True)
            ]
            study.job_count = len(scorings)
            skipped_count = study.run_scorings(scorings)
        result = SweepResult(
            varied_keys=list(vary),
            results=study.collect_results(scorings),
            has_trained=train,
            skipped=skipped_count,
            plotted_column=plot,
            note_messages=study.notes,
            failure_messages=study.failures,
        )
        if result.results:
            result.write_files(staging_directory)
    return result


def _train_and_score(
    study: Study, points: list[Point], configs: list[Config], options: ScoringOptions, scheme_names: list[str]
) -> tuple[list[PointScoring], int]:
    """Return the scoring of each point that trained, and the number of points that were already trained.

    Runs with the same network and seed share one comparison, so that they are scored on identical channels.
    """
    trainings = list(map(study.create_training_job, points, configs, strict=True))
    indices_by_network = defaultdict(list)
    for index, point in enumerate(points):
        indices_by_network[format_point(_select_network_keys(point))].append(index)
    study.job_count = len(trainings) + len(indices_by_network)
    skipped_count = study.run_jobs(list(zip(points, trainings, strict=True)))

    scoring_by_index = {}
    for indices in indices_by_network.values():
        run_names = {
            index: _format_run_name(points[index], configs[index], scheme_names)
            for index in indices
            if trainings[index].is_finished()
        }
        if not run_names:
            study.job_count -= 1
            continue
        runs = {name: trainings[index].run_directory for index, name in run_names.items()}
        job = study.create_scoring_job(_select_network_keys(points[indices[0]]), runs, {}, options)
        for index, name in run_names.items():
            label = _format_run_name({}, configs[index], scheme_names)
            scoring_by_index[index] = PointScoring(points[index], job, {name: label}, runs.keys() - {name})
    scorings = [scoring_by_index[index] for index in sorted(scoring_by_index)]
    study.run_scorings(scorings)
    return scorings, skipped_count


def _select_network_keys(point: Point) -> Point:
    return {key: value for key, value in point.items() if key in NETWORK_KEYS or key == "seed"}


def _format_run_name(point: Point, config: Config, scheme_names: list[str]) -> str:
    """Return the run's preset, with the keys that distinguish it from the other runs of its comparison."""
    name = f"trained {config.preset_name}" if config.preset_name in scheme_names else config.preset_name
    learner_keys = {key: point[key] for key in point if key not in (*NETWORK_KEYS, "seed", "preset")}
    return f"{name}({format_point(learner_keys)})" if learner_keys else name


def _convert_to_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _create_points(
    vary: Mapping[str, Iterable[Any]], shared_keys: Mapping[str, Any], seed_count: int, first_seed: int
) -> list[Point]:
    validate_integer("seeds", seed_count, 1, MAX_POINTS)
    if not isinstance(vary, Mapping):
        raise PopaError(f"vary must map keys to their values, as in dict(clip=[0.1, 0.2]); got {vary!r}")
    for name in [*vary, *shared_keys]:
        validate_key(name)
    if "seed" in vary or "seed" in shared_keys:
        raise PopaError(t"a sweep sets the key seed; give {Argument('seeds')} and {Argument('seed')} instead")
    grid = [_remove_duplicates(values) for values in vary.values()]
    if not grid or not all(grid):
        raise PopaError(t"give {Argument('vary')} at least one key, and each key at least one value")
    if (point_count := seed_count * prod(map(len, grid))) > MAX_POINTS:
        raise PopaError(f"a sweep may have at most {MAX_POINTS:,} points; got {point_count:,}")
    combinations = product(*grid, range(first_seed, first_seed + seed_count))
    return [dict(zip([*vary, "seed"], values, strict=True)) for values in combinations]


def _remove_duplicates(values: Iterable[Any]) -> list[Any]:
    """Return each value once, as a built-in type. A duplicate would count as an independent sample."""
    unique: dict[Any, Any] = {}
    for value in _convert_to_list(values):
        value = fspath(value) if isinstance(value, PathLike) else value
        value = value.tolist() if hasattr(value, "tolist") else value
        unique.setdefault(value if isinstance(value, int | float) else str(value), value)
    return list(unique.values())


def _resolve_network(point: Point, config: ConfigLike, has_runs: bool) -> ConfigLike:
    """As in `compare`, a `Config` replaces the runs' network, and a mapping overrides some of its keys."""
    settings = get_network_overrides(config) | get_network_overrides(remove_seed(point))
    # With runs, the remaining keys come from them, so only the point's job can validate the combination.
    return settings if has_runs and not isinstance(config, Config) else Config(**settings)
