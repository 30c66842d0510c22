"""CSV files with any delimiter, title rows above the header, and blank rows."""

import csv
import gzip
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import batched, islice, zip_longest
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from popa_tf.errors import PopaError
from popa_tf.readers.file_errors import translate_read_errors
from popa_tf.readers.tabular.column_table import ColumnTable, TextColumn
from popa_tf.readers.tabular.header import ColumnRoles, Header
from popa_tf.readers.tabular.number_parsing import parse_number

DELIMITERS = "\t;|, "
"""In order of precedence, because commas and spaces also occur inside fields."""
MAX_TITLE_ROW_COUNT = 40
BATCH_ROW_COUNT = 1 << 14
ENCODED_STRING = pa.dictionary(pa.int32(), pa.string())


class CsvRow(NamedTuple):
    line: int
    fields: list[str]


def has_two_numbers(fields: list[str]) -> bool:
    numbers = (field for field in fields if parse_number(field) is not None)
    return len(list(islice(numbers, 2))) == 2


class CsvFile:
    """A delimited text file. The constructor reads only the first lines, to detect the delimiter."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with translate_read_errors(path, "CSV"), self._open_text() as file:
            lines = ((line, text) for line, text in enumerate(file, 1) if text.strip())
            sample = list(islice(lines, MAX_TITLE_ROW_COUNT))
        if any("\0" in text for _, text in sample):
            raise PopaError(f"{path} is not UTF-8 text. Save it as CSV UTF-8; if gzipped, name it .csv.gz.")
        self._samples = {delimiter: list(_split_lines(sample, delimiter)) for delimiter in DELIMITERS}
        self.delimiter = max(DELIMITERS, key=self._score_delimiter)
        if not self._samples[self.delimiter]:
            raise PopaError(f"{path} is empty: it has only blank rows.")

    def iter_rows(self, skipped_line_count: int = 0) -> Iterator[CsvRow]:
        """Yield each non-blank row after the skipped lines."""
        with translate_read_errors(self.path, "CSV"), self._open_text() as file:
            lines: Iterable[str] = islice(file, skipped_line_count, None)
            lines = map(str.strip, lines) if self.delimiter == " " else lines
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            line = skipped_line_count + 1
            try:
                for fields in reader:
                    if "".join(fields).strip():
                        yield CsvRow(line, fields)
                    line = skipped_line_count + reader.line_num + 1
            except csv.Error as error:
                message = f"{self.path}: line {line} is not valid CSV ({error}). Check its quotes."
                raise PopaError(message) from error

    def read_table(self, is_header: Callable[[Header], bool], roles: ColumnRoles) -> ColumnTable | None:
        """Read the rows below the first header, or those whose columns `roles` gives by position.

        A header is better evidence than the numbers, so its delimiter replaces the detected one.
        """
        for delimiter in DELIMITERS if self.delimiter == " " else DELIMITERS.strip(" "):
            for line, fields in self._samples[delimiter]:
                names = fields[1:] if delimiter == " " and fields[0] == "#" else fields  # numpy.savetxt
                if len(names) > 1 and is_header(Header(str(self.path), names, roles)):
                    self.delimiter = delimiter
                    return self._read_below(CsvRow(line, names), roles)
        header = self._infer_header(roles)
        return header and self._read_below(header, roles)

    def describe_header(self) -> str:
        """Quote the line above the first numbers, for an error message."""
        rows = self._samples[self.delimiter]
        index = next((index for index, row in enumerate(rows) if has_two_numbers(row.fields)), 0)
        line, fields = rows[max(0, index - 1)]
        return f"line {line} is {self.delimiter.join(fields)[:120]!r}"

    def _infer_header(self, roles: ColumnRoles) -> CsvRow | None:
        """Return the row above the first number in an assigned column, or generated names if it is short."""
        columns = [int(position) - 1 for position in roles.values() if position.isdecimal()]
        rows = self._samples[self.delimiter]
        for index, (line, fields) in enumerate(rows):
            if len(fields) > 1 and any(re.match(r"[-+−.]?\d", fields[i]) for i in columns if i < len(fields)):
                if index and len(rows[index - 1].fields) >= len(fields):
                    return rows[index - 1]
                column_count = max(len(row.fields) for row in rows[index:])
                return CsvRow(line - 1, [f"column {column + 1}" for column in range(column_count)])
        return None

    def _read_below(self, header: CsvRow, roles: ColumnRoles) -> ColumnTable:
        names = header.fields
        columns = self._read_regular_rows(header) or self._read_irregular_rows(header)
        # Concatenated exports repeat their header.
        is_data = ~(_match_rows(columns, names) | _match_rows(columns, [""] * len(names)))
        if not is_data.any():
            raise PopaError(f"{self.path} has no rows below its header on line {header.line}.")
        if not is_data.all():
            columns = [column.select_rows(is_data) for column in columns]

        def locate_row(index: int) -> str:
            rows = (row for row in self.iter_rows(header.line) if list(map(str.strip, row.fields)) != names)
            return f"line {next(islice(rows, index, None)).line}"

        return ColumnTable(str(self.path), names, roles, columns, locate_row, self.delimiter)

    def _read_regular_rows(self, header: CsvRow) -> list[TextColumn] | None:
        """Read with Arrow, ten times as fast as the csv module. Return None for irregular rows."""
        if self.delimiter == " ":
            return None
        names = [str(column) for column in range(len(header.fields))]
        try:
            arrow_columns = pyarrow.csv.read_csv(
                self.path,
                pyarrow.csv.ReadOptions(column_names=names, skip_rows=header.line, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, ENCODED_STRING)),
            ).columns
        except pa.ArrowInvalid, OSError:
            return None
        columns = []
        while arrow_columns:
            columns.append(TextColumn.from_arrow(arrow_columns.pop(0)))
            pa.default_memory_pool().release_unused()
        # Arrow merges lines after an unclosed quote, and keeps a quote that follows a space.
        has_quotes = (pc.any(pc.match_substring_regex(column.texts, '["\n\r]')).as_py() for column in columns)
        return None if any(has_quotes) else columns

    def _read_irregular_rows(self, header: CsvRow) -> list[TextColumn]:
        """Read with the csv module, which allows short rows, a trailing delimiter and multi-line fields."""
        column_count = len(header.fields)
        column_chunks: list[list[pa.Array]] = [[] for _ in range(column_count)]
        for batch in batched(self.iter_rows(header.line), BATCH_ROW_COUNT, strict=False):
            for line, fields in batch:
                if len(fields) > column_count and (len(fields) > column_count + 1 or fields[-1].strip()):
                    raise PopaError(
                        f"{self.path}: line {line} has {len(fields)} fields, but the header on line "
                        f"{header.line} has {column_count}. Quote any field that contains {self.delimiter!r}."
                    )
            padded_columns = zip_longest(header.fields, *(row.fields for row in batch), fillvalue="")
            for chunks, (_, *texts) in zip(column_chunks, padded_columns, strict=False):
                chunks.append(pa.array(texts, pa.string()).dictionary_encode())
        return [TextColumn.from_arrow(pa.chunked_array(chunks, ENCODED_STRING)) for chunks in column_chunks]

    def _open_text(self) -> IO[str]:
        open_file = gzip.open if self.path.suffix.lower() == ".gz" else open
        return open_file(self.path, "rt", encoding="utf-8-sig", errors="replace")

    def _score_delimiter(self, delimiter: str) -> tuple[bool, int]:
        """Score by whether the rows below any titles split into numbers, and else by the unsplit rows.

        csv.Sniffer would take decimal commas for delimiters.
        """
        rows = [row.fields for row in self._samples[delimiter]]
        rows_with_digits = [fields for fields in rows if re.search(r"\d", "".join(fields))]
        last_rows = rows_with_digits[len(rows_with_digits) // 2 :]
        is_numeric = 2 * sum(map(has_two_numbers, last_rows)) >= max(len(last_rows), 1)
        return is_numeric, 0 if is_numeric else -sum(len(fields) == 1 for fields in rows)


def _split_lines(lines: list[tuple[int, str]], delimiter: str) -> Iterator[CsvRow]:
    """Split each line separately, so that a stray quote in a title affects no other line."""
    for line, text in lines:
        text = text[: csv.field_size_limit()].strip("\n ")
        fields = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        if "".join(fields).strip():
            yield CsvRow(line, [field.strip() for field in fields])


def _match_rows(columns: list[TextColumn], fields: list[str]) -> np.ndarray:
    """Return the mask of the rows that equal `fields`."""
    is_match = np.ones(len(columns[0].codes), bool)
    for column, field in zip(columns, fields, strict=True):
        if is_match.any():
            is_match &= np.asarray(pc.equal(column.texts, field))[column.codes]
    return is_match
