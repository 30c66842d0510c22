"""Aggregation of each seed's scores into means over seeds, with 95% confidence intervals."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from popa_tf.evaluation.statistics import Estimate, compute_ci95

if TYPE_CHECKING:
    from popa_tf.figures.charts import MeanWithInterval

type Point = dict[str, Any]
"""The values of the varied keys, and the seed."""


@dataclass(frozen=True)
class ChannelSampling:
    """How one seed's test channels were sampled, which determines how seeds can be pooled."""

    drop_count: int
    is_recorded: bool = False
    """Whether the drops or slots come from a file, and so are the same for every seed."""
    user_reuse: float = 0.0
    """The number of users drawn, divided by the number of independent users in a finite pool."""


@dataclass(frozen=True)
class SchemeResult:
    """The scores of one scheme at one point."""

    point: Point
    scheme: str
    columns: dict[str, Any]
    samples: dict[str, np.ndarray]
    """The independent samples of each column that has any."""
    ranked_by: str
    best: Estimate
    """The score of `search` in the column `ranked_by`."""
    sampling: ChannelSampling

    def to_row(self) -> dict[str, Any]:
        return self.point | {"scheme": self.scheme} | self.columns


def format_point(point: Mapping[str, Any]) -> str:
    """Return a label such as "cells=4 seed=0"."""
    return " ".join(f"{key}={value}" for key, value in point.items())


def remove_seed(point: Point) -> dict[str, Any]:
    return {key: value for key, value in point.items() if key != "seed"}


def group_seeds(
    results: Iterable[SchemeResult], keys: Sequence[str]
) -> dict[tuple[Any, ...], list[SchemeResult]]:
    """Group the results that differ only in their seed, by the values of `keys` and then the scheme."""
    groups = defaultdict(list)
    for result in results:
        values = (result.point[key] for key in keys)
        hashable_values = (value if isinstance(value, int | float | str) else str(value) for value in values)
        groups[*hashable_values, result.scheme].append(result)
    return groups


def average_seeds(results: Sequence[SchemeResult], column: str, pool: bool) -> MeanWithInterval | None:
    """Return the mean of `column` over `results`, one for each seed, or None if any lacks the column.

    With `pool`, the seeds differ only in their test channels, so all their drops are samples of one
    population. Otherwise each seed trained its own run, and is one sample.
    """
    if any(result.columns.get(column) is None for result in results):
        return None
    pooled = _pool_column(results, column)
    values = np.array([result.columns[column] for result in results], float)
    # Seeds with identical scores, such as a baseline's on a trace, are a single sample.
    seed_ci95 = compute_ci95(values) if np.ptp(values) > 0 else None
    shares_data = results[0].sampling.is_recorded or results[0].sampling.user_reuse > 0
    if pool or seed_ci95 is None:
        uses_pooled_interval = pooled.samples is not None or shares_data or not pooled.value
        half_width = pooled.ci95 if uses_pooled_interval else seed_ci95
        return None if pooled.value is None else (pooled.value, half_width)
    if shares_data:
        # The spread between runs does not include the uncertainty from the file's finite size.
        return float(values.mean()), None if pooled.ci95 is None else float(np.hypot(pooled.ci95, seed_ci95))
    return float(values.mean()), seed_ci95


def _pool_column(results: Sequence[SchemeResult], column: str) -> Estimate:
    """Return `column` as one comparison on all seeds' drops would give it. Ratios are paired by drop."""
    ranked_by, sampling = results[0].ranked_by, results[0].sampling
    if column == "pct_fp":
        mean_se = _pool_column(results, "mean_se")
        return mean_se.compute_percentage_of(mean_se.subtract(_pool_column(results, "vs_fp_se")))
    if column == "pct_best":
        best = _pool_estimates([result.best for result in results], ranked_by, sampling)
        return _pool_column(results, ranked_by).compute_percentage_of(best)
    estimates = [Estimate(result.columns[column], result.samples.get(column)) for result in results]
    return _pool_estimates(estimates, column, sampling)


def _pool_estimates(estimates: Sequence[Estimate], column: str, sampling: ChannelSampling) -> Estimate:
    if len(estimates) == 1:
        return estimates[0]
    values = np.array([estimate.value for estimate in estimates], float)
    samples = [estimate.samples for estimate in estimates if estimate.samples is not None]
    value = float(values[0] if np.ptp(values) == 0 else values.mean())
    if column == "geomean_se":
        if values.min() <= 0:
            return Estimate(0.0)
        # A geometric mean is pooled as an arithmetic mean of logarithms.
        value = float(np.exp(np.log(values).mean()))
        samples = [
            value * (seed_samples / seed_value + np.log(seed_value / value))
            for seed_samples, seed_value in zip(samples, values, strict=False)
        ]
    if len(samples) < len(estimates):
        return Estimate(value)
    if sampling.is_recorded:
        # Every seed has the same drops or slots, so more seeds add no samples.
        return Estimate(value, np.mean(samples, axis=0) if len(set(map(len, samples))) == 1 else None)
    if sampling.drop_count == 1:
        # The samples of a single drop are blocks of slots, which are correlated through that drop.
        samples = [seed_samples.mean(keepdims=True) for seed_samples in samples]
    # Each further seed draws the users of a finite pool again, which widens the interval.
    inflation = np.sqrt((1 + len(estimates) * sampling.user_reuse) / (1 + sampling.user_reuse))
    return Estimate(value, value + inflation * (np.concatenate(samples) - value))


def compute_curves(
    results: Iterable[SchemeResult], keys: Sequence[str], column: str, pool: bool
) -> dict[tuple[str, str], dict[Any, MeanWithInterval]]:
    """Return the mean of `column` against the first of `keys`, by scheme and by a label of the other keys."""
    curves: dict[tuple[str, str], dict[Any, MeanWithInterval]] = defaultdict(dict)
    for (x, *values, scheme), seed_results in group_seeds(results, keys).items():
        pairs = zip(keys[1:], values, strict=True)
        variant = ", ".join(f"{key}={value}" for key, value in pairs if (key, value) != ("preset", scheme))
        if mean := average_seeds(seed_results, column, pool):
            curves[scheme, variant][x] = mean
    return dict(curves)


def format_mean(mean: MeanWithInterval | None, decimals: int, with_interval: bool = True) -> str:
    """Return text such as "3.71 ± 0.12". It is empty for None."""
    if mean is None:
        return ""
    value, half_width = mean
    return f"{value:.{decimals}f}" + (f" ± {half_width:.{decimals}f}" if half_width and with_interval else "")
