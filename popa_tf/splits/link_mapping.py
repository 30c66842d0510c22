"""Locating the probes of a fingerprint in a copy whose links were removed or permuted.

A mapping is only a hypothesis. `matching.find_seen_steps` tests it on the whole file.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from popa_tf.splits.matching import SIGNATURE_LENGTH, compute_tolerance_db
from popa_tf.splits.probes import convert_levels_to_db, read_levels, select_links

if TYPE_CHECKING:
    from popa_tf.readers import ChannelFile

CANDIDATE_LINK_COUNT = 512
"""Links of the file among which the probes are searched for."""
ANCHOR_COUNT = 12
"""Evenly spaced positions in the file at which they are searched for."""
MIN_WINDOW_RANGE_DB = 3.0
MIN_MAPPED_PROBE_COUNT = 3


@dataclass(frozen=True)
class LinkMapping:
    """Some probes of a fingerprint, as indices [probe], with their links [probe, 2] in another file."""

    probe_indices: np.ndarray
    links: np.ndarray


def iter_link_mappings(
    known_levels: np.ndarray, known_links: np.ndarray, file: ChannelFile
) -> Iterator[LinkMapping]:
    """Yield the identity mapping, and then any mapping that a sample of `file` suggests.

    `known_levels` [series, step, probe] are a fingerprint's gains on `known_links` [probe, 2].
    """
    is_present = (known_links < (file.station_count, file.user_count)).all(axis=1)
    if is_present.any():
        yield LinkMapping(np.flatnonzero(is_present), known_links[is_present])

    # A window is a few steps, spread widely enough that they differ under slow fading too.
    step_count = min(known_levels.shape[1], file.slot_count if file.kind == "trace" else file.drop_count)
    spacing = max(1, step_count // (4 * SIGNATURE_LENGTH))
    window = spacing * np.arange(min(SIGNATURE_LENGTH, step_count))
    # Known windows start every `stride` steps, which balances their number against that of the queries.
    stride = 1 + math.isqrt(step_count // CANDIDATE_LINK_COUNT)
    candidates = select_links(file, CANDIDATE_LINK_COUNT, CANDIDATE_LINK_COUNT)
    starts, levels = _read_windows(file, candidates, window, stride)

    located = _locate_by_sequence(known_levels, levels, starts, window, stride) or _locate_by_value(
        known_levels, levels[::stride, 0]
    )
    if len(located) >= min(MIN_MAPPED_PROBE_COUNT, len(candidates)):
        yield LinkMapping(np.array(list(located)), candidates[list(located.values())])


def _read_windows(
    file: ChannelFile, links: np.ndarray, window: np.ndarray, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """Read `stride` successive windows at each anchor.

    Returns each window's start, as series × step count + step, and its levels [window, step, link].
    """
    is_trace = file.kind == "trace"
    series_count, step_count = (file.drop_count, file.slot_count) if is_trace else (1, file.drop_count)
    anchor_series = np.linspace(0, series_count - 1, ANCHOR_COUNT).astype(int)
    anchor_steps = np.linspace(0, step_count - window[-1] - stride, ANCHOR_COUNT).astype(int)
    starts = (np.unique(anchor_series * step_count + anchor_steps)[:, None] + np.arange(stride)).ravel()
    positions, inverse = np.unique(starts[:, None] + window, return_inverse=True)
    is_run_start = (np.diff(positions) > 1) | (positions[1:] % step_count == 0)
    levels = []
    for run in np.split(positions, np.flatnonzero(is_run_start) + 1):
        series, first_step = divmod(int(run[0]), step_count)
        steps, one_series = range(first_step, first_step + len(run)), range(series, series + 1)
        slots, drops = (steps, one_series) if is_trace else (one_series, steps)
        levels.append(read_levels(file, links, slots, drops)[0])
    return starts, np.concatenate(levels)[inverse]


def _locate_by_sequence(
    known_levels: np.ndarray, levels: np.ndarray, starts: np.ndarray, window: np.ndarray, stride: int
) -> dict[int, int]:
    """Map probes to the candidate links whose gains vary alike from step to step, all at one step offset.

    It tolerates scaling and rounding, and needs the steps in their original order.
    """
    from scipy.spatial import KDTree

    if len(window) < SIGNATURE_LENGTH // 2:
        return {}
    known_db, observed_db = convert_levels_to_db(known_levels), convert_levels_to_db(levels)
    known_steps = np.arange(0, known_db.shape[1] - window[-1], stride)
    known_starts = (np.arange(len(known_db))[:, None] * known_db.shape[1] + known_steps).ravel()
    known_windows_db = known_db.reshape(-1, known_db.shape[2])[known_starts[:, None] + window]

    def compute_signatures(windows_db: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the window and link indices of the sequences that vary, and their zero-mean values."""
        window_indices, link_indices = np.nonzero(np.ptp(windows_db, axis=1) > MIN_WINDOW_RANGE_DB)
        sequences_db = windows_db[window_indices, :, link_indices]
        return window_indices, link_indices, sequences_db - sequences_db.mean(axis=1, keepdims=True)

    known_windows, probes, known_signatures = compute_signatures(known_windows_db)
    windows, links, signatures = compute_signatures(observed_db)
    distances_db, nearest = KDTree(known_signatures, balanced_tree=False, compact_nodes=False).query(
        signatures, p=np.inf, distance_upper_bound=compute_tolerance_db(known_db, observed_db)
    )
    is_hit = np.isfinite(distances_db)
    if not is_hit.any():
        return {}
    nearest, windows, links = nearest[is_hit], windows[is_hit], links[is_hit]
    offsets = known_starts[known_windows[nearest]] - starts[windows]
    values, counts = np.unique(offsets, return_counts=True)
    is_aligned = offsets == values[counts.argmax()]
    located = dict(zip(probes[nearest[is_aligned]].tolist(), links[is_aligned].tolist(), strict=True))
    return located if len(located) >= min(MIN_MAPPED_PROBE_COUNT, levels.shape[2]) else {}


def _locate_by_value(known_levels: np.ndarray, levels: np.ndarray) -> dict[int, int]:
    """Map probes to the candidate links that hold their values in most rows of `levels` [matrix, link].

    It tolerates shuffled steps, and needs the values unchanged.
    """
    known_levels = known_levels.reshape(-1, known_levels.shape[2])
    votes = np.zeros((known_levels.shape[1], levels.shape[1]), int)
    for matrix in levels:
        is_present = np.zeros(1 << 16, bool)
        is_present[matrix[np.isfinite(convert_levels_to_db(matrix))]] = True
        best_step = is_present[known_levels].sum(axis=1).argmax()
        votes += (known_levels[best_step, :, None] == matrix) & is_present[matrix]
    min_votes = max(votes.max() / 2, min(4, len(levels)))
    return {
        int(probe): int(votes[probe].argmax()) for probe in np.flatnonzero(votes.max(axis=1) >= min_votes)
    }
