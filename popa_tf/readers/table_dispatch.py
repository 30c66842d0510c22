"""Selection of the reader for a table of channels, by its header: a gain list, reports or a gain matrix."""

from pathlib import Path

from popa_tf.errors import Argument, PopaError
from popa_tf.readers.arrays.axes import parse_axes
from popa_tf.readers.arrays.stored_array import StoredArray
from popa_tf.readers.channels.gain_list import is_gain_list_header, read_gain_list
from popa_tf.readers.channels.gain_matrix import read_gain_matrix
from popa_tf.readers.measurements.dataset import MeasurementDataset
from popa_tf.readers.measurements.report_layouts import is_report_header
from popa_tf.readers.measurements.reports import read_reports
from popa_tf.readers.request import ReadRequest
from popa_tf.readers.tabular.csv_files import CsvFile
from popa_tf.readers.tabular.header import REPORT_ROLES, Header, parse_column_roles
from popa_tf.readers.tabular.table_files import read_table


def read_channel_table(path: Path, request: ReadRequest) -> StoredArray | MeasurementDataset:
    """Read a CSV file or a spreadsheet. A CSV file with no recognised header is one gain matrix."""
    axes, roles = set(parse_axes(request.axes or "")), parse_column_roles(request.columns, REPORT_ROLES)

    def is_header(header: Header) -> bool:
        is_report = axes <= {"station", "point"} and is_report_header(header, request)
        return is_report or is_gain_list_header(header, axes)

    if (table := read_table(path, is_header, roles)) is not None:
        if is_gain_list_header(table, axes):
            return read_gain_list(table, request.variable)
        return read_reports(path, table, request)
    if request.variable is not None or roles:
        raise PopaError(
            t"{path} has no header with the columns that {Argument('columns' if roles else 'variable')} "
            t"names; {CsvFile(path).describe_header()}."
        )
    return read_gain_matrix(CsvFile(path))
