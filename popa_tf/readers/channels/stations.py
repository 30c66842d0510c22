"""The stations of a channel file, from its own variables and from a site list."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from popa_tf.errors import Argument, PopaError
from popa_tf.network import convert_dbm_to_watts
from popa_tf.readers.arrays.stored_array import StoredArray, convert_to_strings
from popa_tf.readers.channels.auxiliary import read_coordinates, read_positive_values
from popa_tf.readers.channels.metadata import GainMetadata
from popa_tf.readers.request import ReadRequest
from popa_tf.readers.sites.site_list import match_stations, read_site_rows
from popa_tf.readers.summary import format_count


@dataclass(frozen=True)
class StationData:
    """Arrays are [station, ...], or None if no file provides them."""

    count: int
    names: tuple[str, ...] | None = None
    positions_m: np.ndarray | None = None
    p_max_w: np.ndarray | None = None
    reference_mw: np.ndarray | None = None
    """The transmit power by which received powers are divided. None if the file holds gains."""
    notes: tuple[str, ...] = ()

    def select_first(self, count: int) -> StationData:
        """Return the data of the first `count` stations."""
        arrays: dict[str, Any] = {
            name: value[:count] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, count=count, names=self.names and self.names[:count], **arrays)


def read_station_variables(path: Path, auxiliary: Mapping[str, StoredArray], count: int) -> StationData:
    """Read the variables `station_names`, `sites_m` and `p_max_w`, where the file has them."""
    names = None
    if stored := auxiliary.get("station_names"):
        texts = convert_to_strings(stored.read_all()) if stored.dtype.kind in "USiuf" else []
        names = tuple(text.strip().removesuffix(".0") for text in texts)
        if not len(names) == len(set(names)) == count:
            raise PopaError(f"{path}: station_names must be {count} distinct strings; got {len(set(names))}.")
    p_max_w = read_positive_values(path, auxiliary["p_max_w"], count) if "p_max_w" in auxiliary else None
    return StationData(count, names, read_coordinates(auxiliary.get("sites_m"), (count,)), p_max_w)


def resolve_stations(stations: StationData, metadata: GainMetadata, request: ReadRequest) -> StationData:
    """Apply the request's site list, which overrides the file's own variables, and its `reference_dbm`."""
    path, count = metadata.path, stations.count
    reference_dbm = None if request.reference_dbm is None else np.full(count, request.reference_dbm)
    if request.sites is not None:
        rows = read_site_rows(Path(request.sites), request)
        sites = match_stations(rows, stations.names, count, path)
        method = "by name" if stations.names else "in the order of its rows"
        if unused_count := rows.summary.station_count - count:
            method += f", and left out {format_count(unused_count, 'row')} for cells that this file lacks"
        notes = (
            f"Matched {format_count(count, 'station')} to {rows.summary.path} {method}.",
            *rows.summary.notes,
        )
        p_max_w = stations.p_max_w if sites.p_max_dbm is None else convert_dbm_to_watts(sites.p_max_dbm)
        stations = StationData(count, sites.names, sites.positions_m, p_max_w, notes=notes)
        reference_dbm = sites.reference_dbm if reference_dbm is None else reference_dbm

    if metadata.unit != "dbm":
        if request.reference_dbm is not None:
            raise PopaError(
                t"{Argument('reference_dbm', request.reference_dbm)} applies to received powers in dBm, but "
                t"the unit of {path} is {metadata.unit}. Omit it."
            )
        return stations
    if reference_dbm is None:
        raise PopaError(
            t"{path} holds received powers in dBm. Give the transmit power as {Argument('reference_dbm')}: "
            t"for RSRP, the power of one resource element, such as 15.2 for 46 dBm over 20 MHz of LTE."
        )
    return replace(stations, reference_mw=10 ** (reference_dbm / 10))
