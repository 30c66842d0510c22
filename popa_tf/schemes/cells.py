"""Sums and ranks over the users of each station."""

import numpy as np


def _compute_cell_ids(serving: np.ndarray, station_count: int) -> np.ndarray:
    """Return an id for each entry of `serving` [..., user], unique to its station and leading index."""
    rows = np.arange(serving[..., 0].size).reshape(*serving.shape[:-1], 1)
    return rows * station_count + serving


def sum_by_station(values: np.ndarray, serving: np.ndarray, station_count: int) -> np.ndarray:
    """Sum `values` over the users of each station: [..., user] -> [..., station]."""
    cell_ids = _compute_cell_ids(np.broadcast_to(serving, values.shape), station_count)
    sums = np.bincount(cell_ids.ravel(), values.ravel(), values[..., 0].size * station_count)
    return sums.reshape(*values.shape[:-1], station_count)


def rank_active_users(
    is_active: np.ndarray, serving: np.ndarray, station_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each user's index among the active users of its station, and their count. All are [..., user].

    An inactive user has index -1 and count 1.
    """
    cell_ids = _compute_cell_ids(serving, station_count)[is_active]
    cell_sizes = np.bincount(cell_ids)
    order = np.argsort(cell_ids, kind="stable")
    active_ranks = np.empty_like(order)
    active_ranks[order] = np.arange(len(cell_ids)) - (np.cumsum(cell_sizes) - cell_sizes)[cell_ids[order]]
    ranks, counts = np.full(is_active.shape, -1), np.ones(is_active.shape, int)
    ranks[is_active], counts[is_active] = active_ranks, cell_sizes[cell_ids]
    return ranks, counts
