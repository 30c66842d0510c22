"""Conversion of text fields to numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from popa_tf.errors import PopaError

BLANK_FIELDS = ("", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "\\n")
"""The spellings of a missing value, in lower case."""

GROUPED_THOUSANDS = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$"


def parse_number(field: str) -> float | complex | None:
    """Return a field's value, or None if it is not a number. Complex values end in i or j."""
    text = field.strip().replace(",", ".").replace("−", "-")
    if "_" in text:  # float() would read the label 1_2 as 12.
        return None
    with suppress(ValueError):
        return float(text)
    if re.search(r"\d[ij]\)?$", text):
        with suppress(ValueError):
            return complex(re.sub(r"i(\)?)$", r"j\1", text.replace(" ", "").replace("+-", "-")))
    return None


def is_total_label(label: str) -> bool:
    """Return whether `label` marks an aggregate row or column of a spreadsheet."""
    return label.lower().strip(" :") in ("total", "totals", "grand total", "sum", "mean", "average")


def replace_blanks_with_null(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), pa.array(BLANK_FIELDS)), None, texts)


def format_field(text: str) -> str:
    """Quote a field for an error message."""
    return repr(text[:40]) if text else "empty"


@dataclass(frozen=True)
class NumberParser:
    """Parses fields that share one decimal mark."""

    source: str
    delimiter: str
    locate_field: Callable[[int], str]
    """Converts a field's index to a location such as "lat on line 4"."""
    may_group_thousands: bool = False
    """Whether the values are large enough to have been written with a thousands separator."""

    def parse_fields(self, texts: pa.Array) -> np.ndarray:
        """Return float64 values, or complex128 if any field is complex. A blank field is NaN."""
        texts = replace_blanks_with_null(texts)
        if not (self.may_group_thousands and self.delimiter == ";"):
            with suppress(pa.ArrowInvalid):
                return np.asarray(pc.cast(texts, pa.float64()))
        self._validate_decimal_mark(texts)
        with suppress(pa.ArrowInvalid):
            return np.asarray(pc.cast(pc.replace_substring(texts, ",", "."), pa.float64()))
        values = [np.nan if text is None else parse_number(text) for text in texts.to_pylist()]
        if None in values:
            field = self._describe_field(texts, values.index(None))
            raise PopaError(f"{self.source}: {field}; expected a number.")
        return np.array(values)

    def _describe_field(self, texts: pa.Array, index: int) -> str:
        return f"{self.locate_field(index)} is {format_field(texts[index].as_py())}"

    def _validate_decimal_mark(self, texts: pa.Array) -> None:
        """Reject mixed decimal marks, and a mark that could equally be a thousands separator."""
        commas, points, groupings = (
            np.flatnonzero(pc.match_substring_regex(texts, pattern).fill_null(False))
            for pattern in (r"\d,\d", r"\d\.\d", GROUPED_THOUSANDS)
        )
        if len(commas) and len(points):
            fields = dict.fromkeys(self._describe_field(texts, index) for index in (commas[0], points[0]))
            raise PopaError(
                f"{self.source}: {', but '.join(fields)}. Use one decimal mark and no thousands separators."
            )
        if len(commas):
            are_all_decimal = self.delimiter == ";" and len(commas) == len(texts) - texts.null_count
            is_ambiguous = (self.may_group_thousands or self.delimiter == ",") and not are_all_decimal
        else:
            is_ambiguous = self.may_group_thousands and self.delimiter == ";"
        mark, marked = (",", commas) if len(commas) else (".", points)
        if is_ambiguous and 0 < len(marked) == len(groupings):
            raise PopaError(
                f"{self.source}: {self._describe_field(texts, marked[0])}, where {mark!r} could mark "
                "decimals or thousands. Use comma delimiters, decimal points and no thousands separators."
            )
