"""Terminal output. The user's text is never interpreted as markup or as control codes."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from popa_tf.errors import Message
from popa_tf.io.tables import ResultTable, escape_control_characters

stdout_console = Console(highlight=False, markup=False, emoji=False)
stderr_console = Console(highlight=False, markup=False, emoji=False, stderr=True)


def create_text(text: object, style: str = "") -> Text:
    """Return `text` in a Rich `style`, with its control characters escaped."""
    return Text(escape_control_characters(text), style)


def print_line(text: str = "", style: str = "") -> None:
    """Print `text`, wrapped to the terminal unless it has a path or a command that the user may copy."""
    is_copyable = "/" in re.sub("bit/s(/Hz)?", "", text) or "`" in text
    stdout_console.print(create_text(text, style), soft_wrap=is_copyable)


def print_notes(notes: Iterable[Message], console: Console = stdout_console) -> None:
    for note in notes:
        console.print(create_text(f"Note: {note.format_for_command()}", "yellow"))


def print_table(table: ResultTable) -> None:
    """Print the header and the rows of `table`, fitted to the width of the terminal."""
    header_lines, body_lines = table.format_lines(stdout_console.width)
    rule = "-" if stdout_console.options.ascii_only else "─"
    stdout_console.print(Text("\n".join(header_lines), "bold"), soft_wrap=True)
    stdout_console.print(rule * max(map(cell_len, [*header_lines, *body_lines])), soft_wrap=True)
    stdout_console.print("\n".join(body_lines), soft_wrap=True)


@contextmanager
def show_progress(description: str) -> Iterator[Callable[..., None]]:
    """Yield `update(completed, total=1, status="")`. Nothing is shown unless stderr is a terminal."""
    if not stderr_console.is_terminal:
        yield lambda *_: None
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    columns = description, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), "{task.fields[status]}"
    with Progress(*columns, console=stderr_console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=None, status="")
        yield lambda completed, total=1, status="": bar.update(
            task, completed=completed, total=total, status=status
        )
