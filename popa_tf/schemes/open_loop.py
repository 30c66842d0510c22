"""The schemes that use no CSI: `max`, `random` and `round-robin`.

Each requests powers for some links, and the simulator projects them onto the access rule and the budgets.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

import rust_channel as rc
from popa_tf.network import Network
from popa_tf.schemes.cells import rank_active_users
from popa_tf.schemes.scheme import Chunk, CostClass, CsiRequirement, Runner, ScoringBatch, TransmissionResult
from popa_tf.schemes.slot_loop import Slot, SlotLoop

MAX_ROUND_SLOTS = 64
"""On one band with full buffers, `round-robin` time-shares each slot if there are more links than this."""
SPLITMIX_INCREMENT = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class OpenLoopContext:
    """The inputs of an open-loop scheme, for some slots of a batch."""

    batch: ScoringBatch
    slots: range
    serving: np.ndarray
    """[slot, drop, user]"""
    has_data: np.ndarray
    """[slot, drop, user]"""

    @property
    def rotation(self) -> np.ndarray:
        """The position in a round, [slot, drop, 1, 1]. Drops are offset, so a partial round is unbiased."""
        drops = self.batch.drops
        slot_indices = np.arange(self.slots.start, self.slots.stop)
        return (slot_indices[:, None] + np.arange(drops.start, drops.stop))[..., None, None]

    def expand_to_users(self, station_w: np.ndarray) -> np.ndarray:
        """Index `station_w` [station] by each user's station. The result broadcasts like powers."""
        fixed_serving = self.batch.network.fixed_serving
        serving = self.serving if fixed_serving is None else fixed_serving
        return station_w.astype(np.float32)[serving[..., None, :]]

    def allocate_budgets(self, is_selected: np.ndarray) -> np.ndarray:
        """Split each power budget equally among its selected links, [..., band, user]."""
        requested_w = is_selected * self.expand_to_users(self.batch.network.p_max_w)
        # On one band, the schemes select at most one link per budget.
        if self.batch.network.band_count == 1:
            return requested_w
        return self.batch.project_powers(requested_w, self.serving)


def compute_full_powers(context: OpenLoopContext) -> np.ndarray:
    """Return `max`'s powers: every budget is spent in full.

    If a station must choose a user, it rotates through those with data. If a link must choose a band,
    link i uses band i modulo the number of bands.
    """
    network = context.batch.network
    if network.access == "simultaneous":
        return context.expand_to_users(network.band_limits_w)
    bands = np.arange(network.band_count)[:, None]
    if network.access == "one-band":
        return context.allocate_budgets(np.arange(network.user_count) % network.band_count == bands)
    rank, count = rank_active_users(context.has_data, context.serving, network.station_count)
    return context.allocate_budgets(rank[:, :, None] == (context.rotation + bands) % count[:, :, None])


def compute_random_powers(context: OpenLoopContext) -> np.ndarray:
    """Return `random`'s powers: a uniform fraction of full power, on a random feasible set of links."""
    network, bits = context.batch.network, _draw_random_bits(context)
    power_w = (bits & 0xFFFFFF).astype(np.float32) * context.expand_to_users(network.band_limits_w / 2**24)
    if network.access == "simultaneous":
        return power_w
    # The projection keeps the largest of the links that exclude each other, which is a uniform choice.
    priority = ((bits >> 40) + 1).astype(np.float32) * context.has_data[:, :, None]
    return power_w * (context.batch.project_powers(priority, context.serving) > 0)


def _draw_random_bits(context: OpenLoopContext) -> np.ndarray:
    """Return uint64 [slot, drop, band, user] from one SplitMix64 stream per drop, indexed by slot and link.

    The generator is counter-based, so the bits do not depend on how drops and slots are batched.
    """
    batch, slots, network = context.batch, context.slots, context.batch.network
    link_count = network.band_count * network.user_count
    counters = np.arange(slots.start * link_count, slots.stop * link_count, dtype=np.uint64)
    offsets = SPLITMIX_INCREMENT * counters.reshape(-1, 1, network.band_count, network.user_count)
    return _mix_bits(_derive_drop_keys(batch.seed, batch.drops) + offsets)


@lru_cache(maxsize=1)
def _derive_drop_keys(seed: int, drops: range) -> np.ndarray:
    """Return the initial state of each drop's stream, [drop, 1, 1]."""
    counters = np.arange(drops.start + 1, drops.stop + 1, dtype=np.uint64)
    return _mix_bits(_mix_bits(np.array([seed], np.uint64)) + SPLITMIX_INCREMENT * counters)[:, None, None]


