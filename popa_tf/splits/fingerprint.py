"""What a learner trained or validated on, in a form that recognises it in any copy of the file."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from popa_tf.splits.link_mapping import iter_link_mappings
from popa_tf.splits.matching import find_seen_steps
from popa_tf.splits.probes import (
    PROBE_COUNT,
    SERVING_PROBE_COUNT,
    convert_levels_to_db,
    read_levels,
    select_links,
    view_as_series,
)

if TYPE_CHECKING:
    from popa_tf.readers import ChannelFile

MAX_CHANCE_MATCH_FRACTION = 0.02
"""Reports in whole dBm can agree by chance. A file in which at most this fraction do is not a copy."""


@dataclass(frozen=True, eq=False)
class TrainingDataFingerprint:
    """The first `slot_count` slots of some drops of a gain file, or some points of a map or of reports.

    The file itself is recognised by its hash, and a copy by the probes.
    """

    content_hash: str
    slot_count: int
    drops: range
    links: np.ndarray
    """The (station, user) of each probe, [probe, 2]. It is empty for points."""
    probes: np.ndarray
    """The gains on `links` in hundredths of a dB, int16 [series, step, probe]; or uint64 hashes [point]."""

    @classmethod
    def from_gain_file(cls, file: ChannelFile, slot_count: int, drops: range) -> Self:
        links = select_links(file, PROBE_COUNT, SERVING_PROBE_COUNT)
        probes = read_levels(file, links, range(slot_count), drops)
        return cls(file.compute_content_hash(), slot_count, drops, links, probes)

    @classmethod
    def from_point_hashes(cls, content_hash: str, point_hashes: np.ndarray) -> Self:
        return cls(content_hash, 0, range(0), np.empty((0, 2), int), np.unique(point_hashes))

    @property
    def region(self) -> tuple[str, int, range]:
        """A key that fingerprints of the same part of the same file share."""
        return self.content_hash, self.slot_count, self.drops

    def find_seen_matrices(self, file: ChannelFile) -> np.ndarray:
        """Return which matrices of `file` the learner saw: bool [slot, drop]."""
        is_seen = np.zeros((file.slot_count, file.drop_count), bool)
        if file.compute_content_hash() == self.content_hash:
            is_seen[: self.slot_count, self.drops.start : self.drops.stop] = True
        elif self.links.size:
            for mapping in iter_link_mappings(self.probes, self.links, file):
                known_db = convert_levels_to_db(self.probes[..., mapping.probe_indices])
                levels = read_levels(file, mapping.links, range(file.slot_count), range(file.drop_count))
                view_as_series(file, is_seen)[:] |= find_seen_steps(known_db, convert_levels_to_db(levels))
                if 2 * is_seen.sum() >= min(is_seen.size, known_db[..., 0].size):
                    break
        if file.kind == "trace":
            # Slots between two matches are training data whose gains were edited.
            is_seen = np.logical_or.accumulate(is_seen) & np.logical_or.accumulate(is_seen[::-1])[::-1]
        return is_seen

    def find_seen_points(self, point_hashes: np.ndarray) -> np.ndarray:
        """Return which of some points of a map or of reports the learner saw: bool [point]."""
        is_seen = np.isin(point_hashes, [] if self.links.size else self.probes)
        return is_seen if is_seen.mean() > MAX_CHANCE_MATCH_FRACTION else np.zeros_like(is_seen)


def pack_fingerprints(
    fingerprints: Sequence[TrainingDataFingerprint], first_number: int = 0
) -> dict[str, np.ndarray]:
    """Return named arrays to save. Those of number 0 are "probes" and so on, and of number 1 "1.probes"."""
    arrays: dict[str, np.ndarray] = {}
    for number, fingerprint in enumerate(fingerprints, first_number):
        prefix = f"{number}." if number else ""
        arrays |= {
            f"{prefix}content_hash": np.asarray(fingerprint.content_hash),
            f"{prefix}slots": np.asarray(fingerprint.slot_count),
            f"{prefix}drops": np.asarray([fingerprint.drops.start, fingerprint.drops.stop]),
            f"{prefix}places": fingerprint.links,
            f"{prefix}probes": fingerprint.probes,
        }
    return arrays


def unpack_fingerprints(arrays: Mapping[str, np.ndarray]) -> tuple[TrainingDataFingerprint, ...]:
    """Invert `pack_fingerprints`."""
    groups: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
    for key, array in arrays.items():
        number, _, name = key.rpartition(".")
        groups[int(number or 0)][name] = array
    return tuple(
        TrainingDataFingerprint(
            content_hash=str(group["content_hash"]),
            slot_count=int(group["slots"]),
            drops=range(*group["drops"].tolist()),
            links=group["places"],
            probes=group["probes"],
        )
        for _, group in sorted(groups.items())
    )
