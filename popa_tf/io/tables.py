"""Tables as CSV, LaTeX, HTML, plain text and pandas data frames. Every format escapes the user's text."""

import csv
import html
import textwrap
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unicodedata import combining, east_asian_width

from popa_tf.errors import PopaError
from popa_tf.io.atomic import replace_atomically

if TYPE_CHECKING:
    import pandas

MIN_WRAPPED_WIDTH = 8


@dataclass(frozen=True)
class ResultTable:
    """A table for display, whose numbers are already formatted. A notebook shows it as HTML."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: Collection[int] = (0,)
    """The indices of the left-aligned columns. The others hold numbers, and are right-aligned."""
    caption: str = ""
    notes: Sequence[str] = ()

    def format_lines(self, max_width: int = 10**6) -> tuple[list[str], list[str]]:
        """Return the aligned lines of the header and of the body.

        To fit `max_width` characters, first the header wraps, then the gaps narrow, and last the first text
        column wraps. Numbers are never wrapped or truncated.
        """
        header = [[escape_control_characters(title)] for title in self.header]
        rows = [[[escape_control_characters(cell)] for cell in row] for row in self.rows]

        def measure_excess(gap: int) -> int:
            return sum(_measure_columns([header, *rows])) + gap * (len(header) - 1) - max_width

        if measure_excess(2) > 0:
            header = [
                textwrap.wrap(title, max(width, len(title) // 2 + 1), break_long_words=False)
                for [title], width in zip(header, _measure_columns(rows or [header]), strict=True)
            ]
        gap = 1 if measure_excess(2) > 0 else 2
        if (excess := measure_excess(gap)) > 0 and self.text_columns:
            index = min(self.text_columns)
            width = max(MIN_WRAPPED_WIDTH, _measure_columns([header, *rows])[index] - excess)
            for row in rows:
                row[index] = textwrap.wrap(row[index][0], width, break_on_hyphens=False)
        widths = _measure_columns([header, *rows])

        def align_row(cells: Iterable[Iterable[str]]) -> list[str]:
            lines = []
            for texts in zip_longest(*cells, fillvalue=""):
                padded = []
                for index, text in enumerate(texts):
                    padding = " " * (widths[index] - _measure_text(text))
                    padded.append(text + padding if index in self.text_columns else padding + text)
                lines.append((" " * gap).join(padded).rstrip())
            return lines

        # The titles are aligned at the bottom, and the cells at the top.
        return align_row(map(reversed, header))[::-1], [line for row in rows for line in align_row(row)]

    def to_text(self) -> str:
        """Return the caption, the aligned table and the notes as plain text."""
        header_lines, body_lines = self.format_lines()
        caption_lines = [escape_control_characters(self.caption)] if self.caption else []
        note_lines = [f"Note: {escape_control_characters(note)}" for note in self.notes]
        return "\n".join([*caption_lines, *header_lines, *body_lines, *note_lines])

    def to_html(self) -> str:
        """Return the caption, the table and the notes as an HTML fragment."""

        def format_row(tag: str, cells: Sequence[object]) -> str:
            sides = ("left" if index in self.text_columns else "right" for index in range(len(cells)))
            elements = (
                f'<{tag} style="text-align: {side}">{_escape_html(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )
            return f"<tr>{''.join(elements)}</tr>"

        # These classes stop a notebook from typesetting dollar signs as mathematics.
        lines = ['<div class="tex2jax_ignore mathjax_ignore">']
        if self.caption:
            lines.append(f"<p>{_escape_html(self.caption)}</p>")
        lines += ["<table>", f"<thead>{format_row('th', self.header)}</thead>", "<tbody>"]
        lines += [format_row("td", row) for row in self.rows]
        lines += ["</tbody>", "</table>", *(f"<p>Note: {_escape_html(note)}</p>" for note in self.notes)]
        return "\n".join([*lines, "</div>"])

    def to_latex(self) -> str:
        """Return a `tabular` that needs no package, preceded by the caption and the notes as comments."""
        comments = [f"% {escape_control_characters(text)}" for text in (self.caption, *self.notes) if text]
        columns = "".join("l" if index in self.text_columns else "r" for index in range(len(self.header)))
        header, *body = (" & ".join(map(_escape_latex, row)) + r" \\" for row in [self.header, *self.rows])
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline"]
        return "\n".join([*comments, *lines, r"\end{tabular}", ""])

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def write_csv(path: Path, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a CSV file with the header `names`. Numbers keep full precision, and None is an empty cell."""
    with replace_atomically(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_escape_csv, names))
        writer.writerows(map(_escape_csv, row) for row in rows)


def write_records(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    """Write a CSV file with a column for each key that occurs in any of `records`."""
    names = list(dict.fromkeys(name for record in records for name in record))
    write_csv(path, names, ([record.get(name) for name in names] for record in records))


def create_data_frame(
    data: Sequence[Mapping[str, Any]] | Mapping[str, Any], index: str | None = None
) -> pandas.DataFrame:
    """Return a pandas data frame of records, or of columns by name, indexed by the column `index`."""
    try:
        import pandas
    except ImportError:
        raise PopaError("a data frame requires pandas: run pip install pandas") from None
    frame = pandas.DataFrame(data)
    return frame if index is None else frame.set_index(index)


def escape_control_characters(value: object) -> str:
    """Return `value` as one line of text, with backslash escapes for control characters. None is empty."""
    text = "" if value is None else str(value)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _measure_text(text: str) -> int:
    """Return the width in terminal cells: East Asian characters take two, and combining marks none."""
    return sum(2 if east_asian_width(char) in "WF" else 1 for char in text if not combining(char))


def _measure_columns(rows: Iterable[list[list[str]]]) -> list[int]:
    """Return the width of each column, where each cell is a list of lines."""
    columns = zip(*rows, strict=True)
    return [max((_measure_text(line) for cell in column for line in cell), default=0) for column in columns]


def _escape_csv(cell: Any) -> Any:
    """Prefix a quote to text that a spreadsheet would execute as a formula."""
    if not isinstance(cell, str):
        return cell
    text = escape_control_characters(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _escape_html(value: object) -> str:
    return html.escape(escape_control_characters(value))


_LATEX_ESCAPES = {char: "\\" + char for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    # After the \\ that ends a row, these two would be parsed as its options.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "µ": r"$\mu$",
}
# pdfLaTeX supports Greek letters only in math mode. Unicode spells lambda as "lamda".
_LATEX_ESCAPES |= {
    letter: "$\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda") + "$"
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}


def _escape_latex(value: object) -> str:
    escaped = "".join(_LATEX_ESCAPES.get(char, char) for char in escape_control_characters(value))
    return escaped.replace("--", "-{}-")
