"""A table in memory, as dictionary-encoded text columns that are parsed on demand."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from popa_tf.errors import MessageLike, PopaError
from popa_tf.readers.tabular.header import Header
from popa_tf.readers.tabular.labels import Labels
from popa_tf.readers.tabular.number_parsing import NumberParser, format_field, replace_blanks_with_null

SITE_PATTERN = "(site|enb|enodeb|gnb|gnodeb)(id|name)?"


@dataclass(frozen=True)
class TextColumn:
    """A column's distinct texts, and each row's index into them. Reports repeat a few texts many times."""

    texts: pa.Array
    codes: np.ndarray

    @classmethod
    def from_arrow(cls, column: pa.ChunkedArray) -> Self:
        """Encode plain or dictionary-encoded strings, without their surrounding whitespace."""
        chunks = column.dictionary_encode().unify_dictionaries().chunks
        if not chunks:
            return cls(pa.array([], pa.string()), np.empty(0, np.uint8))
        texts = pc.utf8_trim_whitespace(chunks[0].dictionary)
        dtype = np.min_scalar_type(len(texts))
        return cls(texts, np.concatenate([chunk.indices.to_numpy().astype(dtype) for chunk in chunks]))

    def __getitem__(self, row: int) -> str:
        return self.texts[self.codes[row]].as_py()

    def to_list(self) -> list[str]:
        return self.texts.take(self.codes).to_pylist()

    def select_rows(self, mask: np.ndarray) -> TextColumn:
        """Return the rows in `mask`, without the texts that only other rows use."""
        codes = self.codes[mask]
        is_used = np.bincount(codes, minlength=len(self.texts)) > 0
        return TextColumn(self.texts.filter(is_used), (np.cumsum(is_used) - 1).astype(codes.dtype)[codes])


@dataclass(frozen=True)
class ColumnTable(Header):
    """A header and the data rows below it."""

    columns: list[TextColumn]
    locate_row: Callable[[int], str]
    """Converts a row index to a location such as "line 7". It may reread the file, so it is slow."""
    delimiter: str = ""
    crs: str | None = None
    """The coordinate reference system of a GIS layer."""

    def __len__(self) -> int:
        return len(self.columns[0].codes)

    def locate_field(self, row: int, column: int) -> str:
        return f"{self.names[column]} on {self.locate_row(row)}"

    def parse_labels(self, column: int) -> Labels:
        """Parse a column of names. Differences in Unicode normalisation do not make names distinct."""
        # pandas writes an integer column that has a blank as floats, such as 17.0.
        names = pc.replace_substring_regex(self.columns[column].texts, r"^(\d+)[.,]0$", r"\1")
        if not pc.all(pc.string_is_ascii(names)).as_py():
            names = pa.array(" ".join(normalize("NFC", name).split()) for name in names.to_pylist())
        encoded = replace_blanks_with_null(names).dictionary_encode()
        codes = encoded.indices.fill_null(-1).to_numpy()[self.columns[column].codes]
        return Labels(encoded.dictionary.to_pylist(), codes)

    def parse_cell_labels(self, column: int) -> Labels:
        """Parse cell names. If sector numbers repeat across sites, prefix the site's name, as in Hill-2."""
        cells = self.parse_labels(column)
        site_columns = [index for index in self.match_columns(SITE_PATTERN) if index != column]
        if not site_columns:
            return cells
        sites, has_name = self.parse_labels(site_columns[0]), cells.codes >= 0
        if (sites.codes[has_name] < 0).any():
            return cells
        pair_codes = (sites.codes.astype(np.int64) * len(cells.names) + cells.codes)[has_name]
        distinct_pairs, codes = np.unique(pair_codes, return_inverse=True)
        if len(distinct_pairs) == len(cells.names):
            return cells
        cells.codes[has_name] = codes
        pairs = (divmod(pair, len(cells.names)) for pair in distinct_pairs)
        return Labels([f"{sites.names[site]}-{cells.names[cell]}" for site, cell in pairs], cells.codes)

    def parse_numbers(self, *columns: int, suffix: str = "", may_group_thousands: bool = False) -> np.ndarray:
        """Return real or complex values [column, row], with NaN for blank fields.

        The columns must share one decimal mark. Text that matches `suffix`, such as a unit, is ignored.
        """
        selected = [self.columns[column] for column in columns]
        texts = pa.concat_arrays([column.texts for column in selected])
        offsets = np.cumsum([0, *(len(column.texts) for column in selected[:-1])])
        if suffix:
            texts = pc.replace_substring_regex(texts, rf"(?i)\s*({suffix})$", "")

        def locate_text(text_index: int) -> str:
            index = int(offsets.searchsorted(text_index, side="right")) - 1
            row = int(np.argmax(selected[index].codes == text_index - offsets[index]))
            return self.locate_field(row, columns[index])

        parser = NumberParser(self.source, self.delimiter, locate_text, may_group_thousands)
        values = parser.parse_fields(texts)
        parsed = [values[offset:][column.codes] for offset, column in zip(offsets, selected, strict=True)]
        return np.stack(parsed) if len(parsed) > 1 else parsed[0][None]

    def parse_range(
        self, column: int, low: float, high: float, expected: str, suffix: str = ""
    ) -> np.ndarray:
        """Return the real values [row] of one column, each of which is NaN or from `low` to `high`."""
        return self.validate_range(column, self.parse_numbers(column, suffix=suffix)[0], low, high, expected)

    def validate_range(
        self, column: int, values: np.ndarray, low: float, high: float, expected: str
    ) -> np.ndarray:
        """Return `values` as reals, after checking that each is NaN or from `low` to `high`."""
        is_invalid = (values.imag != 0) | (values.real < low) | (values.real > high)
        self.validate_rows(column, ~is_invalid, expected)
        return values.real

    def validate_rows(self, column: int, is_valid: np.ndarray, expected: str) -> None:
        """Raise a `PopaError` that quotes `column` in the first invalid row, if there is one."""
        if not is_valid.all():
            raise self.create_field_error(int(is_valid.argmin()), column, f"expected {expected}")

    def create_field_error(self, row: int, column: int, reason: MessageLike) -> PopaError:
        """Return an error that locates and quotes a field, and then gives `reason`."""
        text = format_field(self.columns[column][row])
        return PopaError(t"{self.source}: {self.locate_field(row, column)} is {text}; {reason}.")
