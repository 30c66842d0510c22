"""The train, validation and test splits of a file of gain matrices."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from popa_tf.errors import Argument, PopaError
from popa_tf.network import Purpose
from popa_tf.readers import ChannelFile
from popa_tf.splits.fingerprint import TrainingDataFingerprint

MIN_SPLIT_DROP_COUNT = 5


def split_range(length: int, purpose: Purpose) -> range:
    """Return the first 60% of `range(length)` (train), the next 20% (validation) or the last 20% (test)."""
    first, second = length * 3 // 5, length * 4 // 5
    ranges = {"train": range(first), "validation": range(first, second), "test": range(second, length)}
    return ranges.get(purpose, range(length))


@dataclass(frozen=True)
class FileRegion:
    """Successive slots of some drops of a file."""

    slots: range
    drops: np.ndarray
    learner_names: tuple[str, ...] = ()
    """The learners whose training data was excluded from it."""

    def format_reason(self) -> str:
        return f", as {', '.join(self.learner_names)} saw the rest" if self.learner_names else ""


class MatrixSplit:
    """The one split that training, environments and scoring use: a trace by slot, and other files by drop."""

    def __init__(self, file: ChannelFile) -> None:
        self._file = file
        self._seen_matrices: dict[TrainingDataFingerprint, np.ndarray] = {}

    def get_ranges(self, purpose: Purpose) -> tuple[range, range]:
        """Return the slots and drops for `purpose`. Of a few drops, only the last is held out."""
        slots, drops = range(self._file.slot_count), range(self._file.drop_count)
        if self._file.kind == "trace":
            return split_range(len(slots), purpose), drops
        if len(drops) >= MIN_SPLIT_DROP_COUNT:
            return slots, split_range(len(drops), purpose)
        training_drops = drops[:-1] or drops
        ranges = {"train": training_drops, "validation": training_drops, "test": drops[-1:]}
        return slots, ranges.get(purpose, drops)

    def compute_fingerprint(self) -> TrainingDataFingerprint:
        """Return the fingerprint of the train and validation splits."""
        slots, drops = self.get_ranges("validation")
        return TrainingDataFingerprint.from_gain_file(self._file, slots.stop, range(drops.stop))

    def find_seen_matrices(self, fingerprint: TrainingDataFingerprint) -> np.ndarray:
        """Return which matrices a learner has seen, bool [slot, drop]. The result is cached."""
        if fingerprint not in self._seen_matrices:
            self._seen_matrices[fingerprint] = fingerprint.find_seen_matrices(self._file)
        return self._seen_matrices[fingerprint]

    def select_region(self, purpose: Purpose, held_out: Mapping[str, TrainingDataFingerprint]) -> FileRegion:
        """Return the region for `purpose`. For "test", it is the largest that `held_out` leaves unseen."""
        masks = {name: self.find_seen_matrices(fingerprint) for name, fingerprint in held_out.items()}
        names = tuple(name for name, mask in masks.items() if mask.any())
        if purpose != "test" or not names:
            slots, drops = self.get_ranges("user" if purpose == "test" else purpose)
            return FileRegion(slots, np.arange(drops.start, drops.stop))
        is_seen = np.any(list(masks.values()), axis=0)
        by_slot = FileRegion(_find_longest_run(~is_seen.any(axis=1)), np.arange(self._file.drop_count), names)
        by_drop = FileRegion(range(self._file.slot_count), np.flatnonzero(~is_seen.any(axis=0)), names)
        largest = max(by_slot, by_drop, key=lambda region: len(region.slots) * len(region.drops))
        if not (len(largest.slots) and len(largest.drops)):
            raise PopaError(
                t"{', '.join(names)} trained or validated on all of {self._file.path}, so none of it is left "
                t"to score. Give other gains with {Argument('channels')}."
            )
        return largest


def _find_longest_run(mask: np.ndarray) -> range:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return max((range(start, stop) for start, stop in edges), key=len, default=range(0))
