"""Sources whose gains already include fading: a recorded trace, or a file of independent draws."""

import math
from collections.abc import Mapping
from functools import cached_property, partial

import numpy as np

import rust_channel as rc
from popa_tf.errors import Message, PopaError
from popa_tf.network import Network, Purpose
from popa_tf.notes import Note, NoteCode
from popa_tf.sources.gain_files import GainFileOrigin
from popa_tf.sources.source import ChannelSource, EpisodeRequest, Episodes, GainBatch
from popa_tf.splits.matrices import FileRegion, split_range
from popa_tf.splits.probes import iter_blocks

RHO_SAMPLE_GAIN_COUNT = 1 << 21


def estimate_rho(gains: np.ndarray) -> float:
    """Estimate |ρ| from power gains [slot, ...], which under eq. 2 have correlation ρ² between slots."""
    mean = gains.mean(axis=0, dtype=np.float64)
    is_varying = np.ptp(gains, axis=0) > 0
    if not is_varying.any():
        return 1.0
    deviation = gains[:, is_varying] / mean[is_varying] - 1
    correlation = np.mean(deviation[1:] * deviation[:-1]) / np.mean(deviation**2)
    return float(np.sqrt(np.clip(correlation, 0, 1)))


class FileStream:
    """Reads `drops` of a region of a file once, for scoring."""

    large_scale = None

    def __init__(self, origin: GainFileOrigin, region: FileRegion, drops: range) -> None:
        self._origin, self._slots, self._drops = origin, region.slots, region.drops[drops.start : drops.stop]
        self._position = 0

    @property
    def serving(self) -> np.ndarray:
        return self._origin.serving[self._slots[min(self._position, len(self._slots) - 1)], self._drops]

    def step(self, slot_count: int = 1) -> GainBatch:
        self._position += slot_count
        return self._origin.read_batch(self._slots[self._position - slot_count : self._position], self._drops)


