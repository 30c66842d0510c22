"""Matching the probes of a fingerprint against the same links in another file.

Arrays are gains in dB, [series, step, probe], with NaN for a gain of zero. `known_db` comes from the
fingerprint, and `observed_db` from the file. Gains are compared up to a common scale factor. A match is a
row of (series, step, known series, known step).
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SIGNATURE_LENGTH, UNROUNDED_SIGNATURE_LENGTH, MIN_SIGNATURE_LENGTH = 12, 8, 4
"""Gains that must agree for a match. With fewer probes, they come from successive steps."""
MIN_TOLERANCE_DB, MAX_TOLERANCE_DB = 0.12, 1.02
"""They admit copies that were rounded to 0.1 dB and to 1 dB."""
DYNAMIC_RANGE_DB = 150
"""A gain that is this far below the strongest of its matrix counts as zero."""
CONFIRMATION_LAGS = (3, 9, 20, 35, 55, 81)


def compute_tolerance_db(known_db: np.ndarray, observed_db: np.ndarray) -> float:
    """Return the largest spread of the differences between two arrays that their rounding can explain."""
    step_db = max(
        np.nanmin(np.diff(np.unique(gains_db.ravel()[:100_000])), initial=MAX_TOLERANCE_DB)
        for gains_db in (known_db, observed_db)
    )
    return float(np.clip(step_db + 0.02, MIN_TOLERANCE_DB, MAX_TOLERANCE_DB))


def find_seen_steps(known_db: np.ndarray, observed_db: np.ndarray) -> np.ndarray:
    """Return which steps of `observed_db` are copies of steps of `known_db`: bool [series, step]."""
    tolerance_db = compute_tolerance_db(known_db, observed_db)
    signature_length = SIGNATURE_LENGTH if tolerance_db > MIN_TOLERANCE_DB else UNROUNDED_SIGNATURE_LENGTH
    # Probes that repeat one another, as those of links with one transmitter do, are no further evidence.
    distinct = np.sort(np.unique(np.nan_to_num(known_db[0, :64]), axis=1, return_index=True)[1])
    known_db, observed_db = known_db[..., distinct], observed_db[..., distinct]
    known_zeros, observed_zeros = (np.isnan(gains).mean(axis=(0, 1)) for gains in (known_db, observed_db))
    zero_fractions = known_zeros + observed_zeros
    # Zeros defeat a nearest-neighbour query, so it uses the probes that have the fewest.
    queried = np.argsort(zero_fractions, kind="stable")[:SIGNATURE_LENGTH]
    never_zero = queried[zero_fractions[queried] == 0]
    if len(never_zero) >= signature_length:
        queried = never_zero
    candidates = [
        _find_nearest_windows(known_db[..., probes], observed_db[..., probes], signature_length, tolerance_db)
        for probes in ([queried, never_zero] if 0 < len(never_zero) < len(queried) else [queried])
    ]
    matches = np.concatenate(candidates)
    matches = matches[_confirm_matches(matches, known_db, observed_db, signature_length, tolerance_db)]
    matches = matches[np.unique(matches[:, 0] * observed_db.shape[1] + matches[:, 1], return_index=True)[1]]

    is_seen = np.zeros(observed_db.shape[:2], bool)
    is_seen[matches[:, 0], matches[:, 1]] = True
    is_shuffled = is_seen.any(axis=1)
    # Where the steps are in their original order, each can be compared with its original, ignoring zeros.
    for series, known_series, offset in _find_alignments(matches):
        steps = np.arange(max(0, -offset), min(observed_db.shape[1], known_db.shape[1] - offset))
        differences_db = observed_db[series, steps] - known_db[known_series, steps + offset]
        equal_steps = steps[_is_constant(differences_db, tolerance_db)]
        is_seen[series, equal_steps[0] : equal_steps[-1] + 1] = True
        is_shuffled[series] = False
    if known_zeros[queried].sum() < 0.9 * observed_zeros[queried].sum():
        # Gains were set to zero. Shuffled matrices and unmatched series cannot then be shown to be unseen.
        is_seen[~is_seen.any(axis=1)] = is_seen.any(axis=0)
        is_seen[is_shuffled] |= np.isnan(observed_db[is_shuffled][..., queried]).any(axis=-1)
    return is_seen


def _find_nearest_windows(
    known_db: np.ndarray, observed_db: np.ndarray, signature_length: int, tolerance_db: float
) -> np.ndarray:
    """Return candidate matches: the steps of each observed window that is near a known one."""
    from scipy.spatial import KDTree

    probe_count = known_db.shape[2]
    window = 1 if probe_count >= signature_length else math.ceil(SIGNATURE_LENGTH / probe_count)
    window = min(window, known_db.shape[1], observed_db.shape[1])
    if window * probe_count < MIN_SIGNATURE_LENGTH:
        return np.empty((0, 4), int)

    def compute_signatures(gains_db: np.ndarray) -> np.ndarray:
        windows_db = sliding_window_view(gains_db, window, axis=1).reshape(-1, window * probe_count)
        return np.fmax(windows_db - np.fmax.reduce(windows_db, axis=1, keepdims=True), -DYNAMIC_RANGE_DB)

    signatures = np.ascontiguousarray(compute_signatures(known_db))
    # A k-d tree scans identical points one by one, and a trace without fading has nothing else.
    _, distinct = np.unique(signatures.view(f"V{signatures[0].nbytes}"), return_index=True)
    tree = KDTree(signatures[distinct], balanced_tree=False)
    distances_db, nearest = tree.query(
        compute_signatures(observed_db), p=np.inf, distance_upper_bound=tolerance_db
    )
    matched = np.flatnonzero(np.isfinite(distances_db))
    observed_starts = np.divmod(matched, observed_db.shape[1] - window + 1)
    known_starts = np.divmod(distinct[nearest[matched]], known_db.shape[1] - window + 1)
    starts = np.column_stack([*observed_starts, *known_starts])
    return np.concatenate([starts + np.array([0, lag, 0, lag]) for lag in range(window)])


def _confirm_matches(
    matches: np.ndarray, known_db: np.ndarray, observed_db: np.ndarray, min_count: int, tolerance_db: float
) -> np.ndarray:
    """Return which matches hold on `min_count` nonzero probes, or else on earlier or later steps too.

    Successive steps of a slowly fading channel are nearly equal, so a window of them can match by chance.
    """
    series, steps, known_series, known_steps = matches.T
    earlier_counts = np.minimum(steps, known_steps)
    later_counts = np.minimum(observed_db.shape[1] - steps, known_db.shape[1] - known_steps) - 1

    def compute_differences_db(*lags: int) -> np.ndarray:
        offsets = [np.clip(lag, -earlier_counts, later_counts) for lag in lags]
        return np.hstack(
            [observed_db[series, steps + lag] - known_db[known_series, known_steps + lag] for lag in offsets]
        )

    differences_db = compute_differences_db(0)
    has_enough_probes = np.isfinite(differences_db).sum(axis=1) >= min_count
    is_confirmed = has_enough_probes & _is_constant(differences_db, tolerance_db)
    if not has_enough_probes.all():
        min_step_counts = np.minimum(max(CONFIRMATION_LAGS), (earlier_counts + later_counts) / 2)
        for sign, step_counts in ((-1, earlier_counts), (1, later_counts)):
            context_db = compute_differences_db(0, *(sign * lag for lag in CONFIRMATION_LAGS))
            is_confirmed |= (step_counts >= min_step_counts) & _is_constant(context_db, tolerance_db)
    return is_confirmed


def _find_alignments(matches: np.ndarray) -> np.ndarray:
    """Return each (series, known series, known step − step) that three successive `matches` share."""
    alignments = np.column_stack([matches[:, 0], matches[:, 2], matches[:, 3] - matches[:, 1]])
    is_repeated = ((alignments[2:] == alignments[1:-1]) & (alignments[2:] == alignments[:-2])).all(axis=1)
    is_first = np.diff(is_repeated, prepend=False) & is_repeated
    return np.unique(alignments[2:][is_first], axis=0)


def _is_constant(differences_db: np.ndarray, tolerance_db: float) -> np.ndarray:
    """Return whether each row is one scale factor, within `tolerance_db`. NaN is ignored."""
    return ~(np.fmax.reduce(differences_db, axis=1) - np.fmin.reduce(differences_db, axis=1) > tolerance_db)
