"""The interfaces that every source of gains implements, and the data that they exchange."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from popa_tf.network import Purpose
from popa_tf.notes import Note
from popa_tf.splits import TrainingDataFingerprint

CHUNK_GAINS = 1 << 22
"""The number of gains in memory at a time, wherever slots or drops are streamed. No result depends on it."""
MIN_CHUNK_SLOT_COUNT = 16
"""A batch of drops is small enough for a chunk to hold this many slots."""


@dataclass(frozen=True)
class GainBatch:
    """Successive slots of some drops."""

    gains: np.ndarray
    """Linear power gains, float32 [slot, drop, band, station, user]."""
    serving: np.ndarray
    """Each user's station, int64 [slot, drop, user]. It may be a read-only view."""

    def __len__(self) -> int:
        return len(self.gains)


class ChannelStream(Protocol):
    """Gains by slot, for several drops in parallel."""

    @property
    def large_scale(self) -> np.ndarray | None:
        """The current mean gains [drop, station, user], or None for a trace or independent draws."""

    @property
    def serving(self) -> np.ndarray:
        """Each user's current station [drop, user]."""

    def step(self, slot_count: int = 1) -> GainBatch:
        """Return the next `slot_count` slots."""


class TrainingStream(ChannelStream, Protocol):
    """An endless `ChannelStream`, whose drops restart independently and whose state can be saved."""

    @property
    def slot(self) -> int:
        """The index of the next slot."""

    def renew(self, index: int) -> None:
        """Start a new episode in stream `index`, on a new drop if the source has one."""

    def create_checkpoint(self) -> dict[str, np.ndarray]:
        """Return the state as named arrays."""

    def restore_checkpoint(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Set the state of a new stream that was created with the same arguments."""


@dataclass(frozen=True)
class DropBatch:
    """Some large-scale drops."""

    large_scale: np.ndarray
    """Mean power gains [drop, station, user]."""
    serving: np.ndarray
    """Each user's station [drop, user]."""
    users_m: np.ndarray | None = None
    """Positions [drop, user, 2], if known."""


class DropSampler(Protocol):
    """A supplier of large-scale drops: a scenario, a file of drops, a map, or one deployment."""

    def draw_drops(self, purpose: Purpose, seed: int, drops: range) -> DropBatch:
        """Return `drops`. Each depends only on `purpose`, `seed` and its index, and not on the batch."""


@dataclass(frozen=True)
class Deployment:
    """One drop, as a `DropSampler` that always returns it. Unknown positions are empty arrays."""

    large_scale: np.ndarray
    """Mean power gains [station, user]."""
    serving: np.ndarray
    """[user]."""
    sites_m: np.ndarray
    """[station, 2]."""
    users_m: np.ndarray
    """[user, 2]."""

    def draw_drops(self, purpose: Purpose, seed: int, drops: range) -> DropBatch:
        def repeat_array(array: np.ndarray) -> np.ndarray:
            return np.broadcast_to(array, (len(drops), *array.shape))

        users_m = repeat_array(self.users_m) if self.users_m.size else None
        return DropBatch(
            repeat_array(self.large_scale.astype(np.float32)), repeat_array(self.serving), users_m
        )


@dataclass(frozen=True)
class EpisodeRequest:
    """The channels to score. Omitted sizes default to about a second's work, or to all of a file.

    On a file, the sizes are upper limits. "train" and "validation" select those splits of it, and "test"
    selects whatever the learners in `held_out` have not seen.
    """

    purpose: Purpose
    seed: int
    drop_count: int | None = None
    slot_count: int | None = None
    warmup_slot_count: int | None = None
    held_out: Mapping[str, TrainingDataFingerprint] = field(default_factory=dict)
    """The training data of each learner, by name."""
    deployment_label: str = "one deployment"
    """What the description calls a fixed deployment."""


@dataclass(frozen=True, kw_only=True)
class Episodes:
    """`drop_count` drops, each of which warms up and is then scored for `slot_count` slots.

    for drops in episodes.iter_drop_batches():
        stream = episodes.open_stream(drops)
        for slots, batch in episodes.iter_chunks(stream, drops): ...
    """

    drop_count: int
    warmup_slot_count: int = 0
    slot_count: int = 1
    gain_shape: tuple[int, int, int]
    """(bands, stations, users)."""
    has_fixed_deployment: bool = False
    """Whether the drops differ only in their fading, so that a link's SE can be averaged over them."""
    is_consecutive: bool = True
    """False for independent draws, each of which is a drop of one slot with no warm-up."""
    open_stream: Callable[[range], ChannelStream]
    """Returns the stream of some of the drops, at the start of the warm-up."""
    description: str
    notes: tuple[Note, ...] = ()
    user_reuse: float = 0.0
    """Where users are drawn from a finite pool: the number drawn, over the pool's effective sample size."""

    def iter_drop_batches(self) -> Iterator[range]:
        """Yield the drops in batches that fit in a chunk."""
        chunk_slot_count = min(MIN_CHUNK_SLOT_COUNT, self.warmup_slot_count + self.slot_count)
        size = max(CHUNK_GAINS // math.prod(self.gain_shape) // chunk_slot_count, min(self.drop_count, 2))
        return (range(first, min(first + size, self.drop_count)) for first in range(0, self.drop_count, size))

    def iter_chunks(self, stream: ChannelStream, drops: range) -> Iterator[tuple[range, GainBatch]]:
        """Yield slot indices with their gains. No chunk crosses the end of the warm-up."""
        size, warmup_end = (
            max(1, CHUNK_GAINS // math.prod(self.gain_shape) // len(drops)),
            self.warmup_slot_count,
        )
        for start, stop in ((0, warmup_end), (warmup_end, warmup_end + self.slot_count)):
            for first in range(start, stop, size):
                slots = range(first, min(first + size, stop))
                yield slots, stream.step(len(slots))

    def sample_gains(self) -> GainBatch:
        """Return the first few matrices, which hold about 1,024 links."""
        matrix_count = max(1, 1024 // self.gain_shape[2])
        drop_count = min(self.drop_count, matrix_count)
        slot_count = min(matrix_count // drop_count, self.warmup_slot_count + self.slot_count)
        return self.open_stream(range(drop_count)).step(slot_count)


class ChannelSource(Protocol):
    """Gains by slot: fading on large-scale drops, a recorded trace, or independent draws."""

    is_consecutive: bool = True
    """False for independent draws."""
    has_finite_drops: bool = False
    has_finite_slots: bool = False
    drops: DropSampler | None = None
    """The large-scale drops that it fades. None for a trace or independent draws."""

    @property
    def deployment(self) -> Deployment | None:
        """The one drop that all its streams are on, if there is one."""
        return self.drops if isinstance(self.drops, Deployment) else None

    @property
    def rho(self) -> float:
        """The correlation of the fading between successive slots."""
        return 0.0

    def create_stream(self, purpose: Purpose, seed: int, stream_count: int) -> TrainingStream:
        """Return `stream_count` parallel streams, which together cover the whole split for `purpose`."""

    def create_episodes(self, request: EpisodeRequest) -> Episodes:
        """Return the finite set of channels to score."""