class RingStream:
    """Evenly spaced streams on a ring buffer [drop, slot, ...], in which one drop follows another."""

    large_scale = None

    def __init__(self, ring: GainBatch, seed: int, stream_count: int) -> None:
        self._drop_count, self._drop_slot_count = ring.gains.shape[:2]
        self._ring, self._seed = ring, seed
        length = self._drop_count * self._drop_slot_count
        start = int(np.random.default_rng(seed).integers(length))
        self._starts = start + np.arange(stream_count) * length // stream_count
        self.slot = 0

    def _compute_indices(self, slot_count: int) -> tuple[np.ndarray, np.ndarray]:
        positions = self._starts + np.arange(self.slot, self.slot + slot_count)[:, None]
        drops, slots = np.divmod(positions, self._drop_slot_count)
        return drops % self._drop_count, slots

    @property
    def serving(self) -> np.ndarray:
        return self._ring.serving[self._compute_indices(1)][0]

    def step(self, slot_count: int = 1) -> GainBatch:
        indices = self._compute_indices(slot_count)
        self.slot += slot_count
        return GainBatch(self._ring.gains[indices], self._ring.serving[indices])

    def renew(self, index: int) -> None:
        skipped_drop_count = np.random.default_rng([self._seed, index, self.slot]).integers(self._drop_count)
        self._starts[index] += skipped_drop_count * self._drop_slot_count

    def create_checkpoint(self) -> dict[str, np.ndarray]:
        return {"slot": np.array(self.slot), "starts": self._starts.copy()}

    def restore_checkpoint(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.slot = int(arrays["slot"])
        self._starts[:] = arrays.get("starts", self._starts)


class RecordedSource(ChannelSource):
    """The base of `TraceSource` and `DrawsSource`. Its streams hold their split in memory."""

    has_finite_drops = has_finite_slots = True

    def __init__(self, origin: GainFileOrigin, network: Network) -> None:
        self._origin, self._file, self._network = origin, origin.file, network
        self._rings: dict[Purpose, GainBatch] = {}

    def create_stream(self, purpose: Purpose, seed: int, stream_count: int) -> RingStream:
        if purpose not in self._rings:
            self._rings[purpose] = self._load_ring(*self._origin.split.get_ranges(purpose))
        return RingStream(self._rings[purpose], seed, stream_count)

    def _load_ring(self, slots: range, drops: range) -> GainBatch:
        if not slots:
            raise PopaError(f"{self._file.path} has too few slots to train on: {self._file.slot_count}")
        shape = (len(drops), len(slots), *self._network.gain_shape)
        rc.check_available_memory(4.0 * math.prod(shape), f"the training split of {self._file.path.name}")
        gains = np.empty(shape, np.float32)
        for block, index in iter_blocks(self._file, slots, drops):
            gains.swapaxes(0, 1)[index] = block
        serving = self._origin.serving[slots.start : slots.stop, drops.start : drops.stop]
        return GainBatch(gains, serving.swapaxes(0, 1))


class TraceSource(RecordedSource):
    """Successive slots, of one drop or several."""

    @cached_property
    def rho(self) -> float:
        """An estimate from the start of the training split."""
        max_slot_count = max(RHO_SAMPLE_GAIN_COUNT // math.prod(self._network.gain_shape), 16)
        slot_count = min(len(split_range(self._file.slot_count, "train")), max_slot_count)
        return estimate_rho(self._file.read_gains(slice(slot_count), slice(1))) if slot_count > 1 else 0.0

    def create_episodes(self, request: EpisodeRequest) -> Episodes:
        region, network = self._origin.split.select_region(request.purpose, request.held_out), self._network
        unmeasured_count = self._origin.unmeasured_slot_count
        if len(region.slots) <= unmeasured_count:
            raise PopaError(
                f"{self._file.path} has too few slots, {self._file.slot_count}: "
                f"its {request.purpose} split needs at least {unmeasured_count + 1}"
            )
        # Weights and queues settle on the slots before the region, and then on at most its first quarter.
        settling_count = (request.warmup_slot_count or network.warmup_slots) if network.has_feedback else 0
        preceding_count = min(max(settling_count - unmeasured_count, 0), region.slots.start)
        skipped_count = max(unmeasured_count, min(settling_count - preceding_count, len(region.slots) // 4))
        warmup_slot_count = preceding_count + skipped_count
        scored_slots = region.slots[skipped_count:][: request.slot_count]
        drops = region.drops[: request.drop_count]
        notes = []
        if warmup_slot_count < settling_count:
            text = (
                f"{self._file.path.name} is short: weights and queues had {warmup_slot_count} slots to "
                f"settle, where {settling_count} are usual."
            )
            notes.append(Note(NoteCode.SHORT_WARMUP, None, Message(text)))
        streamed = FileRegion(range(region.slots.start - preceding_count, scored_slots.stop), drops)
        return Episodes(
            drop_count=len(drops),
            warmup_slot_count=warmup_slot_count,
            slot_count=len(scored_slots),
            gain_shape=network.gain_shape,
            open_stream=partial(FileStream, self._origin, streamed),
            description=self._format_description(region, len(drops), len(scored_slots), warmup_slot_count),
            notes=tuple(notes),
        )

    def _format_description(
        self, region: FileRegion, drop_count: int, slot_count: int, warmup_slot_count: int
    ) -> str:
        text, slots = self._file.path.name, region.slots
        if len(slots) < self._file.slot_count:
            is_test_split = slots == split_range(self._file.slot_count, "test")
            text = (
                f"the last 20% of {text}"
                if is_test_split
                else f"slots {slots[0]:,} to {slots[-1]:,} of {text}"
            )
        warmup_text = "the first" if warmup_slot_count == 1 else f"a warm-up of {warmup_slot_count}"
        drops_text = f", in each of {drop_count:,} drops" if self._file.drop_count > 1 else ""
        return f"{text}{region.format_reason()}: {slot_count:,} slots after {warmup_text}{drops_text}"


class DrawsSource(RecordedSource):
    """Independent matrices, each of which is a drop of one slot."""

    is_consecutive = False

    def create_episodes(self, request: EpisodeRequest) -> Episodes:
        region = self._origin.split.select_region(request.purpose, request.held_out)
        draw_count = len(region.drops[: request.drop_count])
        return Episodes(
            drop_count=draw_count,
            gain_shape=self._network.gain_shape,
            is_consecutive=False,
            open_stream=partial(FileStream, self._origin, region),
            description=f"{draw_count:,} independent draws of {self._file.path.name}{region.format_reason()}",
        )
