"""Imputation of the cells that a report does not list. An unreported cell is weak, not absent.

If a report lists k cells, and no other cell can exceed the power b, the j-th other cell gets

    b (k / (k + j)) ** DECAY_EXPONENT.

Distance alone would make the r-th strongest cell decay as r ** -2. Antenna patterns and the network's edge
make it steeper: on umi, uma and macro drops, an exponent of 3 gives the unreported total to within 2 dB.
"""

import numpy as np
from scipy.sparse import csr_array

from popa_tf.readers.measurements.dataset import hash_gains

DECAY_EXPONENT = 3.0
FULL_LIST_QUANTILE = 0.9
"""A report at least as long as this quantile of all reports counts as truncated."""
DETECTION_QUANTILE = 0.01
"""The fraction of reports that may lie beyond the estimated detection limits."""


class ImputedGains:
    """The `PointGains` of measurement reports.

    `received` [report, station] has at least one value in each report. The values are powers in mW that
    were sent at `reference_mw` [station], or gains if that is None.
    """

    def __init__(self, received: csr_array, reference_mw: np.ndarray | None) -> None:
        self._received = received
        self._reference = np.ones(received.shape[1]) if reference_mw is None else reference_mw
        self._upper_bounds = _estimate_upper_bounds(received)
        listed = csr_array((np.ones_like(received.data), received.indices, received.indptr), received.shape)
        pair_counts = (listed.T @ listed).toarray()
        # [i, j] is the fraction of the reports listing station i that also list station j.
        self._cooccurrence = pair_counts / np.maximum(pair_counts.diagonal(), 1)[:, None]

    def get_gains(self, point_indices: np.ndarray) -> np.ndarray:
        reports = self._received[point_indices]
        received, listed_counts = reports.toarray(), np.diff(reports.indptr)[:, None]
        # Unreported cells are ranked by their co-occurrence with the listed ones, weighted by amplitude.
        weights = reports.sqrt() / np.sqrt(received.max(axis=1, keepdims=True))
        scores = np.where(received > 0, np.inf, weights.tocsr() @ self._cooccurrence)
        ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1) + 1
        imputed = self._upper_bounds[point_indices, None] * (listed_counts / ranks) ** DECAY_EXPONENT
        return (np.where(received > 0, received, imputed) / self._reference).astype(np.float32)

    def get_stored_arrays(self) -> tuple[np.ndarray, ...]:
        received = self._received
        return (
            received.data,
            received.indices.astype(np.int32),
            received.indptr.astype(np.int64),
            self._reference,
        )

    def compute_fingerprints(self, station_keys: np.ndarray) -> np.ndarray:
        hashes = hash_gains(station_keys[self._received.indices], self._received.data)
        return np.add.reduceat(hashes, self._received.indptr[:-1])


def _estimate_upper_bounds(received: csr_array) -> np.ndarray:
    """Return [report]: the highest power that an unreported cell can have had.

    A full list was truncated at its weakest cell. A shorter one omits only undetectable cells: those below
    an absolute floor, or too far below the strongest cell. Both limits are estimated from the file.
    """
    starts, listed_counts = received.indptr[:-1], np.diff(received.indptr)
    weakest = np.minimum.reduceat(received.data, starts)
    strongest = np.maximum.reduceat(received.data, starts)
    floor = np.quantile(weakest, DETECTION_QUANTILE, method="lower")
    ratios = (weakest / strongest)[listed_counts > 1]
    min_ratio = np.quantile(ratios, DETECTION_QUANTILE, method="lower") if len(ratios) else 0
    is_full = listed_counts >= max(2, np.quantile(listed_counts, FULL_LIST_QUANTILE, method="higher"))
    return np.where(is_full, weakest, np.minimum(weakest, np.maximum(floor, strongest * min_ratio)))
