"""Probes: the few links whose gains a fingerprint keeps.

Gains are arranged as [series, step, ...]. The steps of a trace are its slots, with a series for each drop.
Any other file is one series, whose steps are its drops. A link is a (station, user) pair.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from popa_tf.splits.matching import DYNAMIC_RANGE_DB

if TYPE_CHECKING:
    from popa_tf.readers import ChannelFile

BLOCK_GAIN_COUNT = 1 << 22
PROBE_COUNT, SERVING_PROBE_COUNT = 32, 20
LEVELS_PER_DB = 100
MIN_GAIN = 1e-32
"""Zero is stored as this gain."""


def select_links(file: ChannelFile, link_count: int, serving_count: int) -> np.ndarray:
    """Return up to `link_count` links [link, 2] of `file`.

    `serving_count` are the serving links of evenly spaced users, which survive when weak gains are set to
    zero. The others are nonzero gains from the corner of the matrix, which a copy with fewer links retains.
    """
    matrix = file.read_gains(slice(1), slice(1))[0, 0, 0]
    users = np.linspace(0, file.user_count - 1, min(serving_count, file.user_count)).astype(int)
    stations = users if file.station_count == file.user_count else matrix[:, users].argmax(axis=0)
    corner = matrix[:64, :64]
    corner_links = np.indices(corner.shape).reshape(2, -1).T
    order = np.lexsort((corner_links.max(axis=1), corner.ravel() == 0))[:link_count]
    links = np.concatenate([np.column_stack([stations, users]), corner_links[order]])
    return links[np.sort(np.unique(links, axis=0, return_index=True)[1])[:link_count]]


def iter_blocks(
    file: ChannelFile, slots: range, drops: range
) -> Iterator[tuple[np.ndarray, tuple[slice, slice]]]:
    """Yield the gains of a region of `file` in bounded blocks, with their [slot, drop] index in it."""
    matrix_count = max(1, BLOCK_GAIN_COUNT // (file.band_count * file.station_count * file.user_count))
    drop_step, slot_step = min(matrix_count, len(drops)), max(1, matrix_count // len(drops))
    for slot in range(0, len(slots), slot_step):
        for drop in range(0, len(drops), drop_step):
            index = slice(slot, slot + slot_step), slice(drop, drop + drop_step)
            block = slots[index[0]], drops[index[1]]
            yield file.read_gains(*(slice(indices.start, indices.stop) for indices in block)), index


def read_levels(file: ChannelFile, links: np.ndarray, slots: range, drops: range) -> np.ndarray:
    """Return the first band's gains on `links` in hundredths of a dB: int16 [series, step, link]."""
    levels = np.empty((len(slots), len(drops), len(links)), np.int16)
    for gains, index in iter_blocks(file, slots, drops):
        link_gains = np.clip(gains[:, :, 0, links[:, 0], links[:, 1]], MIN_GAIN, 1 / MIN_GAIN)
        levels[index] = np.rint(10 * LEVELS_PER_DB * np.log10(link_gains))
    return view_as_series(file, levels)


def view_as_series(file: ChannelFile, array: np.ndarray) -> np.ndarray:
    """Return a view of `array` [slot, drop, ...] as [series, step, ...]."""
    return array.swapaxes(0, 1) if file.kind == "trace" else array


def convert_levels_to_db(levels: np.ndarray) -> np.ndarray:
    """Return float32 dB for levels [..., link], with NaN for gains that count as zero."""
    gains_db = levels / np.float32(LEVELS_PER_DB)
    floor_db = np.maximum(gains_db.max(axis=-1, keepdims=True) - DYNAMIC_RANGE_DB, 10 * np.log10(MIN_GAIN))
    gains_db[gains_db <= floor_db] = np.nan
    return gains_db
