"""Selection of the reader for a channel file, by its file extension and its axes."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from popa_tf.errors import Argument, PopaError
from popa_tf.readers.arrays.matlab_files import open_mat
from popa_tf.readers.arrays.numpy_files import open_npy, open_npz
from popa_tf.readers.arrays.stored_array import StoredArray
from popa_tf.readers.channels.channel_file import ChannelFile
from popa_tf.readers.channels.gain_array import GainArray
from popa_tf.readers.file_errors import validate_file
from popa_tf.readers.measurements.dataset import MeasurementDataset
from popa_tf.readers.measurements.radio_map import read_radio_map
from popa_tf.readers.request import ReadRequest
from popa_tf.readers.tabular.header import parse_column_roles

ARRAY_READERS = {".npy": open_npy, ".npz": open_npz, ".mat": open_mat}
HDF5_EXTENSIONS = (".h5", ".hdf5")
TABLE_EXTENSIONS = (".csv", ".csv.gz", ".tsv", ".txt", ".xlsx")


def open_channel_file(path: str | Path, request: ReadRequest) -> ChannelFile | MeasurementDataset:
    """Open a file of gain matrices as a `ChannelFile`, or a radio map or reports as a `MeasurementDataset`.

    A `ChannelFile` validates its gains as they are read. A `MeasurementDataset` is validated here.
    """
    path = Path(path)
    validate_file(path)
    file: ChannelFile | MeasurementDataset
    contents = _read_contents(path, request)
    if isinstance(contents, MeasurementDataset):
        file = contents
    elif (array := GainArray(path, contents, request)).metadata.kind == "map":
        file = read_radio_map(array)
    else:
        absolute_request = replace(request, sites=request.sites and Path(request.sites).absolute())
        file = ChannelFile(array, reopen=partial(open_channel_file, path.absolute(), absolute_request))
    if request.cells not in (None, file.station_count):
        raise PopaError(
            t"{Argument('cells', request.cells)} selects links of a tx,rx file only, and {path} has "
            t"{file.station_count} stations. Omit it."
        )
    return file


def _read_contents(path: Path, request: ReadRequest) -> StoredArray | MeasurementDataset:
    """Read `path` by its extension. Arrow and h5py are imported only for files that need them."""
    parse_column_roles(request.columns, ())  # A malformed `columns` is an error with any format.
    extension = path.suffix.lower()
    if path.name.lower().endswith(TABLE_EXTENSIONS):
        from popa_tf.readers.table_dispatch import read_channel_table

        return read_channel_table(path, request)
    if extension in HDF5_EXTENSIONS:
        from popa_tf.readers.arrays.hdf5_files import open_hdf5

        return open_hdf5(path, request.variable)
    if extension in ARRAY_READERS:
        return ARRAY_READERS[extension](path, request.variable)
    extensions = ", ".join((*ARRAY_READERS, *HDF5_EXTENSIONS, *TABLE_EXTENSIONS))
    raise PopaError(f"{path}: the name of a channel file must end in one of {extensions}.")
