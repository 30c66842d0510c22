"""A radio map: each station's large-scale gain at every pixel of an area."""

from dataclasses import dataclass

import numpy as np

from popa_tf.errors import PopaError
from popa_tf.readers.channels.auxiliary import read_coordinates
from popa_tf.readers.channels.gain_array import GainArray, iter_chunks
from popa_tf.readers.channels.gain_file import validate_station_count
from popa_tf.readers.channels.serving import read_serving
from popa_tf.readers.measurements.dataset import MeasurementDataset, MeasurementPoints, hash_gains


@dataclass(frozen=True)
class RadioMapGains:
    """The `PointGains` of a radio map."""

    gains: np.ndarray
    """[station, pixel]."""
    pixel_indices: np.ndarray
    """[point]."""

    def get_gains(self, point_indices: np.ndarray) -> np.ndarray:
        return self.gains[:, self.pixel_indices[point_indices]].T

    def compute_strongest_power_w(self, p_max_w: np.ndarray) -> np.ndarray:
        """Return [point]: the largest power received from any station at `p_max_w` [station]."""
        strongest_w = np.zeros(self.gains.shape[1])
        for gains, power_w in zip(self.gains, p_max_w, strict=True):
            np.maximum(strongest_w, gains * power_w, out=strongest_w)
        return strongest_w[self.pixel_indices]

    def get_stored_arrays(self) -> tuple[np.ndarray, ...]:
        return (self.gains,)

    def compute_fingerprints(self, station_keys: np.ndarray) -> np.ndarray:
        sums = np.zeros(self.gains.shape[1], np.uint64)
        for key, gains in zip(station_keys, self.gains, strict=True):
            sums[gains > 0] += hash_gains(key, gains[gains > 0])
        return sums[self.pixel_indices]


def read_radio_map(array: GainArray) -> MeasurementDataset:
    """Load a map. Its points are the pixels to which any station has a path, in row-major order."""
    _, height, _, station_count, width = array.shape
    validate_station_count(array.metadata, station_count)
    gains = _load_gains(array).reshape(station_count, -1)
    if not len(pixels := np.flatnonzero(gains.max(axis=0))):
        raise PopaError(f"{array.source} has no path from any station to any point: every gain is 0.")
    notes = []
    if uncovered_count := gains.shape[1] - len(pixels):
        counts = f"{uncovered_count:,} of {gains.shape[1]:,} points ({uncovered_count / gains.shape[1]:.0%})"
        notes.append(f"{counts} have no cover: no station has a path to them.")

    pixel_axes = [name for name in array.axis_names if name != "station"]
    stored_shape = tuple(height if name == "y" else width for name in pixel_axes)
    if (positions_m := read_coordinates(array.stored.auxiliary.get("points_m"), stored_shape)) is not None:
        positions_m = positions_m.swapaxes(0, 1) if pixel_axes == ["x", "y"] else positions_m
        positions_m = positions_m.reshape(-1, 2)[pixels]
    serving = read_serving(array)
    points = MeasurementPoints(
        count=len(pixels),
        gains=RadioMapGains(gains, pixels),
        serving=None if serving is None else np.broadcast_to(serving[0], (height, width)).ravel()[pixels],
        coordinates=np.stack([pixels % width, pixels // width], axis=1) if "y" in pixel_axes else positions_m,
        positions_m=positions_m if array.request.sites is None else None,  # A site list has its own frame.
        notes=tuple(notes),
    )
    return MeasurementDataset(array.metadata, array.stations, points)


def _load_gains(array: GainArray) -> np.ndarray:
    """Load float32 [station, y, x] in chunks, so that float64 or dB values need no extra memory."""
    _, height, _, station_count, width = array.shape
    gains = np.empty((station_count, height, width), np.float32)
    if array.axis_names[0] == "station" and not array.stored.is_matlab:
        regions = iter_chunks(gains.shape)
    else:
        regions = ((stations, y, x) for y, x, stations in iter_chunks((height, width, station_count)))
    for stations, y, x in regions:
        chunk = array.read_gains((slice(0, 1), y, slice(0, 1), stations, x))
        gains[stations, y, x] = chunk[0, :, 0].swapaxes(0, 1)
    return gains
