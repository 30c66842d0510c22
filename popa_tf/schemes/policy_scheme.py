"""A trained policy as a scheme."""

from collections.abc import Iterator
from dataclasses import dataclass

from popa_tf.network import Network
from popa_tf.policy import Policy
from popa_tf.schemes.scheme import Chunk, CostClass, CsiRequirement, Runner, ScoringBatch, TransmissionResult
from popa_tf.schemes.slot_loop import SlotLoop


@dataclass(frozen=True)
class PolicyScheme:
    """Runs a policy's actor at every station, inside the simulator."""

    name: str
    policy: Policy

    @property
    def csi(self) -> CsiRequirement:
        has_reports = self.policy.observation.has_reports
        return CsiRequirement.NEIGHBOUR_REPORTS if has_reports else CsiRequirement.LOCAL

    @property
    def cost_class(self) -> CostClass:
        return CostClass.COOPERATIVE_POLICY if self.policy.observation.has_reports else CostClass.LOCAL_POLICY

    def find_incompatibility(self, network: Network) -> str | None:
        return self.policy.find_incompatibility(network)

    def create_runner(self, batch: ScoringBatch) -> Runner:
        simulator, actor = batch.create_simulator(**self.policy.observation.to_keywords()), self.policy.actor
        return lambda chunk: TransmissionResult.from_rollout(
            simulator.run(actor, chunk.gains, chunk.serving), simulator
        )

    def iter_decision_times_s(self, batch: ScoringBatch, chunk: Chunk) -> Iterator[float]:
        """A decision includes the channel prediction, the reports and all turns."""
        simulator, actor = batch.create_simulator(**self.policy.observation.to_keywords()), self.policy.actor
        return SlotLoop(simulator, lambda simulator, _: simulator.decide(actor)).iter_decision_times_s(chunk)
