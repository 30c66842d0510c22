"""The centralised schemes, which solve each slot's weighted sum-rate problem from global CSI."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

import rust_channel as rc
from popa_tf.network import MeasurementConfig, Network
from popa_tf.schemes.scheme import Chunk, CostClass, CsiRequirement, Runner, ScoringBatch, TransmissionResult
from popa_tf.schemes.slot_loop import Slot, SlotLoop

TRAFFIC_SEARCH_START_COUNT = 23
"""`search`'s starts under `scheduled` access with traffic, which has many slots and few active users."""


@dataclass(frozen=True)
class Solver:
    """One of `rust_channel`'s optimisers."""

    function: Callable[..., np.ndarray]
    cost_class: CostClass
    uses_rate_model: bool = False
    """If False, the solver maximises Shannon's uncapped rate, as published."""

    def solve_slots(
        self, network: Network, gains: np.ndarray, serving: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return watts [..., band, user] for `gains` [..., band, station, user]."""
        options = network.rate_model.get_options() if self.uses_rate_model else {}
        if self == SEARCH and network.traffic and network.access == "scheduled":
            options["starts"] = TRAFFIC_SEARCH_START_COUNT
        options |= {"serving": serving, "access": network.access}
        return self.function(gains, network.p_max_w, network.noise_w, weights, **options)

    def solve_chunk(self, network: Network, chunk: Chunk) -> np.ndarray:
        """Return the unweighted solution for every slot of `chunk`, cached for other schemes."""
        if self not in chunk.solution_cache:
            chunk.solution_cache[self] = self.solve_slots(network, chunk.gains, chunk.serving)
        return chunk.solution_cache[self]


FP = Solver(rc.fp, CostClass.FP)
SEARCH = Solver(rc.search, CostClass.SEARCH, uses_rate_model=True)


@dataclass(frozen=True)
class OptimiserScheme:
    """A solver applied to the true gains of each slot, or to the measured ones."""

    name: str
    solver: Solver
    csi: CsiRequirement = CsiRequirement.PERFECT_GLOBAL
    uses_prediction: bool = False
    """Whether the current gains are predicted from the delayed ones."""

    @property
    def cost_class(self) -> CostClass:
        return self.solver.cost_class

    def find_incompatibility(self, network: Network) -> None:
        return None

    def create_runner(self, batch: ScoringBatch) -> Runner:
        network = batch.network
        if network.has_feedback:
            return self._create_loop(batch)
        if self.csi == CsiRequirement.PERFECT_GLOBAL:
            return partial(self._run_open_loop, batch)
        # After a handover, the previous slot's solution could violate this slot's constraints.
        is_pure_delay = network.measurement == MeasurementConfig() and network.fixed_serving is not None
        if is_pure_delay and not self.uses_prediction:
            return OneSlotDelayRunner(batch, self.solver)
        return partial(_run_without_solving_warmup, self._create_loop(batch))

    def iter_decision_times_s(self, batch: ScoringBatch, chunk: Chunk) -> Iterator[float]:
        return self._create_loop(batch).iter_decision_times_s(chunk)

    def _run_open_loop(self, batch: ScoringBatch, chunk: Chunk) -> TransmissionResult | None:
        if not chunk.is_scored:
            return None
        return batch.transmit_open_loop(chunk, self.solver.solve_chunk(batch.network, chunk))

    def _create_loop(self, batch: ScoringBatch) -> SlotLoop:
        if self.uses_prediction:
            simulator = batch.create_simulator(keep_gains=True, rho=None)
        else:
            simulator = batch.create_simulator(keep_gains=self.csi == CsiRequirement.DELAYED_GLOBAL)
        return SlotLoop(simulator, partial(self._choose_powers, batch.network))

    def _choose_powers(self, network: Network, simulator: rc.Network, slot: Slot) -> np.ndarray:
        if self.csi == CsiRequirement.PERFECT_GLOBAL:
            gains = slot.gains
        elif simulator.ready:
            gains = simulator.predicted if self.uses_prediction else simulator.known
        else:
            return simulator.schedule()
        return self.solver.solve_slots(network, gains, slot.serving, slot.weights)


@dataclass
class OneSlotDelayRunner:
    """Transmits the previous slot's solution. Without feedback, a whole chunk is solved in one call."""

    batch: ScoringBatch
    solver: Solver
    previous_gains: np.ndarray | None = None

    def __call__(self, chunk: Chunk) -> TransmissionResult | None:
        previous_gains, self.previous_gains = self.previous_gains, chunk.gains[-1].copy()
        if not chunk.is_scored:
            return None
        if previous_gains is None:
            first_w = self.batch.create_simulator().schedule()
        else:
            first_w = self.solver.solve_slots(self.batch.network, previous_gains, chunk.serving[0])
        remaining_w = self.solver.solve_chunk(self.batch.network, chunk)[:-1]
        return self.batch.transmit_open_loop(chunk, np.concatenate([first_w[None], remaining_w]))


def _run_without_solving_warmup(loop: SlotLoop, chunk: Chunk) -> TransmissionResult | None:
    """Without feedback the measured gains do not depend on the powers, so any powers serve in the warm-up."""
    if chunk.is_scored:
        return loop(chunk)
    loop.simulator.run_scheduled(chunk.gains, chunk.serving)
    return None


OPTIMISER_SCHEMES = (
    OptimiserScheme("fp-delayed", FP, CsiRequirement.DELAYED_GLOBAL),
    OptimiserScheme("planner", SEARCH, CsiRequirement.DELAYED_GLOBAL, uses_prediction=True),
    OptimiserScheme("greedy", Solver(rc.greedy, CostClass.LINK_SCHEDULER, uses_rate_model=True)),
    OptimiserScheme("itlinq", Solver(rc.itlinq, CostClass.LINK_SCHEDULER)),
    OptimiserScheme("fplinq", Solver(rc.fplinq, CostClass.FP)),
    OptimiserScheme("fp", FP),
    OptimiserScheme("wmmse", FP),
    OptimiserScheme("multistart", Solver(rc.multistart, CostClass.MULTISTART, uses_rate_model=True)),
    OptimiserScheme("search", SEARCH),
)
