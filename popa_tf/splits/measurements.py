"""The train, validation and test splits of the points of a radio map, or of measurement reports.

Neighbouring points have nearly equal gains, so whole areas, users or runs of rows are assigned together.
"""

import itertools
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popa_tf.errors import Argument, PopaError
from popa_tf.network import Purpose
from popa_tf.readers import MeasurementDataset
from popa_tf.splits.fingerprint import TrainingDataFingerprint

TRAIN, VALIDATION, TEST, UNUSED = range(4)
PURPOSE_LABELS = {"train": TRAIN, "deployment": TRAIN, "validation": VALIDATION, "test": TEST}
FOLD_LABELS = np.array([TRAIN, TRAIN, VALIDATION, TRAIN, TEST], np.int8)

TILES_PER_SIDE = 10
GUARD_WIDTH = 1 / 8
"""Of the unused strip around each test tile, in tile widths."""
SEGMENT_COUNT = 25
MIN_HASHED_USER_COUNT = 200
"""Hashing the names of fewer users would give splits of very uneven size."""


@dataclass(frozen=True)
class PointAssignment:
    labels: np.ndarray
    """TRAIN, VALIDATION, TEST or UNUSED, [point]."""
    clusters: np.ndarray
    """An index [point] that is shared by points whose gains are likely to be correlated."""
    group_name: str
    """What is assigned together, in the plural."""


class PointSplit:
    """The splits of `dataset`. Only points marked in `is_covered` [point] get users."""

    def __init__(self, dataset: MeasurementDataset, is_covered: np.ndarray) -> None:
        self._dataset = dataset
        complete = (
            assignment
            for assignment in _iter_assignments(dataset)
            if np.bincount(assignment.labels, minlength=UNUSED)[:UNUSED].all()
        )
        self.assignment = next(complete, None)
        """None if there are too few points to hold any out."""
        self._is_covered = is_covered

    @cached_property
    def content_hash(self) -> str:
        """SHA-256 of the dataset and its split. It excludes the coverage, which depends on the noise."""
        return self._dataset.compute_content_hash(self.assignment.labels if self.assignment else None)

    def get_points(self, purpose: Purpose) -> np.ndarray:
        """Return the indices of the points for `purpose`."""
        if self.assignment is None or purpose not in PURPOSE_LABELS:
            return np.flatnonzero(self._is_covered)
        return np.flatnonzero(self._is_covered & (self.assignment.labels == PURPOSE_LABELS[purpose]))

    def compute_fingerprint(self) -> TrainingDataFingerprint:
        """Return the fingerprint of the train and validation splits."""
        points = np.concatenate([self.get_points("train"), self.get_points("validation")])
        return TrainingDataFingerprint.from_point_hashes(
            self.content_hash, self._dataset.fingerprints[points]
        )

    def find_seen_points(self, fingerprint: TrainingDataFingerprint, points: np.ndarray) -> np.ndarray:
        """Return which of `points` a learner saw, in this file or in a copy: bool [point]."""
        return fingerprint.find_seen_points(self._dataset.fingerprints[points])

    def select_points(self, purpose: Purpose, held_out: Mapping[str, TrainingDataFingerprint]) -> np.ndarray:
        """Return the points for `purpose`; for "test", without any that `held_out` saw in a copy."""
        points = self.get_points(purpose)
        for name, fingerprint in held_out.items():
            if purpose == "test" and fingerprint.content_hash != self.content_hash:
                points = points[~self.find_seen_points(fingerprint, points)]
            if not len(points):
                raise PopaError(
                    t"{name} trained or validated on the whole test split of {self._dataset.path}, in a copy "
                    t"of it. Score it on its own file, or give other users with {Argument('channels')}."
                )
        return points

    def format_summary(self) -> str:
        if self.assignment is None:
            return "There are too few to hold any out, so anything fitted is scored on the users that it saw."
        train, validation, test = (
            len(self.get_points(purpose)) for purpose in ("train", "validation", "test")
        )
        sizes = f"{train:,} to fit on, {validation:,} to validate and {test:,} to test"
        return f"Split by {self.assignment.group_name} into {sizes}."


def _iter_assignments(dataset: MeasurementDataset) -> Iterator[PointAssignment]:
    """Yield the assignments that the dataset's columns allow, in order of preference."""
    points = dataset.points
    if points.coordinates is not None:
        yield _assign_by_area(points.coordinates)
    if (users := points.user_labels) is not None:
        if len(users.names) >= MIN_HASHED_USER_COUNT:
            # A user's split depends on its name alone, and not on the other rows or their order.
            folds = np.array([zlib.crc32(name.encode()) % len(FOLD_LABELS) for name in users.names])
            yield PointAssignment(FOLD_LABELS[folds][users.codes], users.codes, "users")
        else:
            yield _assign_by_order(users.sort_naturally().codes, "users")
    yield _assign_by_order(np.arange(points.count), "stretches of the file")


def _assign_by_area(coordinates: np.ndarray) -> PointAssignment:
    """Assign square tiles of `coordinates` [point, 2], so that any five in a line cover all folds."""
    sample = coordinates[:: max(1, len(coordinates) // 100_000)]
    low, high = np.percentile(sample, [1, 99], axis=0)  # Outliers must not enlarge the tiles.
    width, height = high - low
    tile_width = max(np.sqrt(width * height) / TILES_PER_SIDE, max(width, height) / SEGMENT_COUNT, 1e-9)
    x, y = ((coordinates - low) / tile_width).astype(np.float32).T

    def compute_labels(x_shift: float, y_shift: float) -> np.ndarray:
        folds = (np.floor(x + x_shift) + 2 * np.floor(y + y_shift)).astype(np.int64) % len(FOLD_LABELS)
        return FOLD_LABELS[folds]

    labels = compute_labels(0, 0)
    for shift in itertools.product((-GUARD_WIDTH, GUARD_WIDTH), repeat=2):
        labels[(compute_labels(*shift) == TEST) & (labels != TEST)] = UNUSED
    column, row = np.floor(x).astype(np.int64), np.floor(y).astype(np.int64)
    return PointAssignment(labels, column * (np.ptp(row) + 1) + row, "areas")


def _assign_by_order(groups: np.ndarray, group_name: str) -> PointAssignment:
    """Assign runs of consecutive `groups` [point], numbered from 0, as files are ordered by position."""
    group_count = int(groups.max()) + 1

    def compute_segments(segment_count: int) -> np.ndarray:
        return groups.astype(np.int64) * min(segment_count, group_count) // group_count

    labels = FOLD_LABELS[compute_segments(SEGMENT_COUNT) % len(FOLD_LABELS)]
    # Five test segments would be too few clusters to estimate a variance from.
    return PointAssignment(labels, compute_segments(4 * SEGMENT_COUNT), group_name)
