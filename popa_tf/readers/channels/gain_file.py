"""The base class of `ChannelFile` and `MeasurementDataset`."""

import numpy as np

from popa_tf.config.keys import MAX_STATIONS
from popa_tf.errors import Argument, PopaError
from popa_tf.readers.arrays.axes import FileKind
from popa_tf.readers.channels.metadata import GainMetadata
from popa_tf.readers.channels.stations import StationData
from popa_tf.readers.sites.geometry import compute_median_spacing_m
from popa_tf.readers.summary import ReadSummary

KIND_DESCRIPTIONS: dict[FileKind, str] = {
    "trace": "a trace",
    "draws": "independent draws",
    "large-scale": "large-scale gains",
    "map": "a radio map",
    "reports": "measurement reports",
}


class GainFile:
    """An opened file of gains: how it was interpreted, and its stations.

    `noise_w`, `station_names`, `sites_m` [station, 2] and `p_max_w` [station] are None if no file gives them.
    """

    def __init__(self, metadata: GainMetadata, stations: StationData) -> None:
        validate_station_count(metadata, stations.count)
        self.path, self.kind, self.noise_w = metadata.path, metadata.kind, metadata.noise_w
        self.axes, self.unit, self.variable = metadata.axes, metadata.unit, metadata.variable
        self.station_count, self.station_names = stations.count, stations.names
        self.sites_m, self.p_max_w = stations.positions_m, stations.p_max_w
        self._station_notes = stations.notes

    def _create_summary(self, user_count: int, signal_w: np.ndarray, noise_w: float) -> ReadSummary:
        """Summarise the file, given the signal powers of a sample of users."""
        with np.errstate(divide="ignore"):
            snr_db = float(10 * np.log10(np.median(signal_w) / noise_w))
        return ReadSummary(
            path=str(self.path),
            contents=KIND_DESCRIPTIONS[self.kind],
            station_count=self.station_count,
            user_count=user_count,
            spacing_m=compute_median_spacing_m(self.sites_m),
            snr_db=snr_db,
            notes=self._station_notes,
        )


def validate_station_count(metadata: GainMetadata, count: int) -> None:
    """Enforce `MAX_STATIONS`. Readers also call this before they allocate memory for each station."""
    if count > MAX_STATIONS:
        hint = t"Check {Argument('axes')}; {Argument('cells', 'K')} selects the first K links of a tx,rx file"
        raise PopaError(
            t"{metadata.path} has {count:,} stations, and the limit is {MAX_STATIONS:,}. "
            t"{'Keep the reports of one area' if metadata.kind == 'reports' else hint}."
        )
