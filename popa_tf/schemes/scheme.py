"""The interface through which baselines, policies and users' schemes are scored.

Shapes: gains [slot, drop, band, station, user], powers [slot, drop, band, user], and serving stations,
spectral efficiencies and weights [slot, drop, user].
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

import rust_channel as rc
from popa_tf.network import Network, Purpose
from popa_tf.sources.network_setup import NetworkSetup
from popa_tf.sources.source import ChannelStream


class CsiRequirement(IntEnum):
    """The channel state information (CSI) that a scheme needs, in increasing order."""

    NONE = auto()
    TDMA_SCHEDULE = auto()
    LOCAL = auto()
    """The measurements of a station's own users."""
    HISTORICAL = auto()
    """The measurements of other users, collected offline."""
    STATISTICAL = auto()
    """All large-scale gains."""
    NEIGHBOUR_REPORTS = auto()
    """Local CSI, and messages from neighbouring stations."""
    DELAYED_GLOBAL = auto()
    """All gains, with the network's measurement delay and error."""
    PERFECT_GLOBAL = auto()
    """All true gains of the current slot."""

    @property
    def uses_measurements(self) -> bool:
        """Whether the CSI is subject to the network's measurement delay and error."""
        return self in (CsiRequirement.LOCAL, CsiRequirement.NEIGHBOUR_REPORTS, CsiRequirement.DELAYED_GLOBAL)


class CostClass(Enum):
    """The computational cost of a scheme, from which `evaluation.budget` derives default sizes."""

    OPEN_LOOP = auto()
    SCHEDULER = auto()
    FITTED_PER_DROP = auto()
    """A scheduler whose powers are fitted to each drop."""
    LOCAL_POLICY = auto()
    COOPERATIVE_POLICY = auto()
    USER_FUNCTION = auto()
    LINK_SCHEDULER = auto()
    FP = auto()
    MULTISTART = auto()
    SEARCH = auto()


@dataclass(frozen=True)
class Chunk:
    """Consecutive slots of a `ScoringBatch`. All schemes share its arrays, and must not modify them."""

    slots: range
    gains: np.ndarray
    serving: np.ndarray
    is_scored: bool
    """False in the warm-up."""
    solution_cache: dict[Hashable, np.ndarray] = field(default_factory=dict)
    """Powers by solver, so that `fp` and `fp-delayed` solve each slot only once."""


@dataclass(frozen=True)
class TransmissionResult:
    """The simulator's output for the slots of a chunk."""

    power_w: np.ndarray
    se: np.ndarray
    """The served spectral efficiency in bit/s/Hz, summed over bands."""
    weights: np.ndarray | None = None
    """0 while a user has no data. None after an open-loop transmission."""
    queues: np.ndarray | None = None
    """The backlog after the last slot in bit/s/Hz × slots, [drop, user]. It is read only under traffic."""

    @classmethod
    def from_rollout(cls, rollout: rc.Rollout, simulator: rc.Network) -> Self:
        return cls(rollout.power_w, rollout.se, rollout.weights, simulator.queues)


@dataclass(frozen=True)
class ScoringBatch:
    """Drops that are simulated together, from their first slot."""

    setup: NetworkSetup
    drops: range
    seed: int
    purpose: Purpose
    stream: ChannelStream
    """The source of the chunks. A scheme may read its `large_scale` and `serving`, but must not step it."""
    plans_w: dict[str, np.ndarray] = field(default_factory=dict)
    """By scheme name, the powers [station] of plans that are fitted once for all batches, and reported."""

    @property
    def network(self) -> Network:
        return self.setup.network

    def create_simulator(self, **options: Any) -> rc.Network:
        """Create a simulator in its initial state. All schemes get the same arrivals and measurement errors.

        Ranking interferers takes half of a slot's time, so it is off unless `options` request it.
        """
        options.setdefault("interferers", 0)
        return self.network.create_simulator(self.drops, self.seed, self.purpose, **options)

    def project_powers(self, power_w: np.ndarray, serving: np.ndarray) -> np.ndarray:
        """Project powers [..., band, user] onto the access rule and budgets, given `serving` [..., user]."""
        return self._stateless_simulator.project_powers(power_w, self._omit_fixed_serving(serving))

    def transmit_open_loop(self, chunk: Chunk, power_w: np.ndarray) -> TransmissionResult:
        """Transmit powers that were chosen in advance for all slots of `chunk`. Requires full buffers."""
        serving = self._omit_fixed_serving(chunk.serving)
        se = self._stateless_simulator.compute_delivered_rates(chunk.gains, power_w, serving)
        return TransmissionResult(power_w, se)

    @cached_property
    def _stateless_simulator(self) -> rc.Network:
        return self.network.create_simulator(range(1), self.seed, self.purpose, interferers=0)

    def _omit_fixed_serving(self, serving: np.ndarray) -> np.ndarray | None:
        # The simulator already holds a fixed association, and is faster if it need not read one per slot.
        return serving if self.network.fixed_serving is None else None


type Runner = Callable[[Chunk], TransmissionResult | None]
"""Simulates the chunks of one batch, in order. It may return None for a warm-up chunk."""


@runtime_checkable
class Scheme(Protocol):
    """A method of choosing powers. A scheme is stateless and picklable; its runner holds the state."""

    @property
    def name(self) -> str: ...

    @property
    def csi(self) -> CsiRequirement: ...

    @property
    def cost_class(self) -> CostClass: ...

    def find_incompatibility(self, network: Network) -> str | None:
        """Return why the scheme cannot run on `network`, as a clause such as "it needs one band", or None."""

    def create_runner(self, batch: ScoringBatch) -> Runner: ...

    def iter_decision_times_s(self, batch: ScoringBatch, chunk: Chunk) -> Iterator[float]:
        """Lazily yield the seconds taken to decide each slot of `chunk`, for a batch of one drop."""
