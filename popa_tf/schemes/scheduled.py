"""`scheduled`: per-station scheduling at full power, which under `fair` is proportional fair (PF)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

import rust_channel as rc
from popa_tf.network import Network
from popa_tf.schemes.scheme import Chunk, CostClass, CsiRequirement, Runner, ScoringBatch, TransmissionResult
from popa_tf.schemes.slot_loop import SlotLoop


def run_scheduler(simulator: rc.Network, plan_w: np.ndarray | None, chunk: Chunk) -> TransmissionResult:
    """Simulate `chunk` with station powers `plan_w` [..., station], or with full power if that is None."""
    rollout = simulator.run_scheduled(chunk.gains, chunk.serving, station_w=plan_w)
    return TransmissionResult.from_rollout(rollout, simulator)


@dataclass(frozen=True)
class FullPowerScheduler:
    """Each station serves the user with the largest weight × last measured rate, and is silent if idle."""

    name: str = "scheduled"
    csi: CsiRequirement = CsiRequirement.LOCAL
    cost_class: CostClass = CostClass.SCHEDULER

    def find_incompatibility(self, network: Network) -> None:
        return None

    def create_runner(self, batch: ScoringBatch) -> Runner:
        return partial(run_scheduler, batch.create_simulator(), None)

    def iter_decision_times_s(self, batch: ScoringBatch, chunk: Chunk) -> Iterator[float]:
        loop = SlotLoop(batch.create_simulator(), lambda simulator, _: simulator.schedule())
        return loop.iter_decision_times_s(chunk)
