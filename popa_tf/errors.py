"""The exception for invalid input, and messages that are formatted for Python or for the command line.

A message refers to an argument by interpolating an `Argument` into a t-string:

    PopaError(t"{path} has 3 axes; give {Argument('axes', 'slot,tx,rx')}")

Python shows `axes="slot,tx,rx"`, and the command shows `--axes slot,tx,rx`. Every other interpolated value
is literal text. A message without an `Argument` can be a plain string.
"""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Self

_OPTION_NAMES = (
    "axes cells channels columns config crs drops format link missing out preset resume scenario "
    "seed seeds sites slots train unit updates variable vary"
)
OPTIONS = {name: f"--{name}" for name in _OPTION_NAMES.split()} | {
    "schemes": "--scheme",
    "start_from": "--from",
}
"""The command-line option of each argument that has one. Any other config key is given with --set."""

_UNQUOTED_VALUE = re.compile(r"-?[\d.]+(e[-+]?\d+)?|True|False|[A-Z]+")
"""A number, a boolean, or an upper-case placeholder such as DIR."""


@dataclass(frozen=True)
class Argument:
    """A keyword argument or config key that a message refers to, optionally with a value (stored as text)."""

    name: str
    value: object = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", str(self.value))

    def __str__(self) -> str:
        """Return the Python spelling: `axes=`, `axes="tx,rx"` or `cells=4`."""
        value = str(self.value)
        if value and not _UNQUOTED_VALUE.fullmatch(value):
            value = json.dumps(value, ensure_ascii=False)
        return f"{self.name}={value}"

    def format_for_command(self) -> str:
        """Return the command-line spelling: `--axes`, `--axes tx,rx`, `--resume` or `--set snr_db=10`."""
        value = shlex.quote(str(self.value) or "VALUE")
        if self.name not in OPTIONS:
            return f"--set {self.name}={value}"
        return OPTIONS[self.name] if self.value in ("", "True") else f"{OPTIONS[self.name]} {value}"


type MessageLike = str | Template | Argument | Message | PopaError


@dataclass(frozen=True, init=False)
class Message:
    """Immutable, hashable text with `Argument`s in it. Unlike a t-string, it can be pickled.

    `Message(a, b, ...)` concatenates its arguments. `str(message)` is the wording for Python.
    """

    parts: tuple[str | Argument, ...]

    def __init__(self, *pieces: MessageLike) -> None:
        parts: list[str | Argument] = []
        for piece in pieces:
            for part in _flatten_message(piece):
                # Adjacent text is merged, so that messages with equal wording compare equal.
                if isinstance(part, str) and parts and isinstance(parts[-1], str):
                    parts[-1] += part
                elif part:
                    parts.append(part)
        object.__setattr__(self, "parts", tuple(parts))

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __str__(self) -> str:
        return "".join(map(str, self.parts))

    def format_for_command(self) -> str:
        """Return the text with each `Argument` spelled as a command-line option."""
        return "".join(part if isinstance(part, str) else part.format_for_command() for part in self.parts)

    @classmethod
    def join(cls, separator: str, pieces: Iterable[MessageLike]) -> Self:
        """Concatenate `pieces` with `separator` between them, like `str.join`."""
        separated = [part for piece in pieces for part in (separator, piece)]
        return cls(*separated[1:])

    def to_json(self) -> list[str | list[object]]:
        """Return a JSON-serialisable list for `from_json`. An `Argument` becomes [name, value]."""
        return [part if isinstance(part, str) else [part.name, part.value] for part in self.parts]

    @classmethod
    def from_json(cls, parts: Iterable[str | list[str]]) -> Self:
        return cls(*(part if isinstance(part, str) else Argument(*part) for part in parts))


class PopaError(ValueError):
    """Invalid input. The message names the parameter or file, its value, and what would be valid."""

    def __init__(self, message: MessageLike) -> None:
        self.message = Message(message)
        super().__init__(str(self.message))


def _flatten_message(piece: MessageLike) -> Iterator[str | Argument]:
    match piece:
        case PopaError():
            yield from piece.message.parts
        case Message():
            yield from piece.parts
        case Template():
            for item in piece:
                if isinstance(item, str):
                    yield item
                    continue
                value = convert(item.value, item.conversion)
                if isinstance(value, Template | Argument | Message | PopaError):
                    yield from _flatten_message(value)
                else:
                    yield format(value, item.format_spec)
        case _:
            yield piece


def format_error(error: Exception) -> str:
    """Return the command's one-line report of a `PopaError`, `OSError` or `MemoryError`."""
    if isinstance(error, PopaError):
        return error.message.format_for_command()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__
