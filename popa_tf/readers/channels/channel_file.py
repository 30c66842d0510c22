"""A trace, independent draws or large-scale drops, as gains [slot, drop, band, station, user]."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from popa_tf.config.keys import Access
from popa_tf.errors import Argument, PopaError
from popa_tf.readers.arrays.stored_array import create_region
from popa_tf.readers.channels.auxiliary import read_positive_scalar
from popa_tf.readers.channels.gain_array import SAMPLE_GAIN_COUNT, GainArray, iter_chunks
from popa_tf.readers.channels.gain_file import GainFile
from popa_tf.readers.channels.serving import read_serving
from popa_tf.readers.summary import ReadSummary, format_count


class ChannelFile(GainFile):
    """A streamed file of gain matrices, from `open_channel_file`. Independent draws count as drops.

    `is_square` means that the axes are tx and rx, so each user has a fixed station. That is station i for
    user i, unless the file's stored config gives each station several users.
    """

    def __init__(self, array: GainArray, reopen: Callable[[], object]) -> None:
        self._array, self._reopen, self.is_square = array, reopen, array.is_square
        self.slot_count, self.drop_count, self.band_count, _, self.user_count = array.shape
        stations, requested_count = array.stations, array.request.cells
        if self.is_square and requested_count is not None:
            if not 1 <= requested_count <= stations.count:
                raise PopaError(
                    t"{Argument('cells')} must be from 1 to the {stations.count} stations of {array.source}; "
                    t"got {requested_count}."
                )
            stations = stations.select_first(requested_count)
            self.user_count = requested_count * array.rows_per_station
        super().__init__(array.metadata, stations)
        self.shape = (self.slot_count, self.drop_count, self.band_count, self.station_count, self.user_count)
        square_serving = np.arange(self.user_count)[None, None] // array.rows_per_station
        self._serving = square_serving if self.is_square else read_serving(array)
        self.has_serving = self._serving is not None
        self._hashes: dict[bytes, str] = {}

    @property
    def config_defaults(self) -> dict[str, Any]:
        """The config keys that the file stores: `bandwidth_hz`, `slot_s`, `access` and `users_per_cell`."""
        keys = ("bandwidth_hz", "slot_s") if self.kind == "trace" else ("bandwidth_hz",)
        variables, access = self._array.stored.auxiliary, self._array.stored_config.get("access")
        defaults: dict[str, Any] = {
            key: read_positive_scalar(self.path, variables[key]) for key in keys if key in variables
        }
        if access in get_args(Access.__value__):
            defaults["access"] = access
        if self._array.rows_per_station > 1:
            defaults["users_per_cell"] = self._array.rows_per_station
        return defaults

    @property
    def serving(self) -> np.ndarray | None:
        """Each user's station [slot, drop, user], if the file provides it."""
        shape = (self.slot_count, self.drop_count, self.user_count)
        return None if self._serving is None else np.broadcast_to(self._serving, shape)

    @property
    def fixed_serving(self) -> np.ndarray | None:
        """Each user's station [user], if it is the same in every slot and drop."""
        return None if self._serving is None or self._serving.shape[:2] != (1, 1) else self._serving[0, 0]

    def read_gains(self, slots: slice = slice(None), drops: slice = slice(None)) -> np.ndarray:
        """Return a new C-contiguous float32 array of linear power gains [slot, drop, band, station, user]."""
        selections = range(self.slot_count)[slots], range(self.drop_count)[drops]
        if not all(selections):
            return np.empty((*map(len, selections), *self.shape[2:]), np.float32)
        spans = [slice(min(span[0], span[-1]), max(span[0], span[-1]) + 1) for span in selections]
        repeat_count = self._array.rows_per_station
        matrices = create_region((self.band_count, self.station_count * repeat_count, self.user_count))
        gains = self._array.read_gains((*spans, *matrices))[:: selections[0].step, :: selections[1].step]
        if repeat_count > 1:
            rows = gains.reshape(*gains.shape[:3], self.station_count, repeat_count, self.user_count)
            gains = rows[..., 0, :]
            if (rows[..., 1:, :] != gains[..., None, :]).any():
                raise PopaError(
                    t"{self._array.source} stores users_per_cell = {repeat_count}, but a station's rows "
                    t"differ. To give each link its own station, set {Argument('users_per_cell', 1)}."
                )
        return np.ascontiguousarray(gains)

    def validate_gains(self) -> None:
        """Read the whole file, so that an invalid value stops a long job before it starts."""
        for slots, drops, *_ in iter_chunks(self.shape, whole_axis_count=3):
            self.read_gains(slots, drops)

    def find_strongest_stations(self, p_max_w: np.ndarray) -> np.ndarray:
        """Return [drop, user]: the station with the highest mean received power at `p_max_w` [station]."""
        strongest = np.empty((self.drop_count, self.user_count), np.int64)
        for drops, *_ in iter_chunks(self.shape[1:], whole_axis_count=3):
            shape = (self.slot_count, drops.stop - drops.start, *self.shape[2:])
            chunks = iter_chunks(shape, whole_axis_count=4)
            total = sum(self.read_gains(slots, drops).sum((0, 2), np.float64) for slots, *_ in chunks)
            strongest[drops] = np.argmax(total * p_max_w[:, None], axis=1)
        return strongest

    def summarize(self, p_max_w: np.ndarray, noise_w: float) -> ReadSummary:
        """Summarise the file. The SNR is that of its start, with `p_max_w` [station] split over the bands."""
        matrix_count = max(1, SAMPLE_GAIN_COUNT // (self.band_count * self.station_count * self.user_count))
        drop_count = min(self.drop_count, matrix_count)
        gains = self.read_gains(slice(matrix_count // drop_count), slice(drop_count))
        received_w = gains.mean(axis=(0, 2)) * p_max_w[:, None]
        serving = received_w.argmax(axis=1) if self.serving is None else self.serving[0, :drop_count]
        signal_w = np.take_along_axis(received_w, serving[:, None], axis=1) / self.band_count
        summary = self._create_summary(self.user_count, signal_w, noise_w)
        lengths = zip(self.shape, ("slot", "draw" if self.kind == "draws" else "drop", "band"), strict=False)
        extent = " and ".join(format_count(length, noun) for length, noun in lengths if length > 1)
        return replace(summary, contents=f"{summary.contents} ({extent})") if extent else summary

    def compute_content_hash(self) -> str:
        """Return the SHA-256 of the shape, the serving stations and all gains, even those beyond `cells`."""
        serving = b"" if self.is_square or self._serving is None else self._serving.astype("<i8").tobytes()
        return self._compute_hash(np.array(self._array.shape, "<i8").tobytes() + serving)

    def compute_format1_hash(self) -> str:
        """Return the SHA-256 of the gains alone, which runs of format 1 store."""
        return self._compute_hash(b"")

    def _compute_hash(self, prefix: bytes) -> str:
        if prefix not in self._hashes:
            digest = hashlib.sha256(prefix)
            for region in iter_chunks(self._array.shape):
                gains = self._array.read_unvalidated_gains(region)  # Those beyond `cells` may be invalid.
                gains += 0  # -0.0 becomes 0.0.
                digest.update(gains.astype("<f4", copy=False).data)
            self._hashes[prefix] = digest.hexdigest()
        return self._hashes[prefix]

    def __reduce__(self) -> tuple[Any, ...]:
        """Reopen the file on unpickling, because a `StoredArray` holds closures or a whole array."""
        return self._reopen, ()
