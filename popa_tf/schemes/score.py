"""One scheme's time averages, and the running sums from which they are computed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popa_tf.network import Network, UserResults
from popa_tf.schemes.batch_means import SEGMENT_COUNT, count_independent_blocks, merge_segments
from popa_tf.schemes.cells import sum_by_station
from popa_tf.schemes.scheme import Chunk, TransmissionResult
from popa_tf.sources.source import Episodes


@dataclass(frozen=True)
class TrafficTotals:
    """Sums over all users and drops, in bit/s/Hz × slots."""

    initial_backlog: float
    """At the end of the warm-up."""
    final_backlog: float
    served: float

    @property
    def carried_fraction(self) -> float:
        """The traffic served / the traffic that arrived."""
        arrived = self.served + self.final_backlog - self.initial_backlog
        return self.served / arrived if arrived > 0 else 1.0


@dataclass(frozen=True)
class Score:
    """One scheme's time averages. A sample is a drop or, if there is only one drop, a block of its slots."""

    user_results: UserResults
    """[drop, user], or [1, user] if all drops have the same users."""
    sample_results: UserResults
    """[sample, user]"""
    sample_power_w: np.ndarray
    """The mean power over stations, [sample]."""
    station_w: np.ndarray
    """Each station's mean power over all drops."""
    first_drop_station_w: np.ndarray
    plan_w: np.ndarray | None
    """Each station's configured power, if the scheme is one plan for all drops. Idle stations send less."""
    traffic_totals: TrafficTotals | None
    handover_count: int

    @property
    def link_se(self) -> np.ndarray:
        """Each user's spectral efficiency in bit/s/Hz, [drop, user]."""
        return self.user_results.se

    @cached_property
    def sample_se(self) -> np.ndarray:
        """Independent samples of the mean SE over users, [sample]."""
        return self.sample_results.se.mean(axis=1, dtype=np.float64)

    @property
    def has_fixed_users(self) -> bool:
        """Whether all samples are of the same users."""
        return len(self.link_se) == 1


class ScoreAccumulator:
    """Running sums for one scheme, with one row per drop or, for a single drop, per segment of its slots."""

    def __init__(self, network: Network, episodes: Episodes) -> None:
        self._network, self._episodes = network, episodes
        drop_count, slot_count = episodes.drop_count, episodes.slot_count
        self._is_segmented = drop_count == 1 and slot_count >= 2 * SEGMENT_COUNT
        offsets = np.ceil(np.linspace(0, slot_count, SEGMENT_COUNT + 1)).astype(int)
        self._segment_edges = episodes.warmup_slot_count + offsets
        slots_per_drop = np.broadcast_to(slot_count, drop_count)
        self._row_slot_counts = np.diff(offsets) if self._is_segmented else slots_per_drop
        shape = len(self._row_slot_counts), network.user_count
        # There may be millions of one-slot draws, for which float32 is exact.
        self._se = np.zeros(shape, np.float32 if slot_count == 1 else np.float64)
        self._active_slots = np.zeros(shape) if network.traffic else None
        self._mean_power_w = np.zeros(shape[0])
        self._station_w, self._first_drop_station_w = np.zeros((2, network.station_count))
        self._initial_backlog, self._final_backlog = np.zeros((2, drop_count if network.traffic else 0))

    def add_chunk(self, drops: range, chunk: Chunk, result: TransmissionResult) -> None:
        """Accumulate the `result` of a chunk of `drops`. A warm-up chunk only updates the initial backlog."""
        if self._network.traffic:
            assert result.queues is not None
            backlog = self._final_backlog if chunk.is_scored else self._initial_backlog
            backlog[drops.start : drops.stop] = result.queues.sum(axis=1, dtype=np.float64)
        if not chunk.is_scored:
            return
        for rows, slots in self._map_slots_to_rows(drops, chunk.slots):
            self._se[rows] += np.einsum("sdu->du", result.se[slots], dtype=self._se.dtype)
            if self._active_slots is not None:
                assert result.weights is not None
                self._active_slots[rows] += np.count_nonzero(result.weights[slots], axis=0)
            station_w = self._sum_station_powers(result.power_w[slots], chunk.serving[slots])
            self._mean_power_w[rows] += station_w.mean(axis=1)
            self._station_w += station_w.sum(axis=0)
            if drops.start == 0:
                self._first_drop_station_w += station_w[0]

    def count_independent_samples(self) -> int:
        """Return the number of drops or, for a single long drop, of nearly uncorrelated blocks of slots."""
        if self._is_segmented:
            return count_independent_blocks(self._se, self._row_slot_counts)
        return self._episodes.drop_count

    def compute_score(self, sample_count: int, handover_count: int, plan_w: np.ndarray | None) -> Score:
        """Return the time averages, with the rows merged into `sample_count` samples."""
        episodes, active_slots = self._episodes, self._active_slots
        total_slot_count = episodes.drop_count * episodes.slot_count

        def average_by_sample(sums: np.ndarray) -> np.ndarray:
            slot_counts = merge_segments(self._row_slot_counts, sample_count).astype(sums.dtype)
            return (merge_segments(sums, sample_count).T / slot_counts).T

        def average_over_samples(sums: np.ndarray) -> np.ndarray:
            return sums.sum(axis=0, keepdims=True, dtype=np.float64) / total_slot_count

        activity = None if active_slots is None else average_by_sample(active_slots)
        user_results = sample_results = UserResults(average_by_sample(self._se), activity)
        if episodes.has_fixed_deployment or episodes.drop_count == 1:
            activity = None if active_slots is None else average_over_samples(active_slots)
            user_results = UserResults(average_over_samples(self._se), activity)
        totals = None
        if self._network.traffic:
            totals = TrafficTotals(self._initial_backlog.sum(), self._final_backlog.sum(), self._se.sum())
        return Score(
            user_results=user_results,
            sample_results=sample_results,
            sample_power_w=average_by_sample(self._mean_power_w),
            station_w=self._station_w / total_slot_count,
            first_drop_station_w=self._first_drop_station_w / episodes.slot_count,
            plan_w=plan_w,
            traffic_totals=totals,
            handover_count=handover_count,
        )

    def _map_slots_to_rows(self, drops: range, slots: range) -> list[tuple[slice, slice]]:
        """Return pairs of accumulator rows and the indices, within the chunk, of their slots."""
        if not self._is_segmented:
            return [(slice(drops.start, drops.stop), slice(None))]
        edges = np.clip(self._segment_edges - slots.start, 0, len(slots))
        rows = np.flatnonzero(np.diff(edges))
        return [(slice(row, row + 1), slice(edges[row], edges[row + 1])) for row in rows]

    def _sum_station_powers(self, power_w: np.ndarray, serving: np.ndarray) -> np.ndarray:
        """Return watts [drop, station], summed over slots and bands."""
        station_count = self._network.station_count
        if self._network.fixed_serving is not None or (serving == serving[0]).all():
            return sum_by_station(np.einsum("sdbu->du", power_w, dtype=np.float64), serving[0], station_count)
        return sum_by_station(power_w.sum(axis=2), serving, station_count).sum(axis=0)
