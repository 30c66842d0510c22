"""The numerical results of one comparison."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from popa_tf.config import validate_choice
from popa_tf.evaluation.statistics import Estimate
from popa_tf.notes import Note
from popa_tf.policy import PRETRAINED
from popa_tf.runs.run import Run
from popa_tf.schemes.scheme import CsiRequirement
from popa_tf.schemes.score import Score
from popa_tf.sources.network_setup import NetworkSetup

RIVAL_KEYS = ("rival", "difference", "ci95", "significant")
"""The attributes of a `PairedDifference`, which are also its documented JSON keys."""


class CsiLabel(NamedTuple):
    short: str
    """For a table."""
    long: str


def get_csi_label(csi: CsiRequirement, is_delayed: bool) -> CsiLabel:
    """Return the display text of `csi`, on a network whose measurements are delayed or not."""
    if csi == CsiRequirement.DELAYED_GLOBAL and not is_delayed:
        return CsiLabel("all gains", "all, measured")
    return {
        CsiRequirement.NONE: CsiLabel("nothing", "nothing"),
        CsiRequirement.TDMA_SCHEDULE: CsiLabel("its turn", "its turn"),
        CsiRequirement.LOCAL: CsiLabel("own slot", "own last slot" if is_delayed else "own slot"),
        CsiRequirement.HISTORICAL: CsiLabel("history", "past reports"),
        CsiRequirement.STATISTICAL: CsiLabel("means", "mean gains"),
        CsiRequirement.NEIGHBOUR_REPORTS: CsiLabel("reports", "own + reports"),
        CsiRequirement.DELAYED_GLOBAL: CsiLabel("all, late", "all gains, late"),
        CsiRequirement.PERFECT_GLOBAL: CsiLabel("all, now", "all gains, now"),
    }[csi]


@dataclass(frozen=True)
class PairedDifference:
    """A scheme − the scheme named `rival`, in the column that ranks, with its 95% half-width."""

    rival: str
    difference: float
    ci95: float | None

    @property
    def significant(self) -> bool:
        return self.ci95 is not None and abs(self.difference) > self.ci95


@dataclass(frozen=True, repr=False, eq=False)
class ComparisonResults:
    """Schemes scored on identical channels, keyed by name. Spectral efficiencies are in bit/s/Hz per link."""

    config: dict[str, Any]
    """The network's config, the drops, slots, warm-up and seed used, and what was read from files."""
    schemes: dict[str, dict[str, Any]]
    """Each scheme's columns, such as mean_se, ci95 and pct_best."""
    scores: dict[str, Score]
    """The arrays from which the columns are computed."""
    estimates: dict[str, dict[str, Estimate]]
    """Each scheme's columns, with their samples."""
    csi: dict[str, CsiRequirement]
    baselines: tuple[str, ...]
    """The names of the schemes that are built-in baselines."""
    diagnostics: list[Note]
    user_reuse: float
    """Users drawn / independent users in a finite pool. Intervals are scaled by √(1 + user_reuse)."""
    setting: NetworkSetup
    runs: dict[str, Run]

    @property
    def notes(self) -> list[str]:
        """The text of each note: what you must know to trust the numbers."""
        return [str(note.text) for note in self.diagnostics]

    @property
    def knows(self) -> dict[str, str]:
        """A description of the CSI that each scheme needs."""
        is_delayed = self.setting.network.measurement.delay_slots > 0
        return {name: get_csi_label(csi, is_delayed).long for name, csi in self.csi.items()}

    @property
    def ranked_by(self) -> str:
        """The column that reports the objective's utility: mean_se, geomean_se or user_mbps."""
        return self.setting.network.objective.ranked_by

    @cached_property
    def ranking(self) -> list[str]:
        """The schemes' names in decreasing order of utility. Ties are broken by mean SE."""
        objective = self.setting.network.objective

        def compute_sort_key(name: str) -> tuple[float, float]:
            utility = objective.compute_utility(self.scores[name].user_results, with_penalty=False)
            return utility, self.schemes[name]["mean_se"]

        return sorted(self.schemes, key=compute_sort_key, reverse=True)

    @cached_property
    def rivals(self) -> dict[str, list[PairedDifference]]:
        """For each scheme that is not a baseline, its paired differences from those that it should beat.

        These are the best baseline that needs no more CSI than it does, the best baseline that needs no more
        than delayed global CSI, and `pretrained` if that was scored.
        """
        return {name: self._pair_with_rivals(name) for name in self.ranking if name not in self.baselines}

    def difference(self, one: str, other: str, column: str = "mean_se") -> tuple[float | None, float | None]:
        """Return the paired difference `one` − `other` in `column`, and its 95% half-width."""
        for name in (one, other):
            validate_choice("scheme", name, self.schemes)
        validate_choice("column", column, self.estimates[one])
        paired = self.estimates[one][column].subtract(self.estimates[other][column])
        return paired.value, paired.ci95

    def to_json(self) -> str:
        """Return the text that `popa compare --json` prints."""
        schemes = {name: dict(row) for name, row in self.schemes.items()}
        for name, differences in self.rivals.items():
            schemes[name]["rivals"] = [
                {key: getattr(pair, key) for key in RIVAL_KEYS} for pair in differences
            ]
        for name, score in self.scores.items():
            if score.plan_w is not None:
                schemes[name]["set_power_w"] = score.plan_w.tolist()
        document = {"config": self.config, "schemes": schemes, "notes": self.notes}
        return json.dumps(document, indent=2, allow_nan=False)

    def _pair_with_rivals(self, name: str) -> list[PairedDifference]:
        baselines = [other for other in self.ranking if other in self.baselines]
        rivals = []
        for max_csi in (self.csi[name], max(self.csi[name], CsiRequirement.DELAYED_GLOBAL)):
            rivals += [baseline for baseline in baselines if self.csi[baseline] <= max_csi][:1]
        if PRETRAINED in self.schemes and name != PRETRAINED:
            rivals.append(PRETRAINED)
        pairs = {rival: self.difference(name, rival, self.ranked_by) for rival in rivals}
        return [
            PairedDifference(rival, value, ci95)
            for rival, (value, ci95) in pairs.items()
            if value is not None
        ]
