"""`compare`: validate the arguments, select schemes and channels, plan the sizes, score, and report."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import rust_channel as rc
from popa_tf.config import NETWORK_KEYS, ConfigLike
from popa_tf.evaluation import diagnostics, selection
from popa_tf.evaluation.budget import COST_PER_SECOND, RequestedSizes, plan_workload
from popa_tf.evaluation.columns import create_row, estimate_columns
from popa_tf.evaluation.comparison import Comparison
from popa_tf.evaluation.files import replace_comparison_files, write_comparison_files
from popa_tf.evaluation.selection import RunsArgument, SchemesArgument, SchemeSelection
from popa_tf.evaluation.statistics import Estimate
from popa_tf.evaluation.timing import measure_decision_times_us
from popa_tf.runs.held_out import TestSet, select_test_set
from popa_tf.runs.run import Run
from popa_tf.schemes.baselines import BASELINES
from popa_tf.schemes.scheme import CsiRequirement
from popa_tf.schemes.scoring import ProgressCallback, score_schemes
from popa_tf.sources.network_setup import NetworkSetup
from popa_tf.sources.source import Episodes


def compare(
    runs: RunsArgument = (),
    schemes: SchemesArgument = None,
    config: ConfigLike = None,
    *,
    drops: int | None = None,
    slots: int | None = None,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    progress: ProgressCallback = lambda fraction: None,
    timing: bool = True,
) -> Comparison:
    """Score runs and schemes on identical channels that no run trained or validated on.

    Args:
        runs: run directories, or a mapping from names to them.
        schemes: built-in names, "module:name", or functions declared with `scheme`. By default, the
            paper's baselines, and the stronger ones that fit the time budget.
        config: the keys in which the network differs from the runs' own, or a whole `Config`.
        drops, slots: how many to score; by default a few seconds of work, or all of a file.
        seed: selects the test channels.
        out: a directory for the tables, raw numbers and figures. It is validated before scoring.
        progress: called with the fraction of the work that is complete.
        timing: whether to measure `decision_us`, which is otherwise None.
    """
    selection.validate_sizes(drops, slots, seed)
    # NumPy integers are not JSON-serialisable.
    sizes = RequestedSizes(drops and int(drops), slots and int(slots), int(seed))
    request = create_request(runs, schemes, config)
    if out is None:
        return run_comparison(request, sizes, progress, timing)
    with replace_comparison_files(out, request.test_set.setup.config) as staging_directory:
        comparison = run_comparison(request, sizes, progress, timing)
        write_comparison_files(comparison, staging_directory)
    return comparison


@dataclass(frozen=True)
class ComparisonRequest:
    """The resolved runs, schemes and config of `compare`."""

    test_set: TestSet
    selection: SchemeSelection
    runs: dict[str, Run]


def create_request(runs: RunsArgument, schemes: SchemesArgument, config: ConfigLike) -> ComparisonRequest:
    """Validate and resolve the arguments of `compare`, without simulating anything."""
    requested = selection.resolve_schemes(selection.DEFAULT_SCHEMES if schemes is None else schemes)
    user_schemes = selection.list_user_schemes(requested)
    named_runs = selection.open_named_runs(runs, [scheme.name for scheme in user_schemes])
    test_set = select_test_set(named_runs, config, user_schemes)
    selected = selection.select_schemes(requested, named_runs, test_set.setup)
    # A scheme with historical CSI is fitted on a file's training split, as a run is.
    fitted_names = [scheme.name for scheme in selected.required if scheme.csi == CsiRequirement.HISTORICAL]
    return ComparisonRequest(test_set.hold_out_training_split(fitted_names), selected, named_runs)


def estimate_duration_s(runs: RunsArgument, schemes: SchemesArgument) -> float:
    """Estimate the seconds that a comparison of default size takes with this machine's threads."""
    request = create_request(runs, schemes, None)
    workload = plan_workload(request.test_set, request.selection, RequestedSizes())
    return workload.cost / COST_PER_SECOND / rc.get_threads()


def run_comparison(
    request: ComparisonRequest, sizes: RequestedSizes, progress: ProgressCallback, timing: bool
) -> Comparison:
    """Plan the sizes, score the schemes, and compute their columns and notes."""
    test_set, seed = request.test_set, sizes.seed
    setup, network = test_set.setup, test_set.setup.network
    workload = plan_workload(test_set, request.selection, sizes)
    episodes = workload.episodes
    schemes = sorted(workload.schemes, key=lambda scheme: scheme.name in request.runs)
    sample = episodes.sample_gains()
    network.validate_peak_snr(sample.gains)

    # FP is the reference of several columns, so it is scored even if it is not shown.
    scored = schemes if BASELINES["fp"] in schemes else [*schemes, BASELINES["fp"]]
    all_scores = score_schemes(scored, setup, episodes, seed, "test", progress)
    all_estimates = [estimate_columns(score, network, episodes.user_reuse) for score in all_scores]
    names = [scheme.name for scheme in schemes]
    scores = dict(zip(names, all_scores, strict=False))
    estimates = dict(zip(names, all_estimates, strict=False))
    baselines = tuple(scheme.name for scheme in schemes if selection.is_baseline(scheme))
    ranked_by = network.objective.ranked_by
    fp_se = all_estimates[scored.index(BASELINES["fp"])]["mean_se"]
    best = estimates["search"][ranked_by] if "search" in baselines else Estimate(None)
    for columns in estimates.values():
        columns["pct_fp"] = columns["mean_se"].compute_percentage_of(fp_se)
        columns["vs_fp_se"] = columns["mean_se"].subtract(fp_se)
        columns["pct_best"] = columns[ranked_by].compute_percentage_of(best)

    times_us = measure_decision_times_us(schemes, setup, episodes, seed) if timing else {}
    handover_count = all_scores[0].handover_count
    handovers = {"handovers": handover_count} if handover_count or setup.config.speed_kmh is not None else {}
    rows = {name: create_row(estimates[name], decision_us=times_us.get(name), **handovers) for name in names}
    return Comparison(
        config=_describe_config(setup, episodes, seed),
        schemes=rows,
        scores=scores,
        estimates=estimates,
        csi={scheme.name: scheme.csi for scheme in schemes},
        baselines=baselines,
        diagnostics=[
            *test_set.notes,
            *episodes.notes,
            *request.selection.notes,
            *workload.notes,
            *diagnostics.check_config(setup, test_set.overridden_keys),
            *diagnostics.check_policies(schemes, request.runs, network, sample),
            *diagnostics.check_snr(setup, sample),
            *diagnostics.check_scores(scores, network, episodes),
        ],
        user_reuse=episodes.user_reuse,
        setting=setup,
        runs=request.runs,
    )


def _describe_config(setup: NetworkSetup, episodes: Episodes, seed: int) -> dict[str, Any]:
    """Return `Comparison.config`."""
    return {key: getattr(setup.config, key) for key in NETWORK_KEYS} | {
        "drops": episodes.drop_count,
        "slots": episodes.slot_count,
        "warmup_slots": episodes.warmup_slot_count,
        "seed": seed,
        "links": setup.network.user_count,
        "stations": setup.network.station_count,
        "station_names": setup.network.station_names,
        "ranked_by": setup.network.objective.ranked_by,
        "scored_on": episodes.description,
        "read": [line for summary in setup.read_summaries for line in summary.format_lines()],
    }
