"""The conditions that a policy was trained in, and the detection of networks that lie outside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Self

import numpy as np

from popa_tf.network import Network
from popa_tf.sources.source import GainBatch

MARGIN_DB = 5.0
"""How far a level's median may lie beyond the 10th and 90th percentiles of the training links."""


class Level(Enum):
    """A per-link statistic with all stations at full power. The value is its label in messages."""

    RECEIVED_POWER = "received power"
    SINR = "SINR at full power"
    SNR = "SNR"


class CsiTiming(Enum):
    """Whether stations decide on delayed or on current CSI. The value is its label in messages."""

    DELAYED = "late gains"
    CURRENT = "current gains"

    @classmethod
    def from_delay(cls, delay_slots: int) -> CsiTiming:
        return cls.DELAYED if delay_slots else cls.CURRENT


class OutsideTrainingWarning(UserWarning):
    """A policy is running far from the conditions in which it was trained."""


def compute_levels_db(
    gains: np.ndarray, serving: np.ndarray, p_max_w: np.ndarray, noise_w: np.ndarray | float
) -> np.ndarray:
    """Return each `Level` in dB or dBW, [level, link], for gains [..., station, user] and p_max_w [station].

    All leading axes are flattened into the link axis.
    """
    received_w = gains * np.reshape(p_max_w, (-1, 1))
    is_serving = serving[..., None, :] == np.arange(gains.shape[-2])[:, None]
    signal_w = np.where(is_serving, received_w, 0).sum(-2)
    interference_w = np.where(is_serving, 0, received_w).sum(-2)
    levels = np.array([signal_w, signal_w / (interference_w + noise_w), signal_w / noise_w], float)
    return 10 * np.log10(levels.reshape(len(Level), -1) + 1e-40)


def sample_levels_db(network: Network, sample: GainBatch) -> np.ndarray:
    """Return `compute_levels_db` for about 4,096 links of the first band of `sample`."""
    stride = max(1, sample.serving.size // 4096)
    gains, serving = sample.gains[::stride, :, 0], sample.serving[::stride]
    return compute_levels_db(gains, serving, network.p_max_w, network.noise_w)


@dataclass(frozen=True)
class TrainingConditions:
    """The range of networks that training covered."""

    ranges_db: dict[Level, tuple[float, float]]
    """The accepted range of the median, for each level that the actor's inputs depend on."""
    objectives: frozenset[str]
    access_rules: frozenset[str]
    csi_timings: frozenset[CsiTiming]

    @classmethod
    def from_samples(
        cls, networks: Sequence[Network], samples: Sequence[GainBatch], scale_free: bool, has_reports: bool
    ) -> Self:
        """Return the conditions covered by training on `networks`, given a sample of the gains of each."""
        levels_db = map(sample_levels_db, networks, samples, strict=True)
        percentiles_db = np.vstack([np.percentile(levels, [10, 90], axis=1) for levels in levels_db])
        ranges_db = {
            level: (values.min() - MARGIN_DB, values.max() + MARGIN_DB)
            for level, values in zip(Level, percentiles_db.T, strict=True)
        }
        # A high SINR only means few interferers, which is never harder.
        ranges_db[Level.SINR] = ranges_db[Level.SINR][0], np.inf
        if scale_free:
            del ranges_db[Level.RECEIVED_POWER]
        if has_reports or not scale_free:
            # Such an actor sees only interference plus noise, so all high SNRs are equivalent.
            high_snr_db, (low, high) = 10.0 if scale_free else 45.0, ranges_db[Level.SNR]
            ranges_db[Level.SNR] = min(low, high_snr_db), np.inf if high > high_snr_db else high
        return cls(
            ranges_db,
            frozenset(network.objective.name for network in networks),
            frozenset(network.access for network in networks),
            frozenset(CsiTiming.from_delay(network.measurement.delay_slots) for network in networks),
        )

    def find_mismatches(
        self, levels_db: np.ndarray, objective: str, access: str, delay_slots: int
    ) -> list[str]:
        """Describe each way in which a network with `levels_db` [level, link] is outside these conditions."""
        medians_db, mismatches = dict(zip(Level, np.median(levels_db, axis=1), strict=True)), []
        for level, (low, high) in self.ranges_db.items():
            if not low <= (median := medians_db[level]) <= high:
                gap_db = max(low - median, median - high) + MARGIN_DB
                side = "lower" if median < low else "higher"
                mismatches.append(f"the median {level.value} is {gap_db:.0f} dB {side} than most that it met")
        if objective not in self.objectives:
            mismatches.append(f"it was not trained with objective {objective}")
        if access not in self.access_rules:
            mismatches.append(f"it was not trained with access {access}")
        if (timing := CsiTiming.from_delay(delay_slots)) not in self.csi_timings:
            mismatches.append(f"it was not trained with {timing.value}")
        return mismatches
