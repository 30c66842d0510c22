"""The method of batch means: splitting one drop's slots into nearly independent blocks, for an interval."""

import numpy as np

SEGMENT_COUNT = 128
"""A single drop is accumulated in this many segments of slots, which are then merged into blocks."""
BLOCK_COUNTS = (8, 16, 32)
MAX_AUTOCORRELATION = 0.2
"""Between adjacent quarter-blocks. That between whole blocks is then about a quarter of it."""


def merge_segments(segments: np.ndarray, block_count: int) -> np.ndarray:
    """Sum adjacent rows: [segment, ...] -> [block, ...]."""
    return segments.reshape(block_count, -1, *segments.shape[1:]).sum(axis=1)


def count_independent_blocks(sums: np.ndarray, slot_counts: np.ndarray) -> int:
    """Return the largest of `BLOCK_COUNTS` whose blocks are nearly uncorrelated, or 1 if there is none.

    `sums` is [segment, user], and `slot_counts` [segment]. Fast fading can mask a slow drift in short blocks,
    so a block length is accepted only if all longer ones are.
    """
    accepted_count = 1
    for block_count in BLOCK_COUNTS:
        quarter_count = 4 * block_count
        means = merge_segments(sums, quarter_count) / merge_segments(slot_counts, quarter_count)[:, None]
        # A drift common to all users is clearest in their mean, whose estimate has a larger standard error.
        common = _compute_autocorrelation(means.mean(axis=1, keepdims=True)) - 2 / np.sqrt(quarter_count)
        if max(_compute_autocorrelation(means), common) > MAX_AUTOCORRELATION:
            break
        accepted_count = block_count
    return accepted_count


def _compute_autocorrelation(series: np.ndarray) -> float:
    """Return the lag-1 autocorrelation along the rows of `series`, pooled over its columns."""
    centred = series - series.mean(axis=0)
    sum_of_squares = np.sum(centred**2)
    if sum_of_squares <= 1e-12 * np.sum(series**2):
        return 0.0
    # Subtracting the mean biases the estimate by -1 / rows.
    return float(np.sum(centred[1:] * centred[:-1]) / sum_of_squares + 1 / len(series))
