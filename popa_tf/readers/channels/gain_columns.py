"""The columns that gain lists and measurement reports share: the gain or power, and the serving cell."""

import re

import numpy as np

from popa_tf.errors import PopaError
from popa_tf.readers.tabular.column_table import ColumnTable
from popa_tf.readers.tabular.header import normalise_name
from popa_tf.readers.tabular.labels import Labels
from popa_tf.readers.units import DECIBEL_UNITS, UNITS, Units

GAIN = "(path|channel|power)?gains?"
RECEIVED_POWER_PATTERN = "(ss|ssb|nr|lte|csi)?rsrp(in)?(dbm)?|(rx|received)(power|level|lev)(in)?dbm"
UNITS_BY_PATTERN = {
    f"{GAIN}(in)?db": ("db",),
    "((path)?loss|pl)(in)?db": ("loss-db",),
    f"{GAIN}lin(ear)?|linear({GAIN})?": ("linear",),
    "amplitude": ("amplitude",),
    RECEIVED_POWER_PATTERN: ("dbm",),
    f"{GAIN}|(path)?loss": UNITS,
}
VALUE_PATTERN = "|".join(UNITS_BY_PATTERN)
SERVING_PATTERN = "(is)?(serving|server)(cell|sector|station|pci)?(id|name|flag)?|celltype"
TRUE_FLAGS = ("1", "true", "yes", "y", "x", "serving", "server", "s", "pcell", "wahr", "vrai")
FALSE_FLAGS = ("0", "false", "no", "n", "neighbor", "neighbour", "detected", "monitored", "falsch", "faux")


def infer_units(column_name: str) -> Units:
    """Return the units that a column's name allows."""
    name = normalise_name(column_name)
    for pattern, units in UNITS_BY_PATTERN.items():
        if re.fullmatch(pattern, name):
            return units
    if name.endswith("dbw"):
        raise PopaError(f"Column {column_name!r} is in dBW. Add 30 to its values, and end its name in dbm.")
    if "rsrp" in name or name.endswith("dbm"):
        return ("dbm",)
    return DECIBEL_UNITS if name.endswith("db") else UNITS


def find_serving_rows(table: ColumnTable, column: int, cells: Labels, groups: np.ndarray) -> np.ndarray:
    """Return the mask of the rows whose cell is the serving cell of their group (a user or a report).

    `column` holds either a flag or the serving cell's name.
    """
    labels = table.parse_labels(column)
    cell_indices = match_cell_names(labels.names, cells.names)
    flags = [name.lower() for name in labels.names]
    if set(flags) <= {*TRUE_FLAGS, *FALSE_FLAGS}:
        # Cells named 0 and 1 differ from flags only in that a name is constant within each group.
        group_codes = np.empty(groups.max() + 1, labels.codes.dtype)
        group_codes[groups] = labels.codes
        is_constant = len(group_codes) < len(groups) and np.all(group_codes[groups] == labels.codes)
        if not is_constant or (cell_indices < 0).any():
            return labels.map_to_rows(np.isin(flags, TRUE_FLAGS), blank=False)
    table.validate_rows(column, labels.map_to_rows(cell_indices >= 0, blank=True), "1, 0 or a cell name")
    return labels.map_to_rows(cell_indices, blank=-2) == cells.codes


def match_cell_names(queries: list[str], names: list[str]) -> np.ndarray:
    """Return the index of each query in `names`, or -1. Without a closer match, "1" matches "cell1"."""
    indices = np.full(len(queries), -1)
    for get_key in (str, normalise_name, lambda name: re.sub(r"^\D*0*(?=\d+$)", "", normalise_name(name))):
        index_by_key = {get_key(name): index for index, name in enumerate(names)}
        if len(index_by_key) == len(names):
            indices = np.where(indices < 0, [index_by_key.get(get_key(q), -1) for q in queries], indices)
    return indices.astype(np.int32)