def _mix_bits(state: np.ndarray) -> np.ndarray:
    """Apply SplitMix64's output function to a uint64 array."""
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
    state = (state ^ (state >> 27)) * 0x94D049BB133111EB
    return state ^ (state >> 31)


def compute_round_robin_powers(context: OpenLoopContext) -> np.ndarray:
    """Return `round-robin`'s powers: network-wide TDMA, with one link that has data on each band."""
    network = context.batch.network
    if network.traffic is None:
        rank, count = np.arange(network.user_count), np.array(network.user_count)
    else:
        serving = np.zeros_like(context.serving)[:, :, None]
        rank, count = rank_active_users(context.has_data[:, :, None], serving, station_count=1)
    bands = np.arange(network.band_count)[:, None]
    return context.allocate_budgets(rank == (context.rotation * network.band_count + bands) % count)


@dataclass(frozen=True)
class OpenLoopScheme:
    """A scheme whose powers depend only on the slot index and on which users have data."""

    name: str
    csi: CsiRequirement
    compute_powers: Callable[[OpenLoopContext], np.ndarray]
    """Returns watts that broadcast to [slot, drop, band, user]."""
    cost_class: CostClass = CostClass.OPEN_LOOP

    def find_incompatibility(self, network: Network) -> None:
        return None

    def create_runner(self, batch: ScoringBatch) -> Runner:
        # Weights do not affect these schemes, so only queues couple one slot to the next.
        if batch.network.traffic is None:
            return partial(self._run_chunk, batch)
        return SlotLoop(batch.create_simulator(), lambda _, slot: self.choose_slot_powers(batch, slot))

    def iter_decision_times_s(self, batch: ScoringBatch, chunk: Chunk) -> Iterator[float]:
        for index, serving in zip(chunk.slots, chunk.serving[:, None], strict=True):
            context = OpenLoopContext(batch, range(index, index + 1), serving, np.ones(serving.shape, bool))
            start_s = time.perf_counter()
            self.compute_powers(context)
            yield time.perf_counter() - start_s

    def choose_slot_powers(self, batch: ScoringBatch, slot: Slot) -> np.ndarray:
        """Return the powers of one slot in watts, [drop, band, user]."""
        slots = range(slot.index, slot.index + 1)
        context = OpenLoopContext(batch, slots, slot.serving[None], slot.weights[None] > 0)
        return self._compute_broadcast_powers(context)[0]

    def _run_chunk(self, batch: ScoringBatch, chunk: Chunk) -> TransmissionResult | None:
        if not chunk.is_scored:
            return None
        context = OpenLoopContext(batch, chunk.slots, chunk.serving, np.ones(chunk.serving.shape, bool))
        return batch.transmit_open_loop(chunk, self._compute_broadcast_powers(context))

    def _compute_broadcast_powers(self, context: OpenLoopContext) -> np.ndarray:
        slot_count, drop_count, user_count = context.serving.shape
        shape = slot_count, drop_count, context.batch.network.band_count, user_count
        return np.broadcast_to(self.compute_powers(context), shape)


def uses_time_sharing(network: Network) -> bool:
    """Return whether `round-robin` time-shares each slot, because a round could outlast the scored slots."""
    return network.user_count > MAX_ROUND_SLOTS and network.band_count == 1 and network.traffic is None


@dataclass(frozen=True)
class RoundRobin(OpenLoopScheme):
    """Network-wide TDMA, over slots or, on a large network, within each slot."""

    def _run_chunk(self, batch: ScoringBatch, chunk: Chunk) -> TransmissionResult | None:
        network = batch.network
        if not (chunk.is_scored and uses_time_sharing(network)):
            return super()._run_chunk(batch, chunk)
        # In its fraction of the slot, each link is a network of its own, at full power.
        serving = chunk.serving[:, :, None]
        direct_gains = np.take_along_axis(chunk.gains[:, :, 0], serving, axis=2)
        power_w = network.p_max_w.astype(np.float32)[serving]
        options = network.rate_model.get_options()
        single_link = rc.Network(1, network.p_max_w.max(), network.noise_w, **options)
        se = single_link.compute_delivered_rates(direct_gains.reshape(-1, 1, 1), power_w.reshape(-1, 1))
        time_fraction = 1 / network.user_count
        return TransmissionResult(time_fraction * power_w, time_fraction * se.reshape(chunk.serving.shape))


FULL_POWER = OpenLoopScheme("max", CsiRequirement.NONE, compute_full_powers)
OPEN_LOOP_SCHEMES = (
    FULL_POWER,
    OpenLoopScheme("random", CsiRequirement.NONE, compute_random_powers),
    RoundRobin("round-robin", CsiRequirement.TDMA_SCHEDULE, compute_round_robin_powers),
)
