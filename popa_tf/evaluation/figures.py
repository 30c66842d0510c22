"""The figures of one comparison."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from popa_tf.config import NETWORK_KEYS
from popa_tf.evaluation.columns import COLUMNS
from popa_tf.evaluation.map import plot_map
from popa_tf.evaluation.results import ComparisonResults
from popa_tf.figures.charts import MeanWithInterval, plot_bars, plot_curves
from popa_tf.figures.style import Palette, add_legend, create_figure, create_palette
from popa_tf.runs.run import Run

CDF_POINT_COUNT = 1000


def plot_comparison(results: ComparisonResults) -> dict[str, Figure]:
    """Return the figures that apply to `results`, keyed by file stem."""
    palette = create_palette([*results.schemes, *results.runs])
    ranked_runs = {name: results.runs[name] for name in results.ranking if name in results.runs}
    figures = {
        "se": _plot_ranking(results, palette),
        "cdf": _plot_rate_cdf(results, palette),
        "learning": _plot_learning_curves(ranked_runs, palette),
        "map": plot_map(results),
    }
    return {stem: figure for stem, figure in figures.items() if figure is not None}


def _plot_ranking(results: ComparisonResults, palette: Palette) -> Figure:
    estimates = {name: results.estimates[name][results.ranked_by] for name in results.ranking}
    values = {name: (estimate.value or 0.0, estimate.ci95) for name, estimate in estimates.items()}
    return plot_bars(values, COLUMNS[results.ranked_by].label, palette=palette)


def _plot_rate_cdf(results: ComparisonResults, palette: Palette) -> Figure:
    bandwidth_hz = results.setting.network.bandwidth_hz
    if bandwidth_hz is None:
        scale, label = 1.0, "A link's mean spectral efficiency (bit/s/Hz)"
    else:
        scale, label = bandwidth_hz / 1e6, "A user's throughput (Mbit/s)"
    with create_figure(2.5) as (figure, axes):
        for name in results.ranking:
            users, style = results.scores[name].user_results, palette[name]
            rates = scale * np.sort(users.active_se[users.had_data] if users.had_data.any() else [0.0])
            indices = np.unique(np.linspace(0, len(rates) - 1, CDF_POINT_COUNT).astype(int))
            x, y = rates[np.r_[0, indices]], np.r_[0, indices + 1] / len(rates)
            axes.step(x, y, where="post", gid=name, color=style.color, linestyle=style.linestyle)
        axes.set(xlabel=label, ylabel="Share of users at or below")
        add_legend(axes)
    return figure


def _plot_learning_curves(runs: Mapping[str, Run], palette: Palette) -> Figure | None:
    """Validation SEs on different channels are not comparable, so each curve is then shifted to end at 0."""
    curves = {name: curve for name, run in runs.items() if (curve := run.get_validation_curve())}
    if not curves:
        return None
    first_key, *other_keys = (_get_validation_key(runs[name]) for name in curves)
    are_comparable = all(key == first_key for key in other_keys)
    series: dict[str, dict[int, MeanWithInterval]] = {}
    for name, curve in curves.items():
        offset = 0.0 if are_comparable else curve[max(curve)]
        series[name] = {update: (se - offset, None) for update, se in curve.items()}
    suffix = "(bit/s/Hz per link)" if are_comparable else "less the run's last (bit/s/Hz)"
    return plot_curves(series, "Update", f"Validation SE {suffix}", palette)


def _get_validation_key(run: Run) -> list[object]:
    """Return all the values that determine a run's validation channels."""
    keys = (*NETWORK_KEYS, "seed", "validation_drops")
    return [run.deployment is None, *(getattr(run.config, key) for key in keys)]
