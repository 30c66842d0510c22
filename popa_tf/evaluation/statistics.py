"""Estimates with confidence intervals.

Each estimate keeps one sample per drop, so that intervals and paired differences are Student's t on those
samples. For a statistic that is not a mean, a sample is the statistic plus that drop's first-order influence
on it (the delta method), so the samples still average to the statistic.
"""

from dataclasses import dataclass

import numpy as np


def compute_ci95(samples: np.ndarray) -> float | None:
    """Return the 95% Student-t half-width of the mean of independent `samples`, or None for fewer than 2."""
    from scipy.special import stdtrit

    if len(samples) < 2:
        return None
    return float(stdtrit(len(samples) - 1, 0.975) * np.std(samples, ddof=1) / np.sqrt(len(samples)))


@dataclass(frozen=True)
class Estimate:
    """A statistic, or None if it is undefined, with its independent samples if it has any."""

    value: float | None
    samples: np.ndarray | None = None

    @property
    def ci95(self) -> float | None:
        return None if self.samples is None else compute_ci95(self.samples)

    def scale_interval(self, factor: float) -> Estimate:
        """Return the estimate with the deviations of its samples, and so its interval, times `factor`."""
        if self.value is None or self.samples is None or factor == 1:
            return self
        return Estimate(self.value, self.value + factor * (self.samples - self.value))

    def subtract(self, other: Estimate) -> Estimate:
        """Return the paired difference self − other."""
        if self.value is None or other.value is None:
            return Estimate(None)
        if self.samples is None or other.samples is None:
            return Estimate(self.value - other.value)
        return Estimate(self.value - other.value, self.samples - other.samples)

    def compute_percentage_of(self, other: Estimate) -> Estimate:
        """Return the paired ratio 100 × self / other."""
        if self.value is None or not other.value:
            return Estimate(None)
        ratio = self.value / other.value
        if self.samples is None or other.samples is None:
            return Estimate(100 * ratio)
        return Estimate(100 * ratio, 100 * (ratio + (self.samples - ratio * other.samples) / other.value))


def estimate_geometric_mean(values: np.ndarray, samples: np.ndarray, floor: float = 0.0) -> Estimate:
    """Estimate the geometric mean of `values` [drop, user], each clipped below at `floor`.

    If `values` has one row, it is the mean of `samples` [sample, user], which then give the interval.
    """
    clipped = np.maximum(values, floor)
    if clipped.min() <= 0:
        return Estimate(0.0)
    logs = np.log(clipped).mean(axis=1, dtype=np.float64)
    value = float(np.exp(logs.mean()))
    influence = ((samples - values) / clipped).mean(axis=1) if len(values) == 1 else logs - logs.mean()
    return Estimate(value, value * (1 + influence))


def estimate_masked_mean(values: np.ndarray, mask: np.ndarray) -> Estimate:
    """Estimate the mean of `values` over the entries where `mask` is true. Both are [drop, user]."""
    sums, counts = np.sum(values, axis=1, where=mask), mask.sum(axis=1)
    if not counts.any():
        return Estimate(None)
    value = float(sums.sum() / counts.sum())
    return Estimate(value, value + (sums - value * counts) / counts.mean() if len(values) > 1 else None)
