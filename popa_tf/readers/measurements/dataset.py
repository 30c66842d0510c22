"""A radio map or measurement reports: the large-scale gains at many points where a user may be."""

import hashlib
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from popa_tf.readers.channels.gain_file import GainFile
from popa_tf.readers.channels.metadata import GainMetadata
from popa_tf.readers.channels.stations import StationData
from popa_tf.readers.summary import ReadSummary
from popa_tf.readers.tabular.labels import Labels

SAMPLE_GAIN_COUNT = 1 << 20


class PointGains(Protocol):
    def get_gains(self, point_indices: np.ndarray) -> np.ndarray:
        """Return linear large-scale gains [point, station], as float32."""

    def get_stored_arrays(self) -> tuple[np.ndarray, ...]:
        """Return the arrays that determine the gains."""

    def compute_fingerprints(self, station_keys: np.ndarray) -> np.ndarray:
        """Return uint64 [point]: the sum of `hash_gains` over the values that the file has for each point."""


def hash_gains(station_keys: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Hash each pair of a station's key and a positive value, quantised to 0.1 dB, to a uint64."""
    # The offset keeps values with two decimals away from the quantisation boundaries.
    levels = np.floor(100 * np.log10(linear) + 1000.513).astype(np.uint64)
    mixed = (station_keys + levels) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


@dataclass(frozen=True)
class MeasurementPoints:
    """The covered pixels of a radio map, or the reports of a log. None marks what the file lacks."""

    count: int
    gains: PointGains
    serving: np.ndarray | None
    """[point]: the serving station."""
    coordinates: np.ndarray | None
    """[point, 2] in any unit, such as pixels or degrees, for grouping nearby points."""
    positions_m: np.ndarray | None = None
    """[point, 2], in the frame of the stations' positions."""
    user_labels: Labels | None = None
    """The user who made each report."""
    row_count: int | None = None
    notes: tuple[str, ...] = ()


class MeasurementDataset(GainFile):
    """A radio map or measurement reports in memory, from `open_channel_file`."""

    def __init__(self, metadata: GainMetadata, stations: StationData, points: MeasurementPoints) -> None:
        super().__init__(metadata, stations)
        self.points, self.has_serving = points, points.serving is not None

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """uint64 [point], which identifies each point in a longer, shorter or converted copy of the file."""
        names = self.station_names or map(str, range(self.station_count))
        station_keys = np.array([zlib.crc32(name.encode()) << 16 for name in names], np.uint64)
        return self.points.gains.compute_fingerprints(station_keys)

    def summarize(
        self,
        p_max_w: np.ndarray,
        noise_w: float,
        point_indices: np.ndarray,
        extra_notes: tuple[str, ...] = (),
    ) -> ReadSummary:
        """Summarise the file, with users at `point_indices` and the stations at `p_max_w` [station]."""
        sample = point_indices[:: max(1, len(point_indices) * self.station_count // SAMPLE_GAIN_COUNT)]
        received_w = self.points.gains.get_gains(sample) * p_max_w
        serving = received_w.argmax(axis=1) if self.points.serving is None else self.points.serving[sample]
        signal_w = received_w[np.arange(len(sample)), serving]
        summary = self._create_summary(len(point_indices), signal_w, noise_w)
        notes = summary.notes + self.points.notes + extra_notes
        return replace(summary, row_count=self.points.row_count, notes=notes)

    def compute_content_hash(self, split_parts: np.ndarray | None) -> str:
        """Return the SHA-256 of the gains, the serving stations and each point's part of a split [point]."""
        digest = hashlib.sha256()
        for array in (*self.points.gains.get_stored_arrays(), self.points.serving, split_parts):
            if array is not None:
                digest.update(str(array.shape).encode())
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
