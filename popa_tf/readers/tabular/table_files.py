"""The entry point for every table with a header: gain lists, measurement reports and site lists."""

from collections.abc import Callable
from pathlib import Path

from popa_tf.errors import PopaError
from popa_tf.readers.tabular.column_table import ColumnTable
from popa_tf.readers.tabular.csv_files import CsvFile
from popa_tf.readers.tabular.gis_files import read_layer, read_sheet
from popa_tf.readers.tabular.header import ColumnRoles, Header
from popa_tf.readers.tabular.number_parsing import is_total_label

SPREADSHEET_EXTENSIONS = (".xlsx", ".xlsm", ".xls", ".ods")
LAYER_EXTENSIONS = (".geojson", ".json", ".gpkg", ".shp", ".zip", ".kml", ".fgb")


def read_table(path: Path, is_header: Callable[[Header], bool], roles: ColumnRoles) -> ColumnTable | None:
    """Read a spreadsheet, a GIS layer or a CSV file. Return None for CSV in which no row `is_header`."""
    table: ColumnTable | None
    if path.suffix.lower() in SPREADSHEET_EXTENSIONS:
        table = read_sheet(path, is_header, roles)
    elif path.suffix.lower() in LAYER_EXTENSIONS:
        table = read_layer(path, roles)
    elif (table := CsvFile(path).read_table(is_header, roles)) is None:
        return None
    if is_total_label(label := next((text for column in table.columns if (text := column[-1])), "")):
        raise PopaError(f"{path}: {table.locate_row(len(table) - 1)} holds the {label.lower()}; remove it.")
    return table
