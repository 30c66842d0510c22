"""The figures, table and raw numbers of `reproduce`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from popa_tf.evaluation.columns import COLUMNS
from popa_tf.evaluation.statistics import compute_ci95
from popa_tf.io.atomic import write_text_atomically
from popa_tf.io.tables import ResultTable, write_csv, write_records
from popa_tf.runs.run import Run
from popa_tf.studies.aggregation import SchemeResult, average_seeds, compute_curves, format_mean, group_seeds
from popa_tf.studies.study import Study, StudyResult

if TYPE_CHECKING:
    from popa_tf.figures.charts import Curves, MeanWithInterval

SMOOTHING_UPDATES = 10

_FIGURE_STEMS = ("figure5_clip", "figure6_se", "figure7_decisions", "cells", "doppler")
FILE_NAMES = (
    "table.tex",
    *(f"{stem}.csv" for stem in ("schemes", "cells", "doppler", "clip")),
    *(f"{stem}.{suffix}" for stem in _FIGURE_STEMS for suffix in ("png", "pdf")),
)
HEADERS = {
    "mean_se": "SE (bit/s/Hz)",
    "pct_best": "% of best",
    "pct_fp": "% of FP",
    "pct_over_max": "% above max",
    "starved_share": "Starved",
    "decisions_per_s": "Decisions/s",
}


@dataclass(frozen=True)
class ReproductionData:
    """The scores on the paper's network, against the number of cells, and against the Doppler frequency."""

    scheme_results: list[SchemeResult]
    cell_results: list[SchemeResult]
    doppler_results: list[SchemeResult]
    decision_us: dict[tuple[str, int], float]
    """By scheme and seed."""
    clip_runs: dict[tuple[float, int], Path]
    """The runs of the preset `paper`, by clip range and seed."""


@dataclass(frozen=True, repr=False, eq=False)
class ReproductionResult(StudyResult):
    """The scores of every preset and baseline on the paper's network."""

    means: dict[str, dict[str, MeanWithInterval]]
    """By scheme, best first, and by the keys of `HEADERS`: the mean over seeds and its 95% half-width."""

    def table(self) -> ResultTable:
        """Return `means` as a table."""
        rows = [
            [scheme, *(_format_cell(column, row.get(column)) for column in HEADERS)]
            for scheme, row in self.means.items()
        ]
        caption = "Means with 95% intervals over the seeds, or over the channels of one seed. Best is search."
        return ResultTable(["Scheme", *HEADERS.values()], rows, caption=caption, notes=self.notes)


def _format_cell(column: str, mean: MeanWithInterval | None) -> str:
    if mean is not None and column == "decisions_per_s":
        return f"{float(f'{mean[0]:.2g}'):,.0f}"
    if mean is not None and column == "starved_share":
        return f"{mean[0]:.0%}"
    return format_mean(mean, 2 if column == "mean_se" else 1, with_interval=column in ("mean_se", "pct_best"))


def write_report(directory: Path, data: ReproductionData, study: Study) -> ReproductionResult:
    """Write those of `FILE_NAMES` that have data into the empty `directory`, and return the summary."""
    from popa_tf.figures.charts import plot_bars, plot_curves
    from popa_tf.figures.style import format_axis_label, save_figure

    scheme_results = _add_paper_columns(data)
    means = {
        scheme: {column: mean for column in HEADERS if (mean := average_seeds(results, column, pool=False))}
        for (scheme,), results in group_seeds(scheme_results, []).items()
    }
    means = dict(sorted(means.items(), key=lambda item: -item[1]["mean_se"][0]))
    summary = ReproductionResult(means, note_messages=study.notes, failure_messages=study.failures)
    if not means:
        return summary

    write_records(directory / "schemes.csv", [result.to_row() for result in scheme_results])
    write_text_atomically(directory / "table.tex", summary.table().to_latex())
    mean_se = {scheme: row["mean_se"] for scheme, row in means.items()}
    save_figure(plot_bars(mean_se, COLUMNS["mean_se"].label), directory / "figure6_se")
    rates = {scheme: row["decisions_per_s"] for scheme, row in means.items() if "decisions_per_s" in row}
    figure = plot_bars(rates, "Decisions for the whole network (1/s)", log=True)
    save_figure(figure, directory / "figure7_decisions")
    experiments = ("cells", "cells", data.cell_results), ("doppler", "doppler_hz", data.doppler_results)
    for stem, key, results in experiments:
        if results:
            write_records(directory / f"{stem}.csv", [result.to_row() for result in results])
            curves = compute_curves(results, [key], "pct_fp", pool=False)
            named_curves = {scheme: curve for (scheme, _), curve in curves.items()}
            figure = plot_curves(named_curves, format_axis_label(key), "Spectral efficiency (% of FP)")
            save_figure(figure, directory / stem)
    if rewards := {key: Run(path).metrics["reward"] for key, path in sorted(data.clip_runs.items())}:
        rows = ([*key, *step] for key, reward in rewards.items() for step in enumerate(reward.tolist(), 1))
        write_csv(directory / "clip.csv", ["clip", "seed", "update", "reward"], rows)
        x_label = f"Update (means of {SMOOTHING_UPDATES})"
        figure = plot_curves(_smooth_rewards(rewards), x_label, "Reward (bit/s/Hz)")
        save_figure(figure, directory / "figure5_clip")
    return summary


def _add_paper_columns(data: ReproductionData) -> list[SchemeResult]:
    """Return `scheme_results` with the paper's two metrics: the gain over `max`, and the decision rate."""
    groups = group_seeds(data.scheme_results, ["seed"])
    extended = []
    for result in data.scheme_results:
        seed = result.point["seed"]
        decision_us, [max_result] = data.decision_us[result.scheme, seed], groups[seed, "max"]
        paper_columns = {
            "pct_over_max": 100 * (result.columns["mean_se"] / max_result.columns["mean_se"] - 1),
            "decisions_per_s": 1e6 / decision_us if decision_us else None,
        }
        extended.append(replace(result, columns=result.columns | paper_columns))
    return extended


def _smooth_rewards(rewards: Mapping[tuple[float, int], np.ndarray]) -> Curves:
    """For each clip range, return the mean reward over the seeds in each window of updates."""
    rewards_by_label = defaultdict(list)
    for (clip, _), reward in rewards.items():
        rewards_by_label[f"ε = {clip:g}"].append(reward)
    curves: dict[str, dict[int, MeanWithInterval]] = defaultdict(dict)
    for label, seed_rewards in rewards_by_label.items():
        for end in range(SMOOTHING_UPDATES, len(seed_rewards[0]) + 1, SMOOTHING_UPDATES):
            window_means = np.array(seed_rewards)[:, end - SMOOTHING_UPDATES : end].mean(axis=1)
            curves[label][end] = float(window_means.mean()), compute_ci95(window_means)
    return curves
