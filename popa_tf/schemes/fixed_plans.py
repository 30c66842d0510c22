"""`static` and `cell-plan`: schedulers whose stations transmit at fitted, fixed powers.

Plans are fitted offline, so their decision time is that of the scheduler.
"""

import math
from collections import deque
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

import rust_channel as rc
from popa_tf.network import Network
from popa_tf.schemes.plan_fitting import fit_fixed_powers
from popa_tf.schemes.scheduled import FullPowerScheduler, run_scheduler
from popa_tf.schemes.scheme import Chunk, CostClass, CsiRequirement, Runner, ScoringBatch, TransmissionResult
from popa_tf.sources.network_setup import NetworkSetup
from popa_tf.sources.source import GainBatch

SAMPLE_SLOT_COUNT = 64
"""Doubled with weights or queues, which spread the slots over more users."""
MAX_SAMPLE_GAINS = 1 << 25
"""Per drop. Larger networks are fitted on fewer slots."""
MAX_SAMPLE_RHO = 0.9
"""The maximum slot-to-slot correlation of a synthetic sample, so that it holds several independent fades."""
REFIT_PERIOD_SLOTS = 50
EARLY_REFIT_SLOTS = (1, 4, 16)
"""Extra refits on a trace, which has no large-scale gains for an initial plan."""
MAX_TRAINING_DROPS, MAX_TRAINING_GAINS = 64, 1 << 24
"""The limits of `cell-plan`'s sample."""


def needs_refitting(setup: NetworkSetup) -> bool:
    """Return whether large-scale gains are unknown or vary, so that `static` refits on past slots."""
    return setup.source.has_finite_slots or bool(np.any(setup.config.speed_kmh or 0))


def count_sample_slots(network: Network) -> int:
    """Return the number of slots that a plan is fitted on."""
    slot_count = 2 * SAMPLE_SLOT_COUNT if network.has_feedback else SAMPLE_SLOT_COUNT
    return int(np.clip(MAX_SAMPLE_GAINS // math.prod(network.gain_shape), 2, slot_count))


@dataclass(frozen=True)
class StaticPlan(FullPowerScheduler):
    """One power per station and drop, fitted on the large-scale gains or else on past slots."""

    name: str = "static"
    csi: CsiRequirement = CsiRequirement.STATISTICAL
    cost_class: CostClass = CostClass.FITTED_PER_DROP

    def create_runner(self, batch: ScoringBatch) -> Runner:
        plan_w = _fit_to_large_scale_gains(batch)
        if needs_refitting(batch.setup):
            return RefittingRunner(batch, plan_w)
        return partial(run_scheduler, batch.create_simulator(), plan_w)


def _fit_to_large_scale_gains(batch: ScoringBatch) -> np.ndarray | None:
    """Return watts [drop, station] fitted under synthetic fading, or None without large-scale gains."""
    if (large_scale := batch.stream.large_scale) is None:
        return None
    network, rho = batch.network, batch.setup.source.rho
    fading = rc.Fading(
        large_scale,
        None if rho == 1 else min(rho, MAX_SAMPLE_RHO),
        batch.seed,
        purpose="train",
        first_drop=batch.drops.start,
        bands=network.band_count,
        model="none" if rho == 1 else "gauss-markov",
    )
    gains, serving = fading.step(count_sample_slots(network)), batch.stream.serving
    sample = GainBatch(gains, np.broadcast_to(serving, (len(gains), *serving.shape)))
    return fit_fixed_powers(network, sample, first_drop=batch.drops.start)


class RefittingRunner:
    """Runs `static`, and refits its plan on the most recent slots every `REFIT_PERIOD_SLOTS`."""

    def __init__(self, batch: ScoringBatch, initial_plan_w: np.ndarray | None) -> None:
        self._batch, self._simulator, self._plan_w = batch, batch.create_simulator(), initial_plan_w
        self._early_refit_slots = EARLY_REFIT_SLOTS if initial_plan_w is None else ()
        self._history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=count_sample_slots(batch.network))

    def __call__(self, chunk: Chunk) -> TransmissionResult:
        refit_rows = [row for row, slot in enumerate(chunk.slots) if self._is_refit_slot(slot)]
        batch, rollouts = self._batch, []
        for start, stop in pairwise(sorted({0, *refit_rows, len(chunk.slots)})):
            if start in refit_rows and self._history:
                sample = GainBatch(*map(np.stack, zip(*self._history, strict=True)))
                self._plan_w = fit_fixed_powers(batch.network, sample, first_drop=batch.drops.start)
            gains, serving = chunk.gains[start:stop], chunk.serving[start:stop]
            rollouts.append(self._simulator.run_scheduled(gains, serving, station_w=self._plan_w))
            self._history.extend(zip(gains, serving, strict=True))
        return TransmissionResult(
            power_w=np.concatenate([rollout.power_w for rollout in rollouts]),
            se=np.concatenate([rollout.se for rollout in rollouts]),
            weights=np.concatenate([rollout.weights for rollout in rollouts]),
            queues=self._simulator.queues,
        )

    def _is_refit_slot(self, slot: int) -> bool:
        return slot % REFIT_PERIOD_SLOTS == 0 or slot in self._early_refit_slots


@dataclass(frozen=True)
class CellPlan(FullPowerScheduler):
    """One power per station for all drops, fitted on the training split: what an operator can configure."""

    name: str = "cell-plan"
    csi: CsiRequirement = CsiRequirement.HISTORICAL

    def create_runner(self, batch: ScoringBatch) -> Runner:
        if self.name not in batch.plans_w:
            network, slot_count = batch.network, count_sample_slots(batch.network)
            gains_per_drop = slot_count * math.prod(network.gain_shape)
            drop_count = int(np.clip(MAX_TRAINING_GAINS // gains_per_drop, 1, MAX_TRAINING_DROPS))
            sample = batch.setup.source.create_stream("train", batch.seed, drop_count).step(slot_count)
            batch.plans_w[self.name] = fit_fixed_powers(network, sample, shared=True)[0]
        return partial(run_scheduler, batch.create_simulator(), batch.plans_w[self.name])
