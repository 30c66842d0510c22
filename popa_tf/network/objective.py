"""Objectives: the utility of users' time-averaged results. `rc.Network` updates the per-slot weights."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from popa_tf.config import Config

SHORTFALL_PENALTY_SE = 10.0
"""Under min-rate, the penalty in bit/s/Hz for a user with zero rate. It falls linearly to 0 at the target."""
MIN_MEAN_RATE_SE = 1e-12
"""Keeps the logarithm of the mean throughput finite when nothing was served."""


@dataclass(frozen=True)
class UserResults:
    """Each user's time-averaged results, [..., user]."""

    se: np.ndarray
    """The served spectral efficiency in bit/s/Hz."""
    activity: np.ndarray | None = None
    """The fraction of slots in which the user had data. None with full buffers."""

    @property
    def had_data(self) -> np.ndarray:
        return np.broadcast_to(True, self.se.shape) if self.activity is None else self.activity > 0

    @property
    def active_se(self) -> np.ndarray:
        """The SE over the slots in which the user had data (throughput / bandwidth); 0 if there were none."""
        return self.se if self.activity is None else self.se / np.where(self.had_data, self.activity, 1)


@dataclass(frozen=True)
class Objective:
    """The sum-rate objective, and the base class of the others."""

    has_traffic: bool = False

    name: ClassVar[str] = "sum"
    is_weighted: ClassVar[bool] = False
    """Whether a user's weight depends on its past rates."""
    warmup_slot_count: ClassVar[int] = 50
    """The number of unscored slots in which running means and weights converge."""
    comparison_warmup_slot_count: ClassVar[int | None] = None
    """A longer warm-up for comparisons, if the weights converge too slowly for training to wait."""
    full_buffer_column: ClassVar[str] = "mean_se"

    @property
    def ranked_by(self) -> str:
        """The column of a comparison that reports the utility, as a monotonic function of it."""
        return "user_mbps" if self.has_traffic else self.full_buffer_column

    @property
    def geomean_floor_se(self) -> float:
        """The floor on SE in the geometric mean, so that one user in outage cannot zero a ranking."""
        return 1e-3 if self.ranked_by == "geomean_se" else 0.0

    def get_simulator_options(self) -> dict[str, Any]:
        """Return the keyword arguments that select this objective's weights in `rc.Network`."""
        return {"objective": self.name}

    def compute_utility(self, results: UserResults, *, with_penalty: bool = True) -> float:
        """Return the utility that validation, fixed plans and rankings maximise, over all users in `results`.

        With traffic, it is the logarithm of the mean throughput of the users that had data, in bit/s/Hz.
        `with_penalty=False` omits the penalty for missed constraints, which a table reports in a column.
        """
        if self.has_traffic:
            mean_rate = results.active_se.sum() / max(np.count_nonzero(results.had_data), 1)
            return float(np.log(max(mean_rate, MIN_MEAN_RATE_SE)))
        penalty = self._compute_penalty(results) if with_penalty else 0.0
        return self._compute_full_buffer_utility(results) - penalty

    def compute_columns(self, results: UserResults) -> dict[str, float]:
        """Return the columns that this objective adds to a comparison."""
        return {}

    def _compute_full_buffer_utility(self, results: UserResults) -> float:
        return float(results.se.mean(dtype=np.float64))

    def _compute_penalty(self, results: UserResults) -> float:
        return 0.0


@dataclass(frozen=True)
class ProportionalFair(Objective):
    """The mean of the logarithms of the users' SE."""

    name = "fair"
    is_weighted = True
    warmup_slot_count = 200
    full_buffer_column = "geomean_se"

    def _compute_full_buffer_utility(self, results: UserResults) -> float:
        return float(np.log(np.maximum(results.se, self.geomean_floor_se)).mean(dtype=np.float64))


@dataclass(frozen=True)
class MinRate(Objective):
    """The sum rate, subject to a minimum time-averaged SE for each user."""

    targets_se: float | tuple[float, ...] = 1.0
    """In bit/s/Hz: one for all users, or one for each."""

    name = "min-rate"
    is_weighted = True
    warmup_slot_count = 200
    comparison_warmup_slot_count = 1000  # A weight increases by at most 0.06 per slot.

    def get_simulator_options(self) -> dict[str, Any]:
        return {"objective": self.name, "min_rate": self.targets_se}

    def compute_columns(self, results: UserResults) -> dict[str, float]:
        return {"miss_share": float(np.mean(results.se < np.asarray(self.targets_se)))}

    def _compute_penalty(self, results: UserResults) -> float:
        targets_se = np.asarray(self.targets_se)
        relative_shortfall = np.maximum(targets_se - results.se, 0) / np.maximum(targets_se, 1e-9)
        return SHORTFALL_PENALTY_SE * float(relative_shortfall.mean())


def create_objective(config: Config) -> Objective:
    """Return the objective that `config.objective` names."""
    has_traffic = config.load_mbps is not None
    if config.objective == "min-rate":
        return MinRate(has_traffic, config.min_rate)
    return ProportionalFair(has_traffic) if config.objective == "fair" else Objective(has_traffic)
