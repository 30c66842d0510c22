"""Notes that qualify the results of a comparison."""

from dataclasses import dataclass
from enum import StrEnum, auto

from popa_tf.errors import Message


class NoteCode(StrEnum):
    """The kind of a note. Sweeps store the values."""

    SCHEME_OMITTED = auto()
    SCHEME_SHADOWED = auto()
    UNFINISHED_RUN = auto()
    OUTSIDE_TRAINING = auto()
    OTHER_NETWORK = auto()
    SEEN_IN_TRAINING = auto()
    UNUSED_KEY = auto()
    NO_WRAPAROUND = auto()
    IMPLAUSIBLE_SNR = auto()
    SINR_CAP_IGNORED = auto()
    SHORT_WARMUP = auto()
    INCOMPLETE_ROUND = auto()
    FEW_FILES = auto()
    OVERLOAD = auto()
    NO_INTERVAL = auto()
    SINGLE_DROP = auto()


@dataclass(frozen=True)
class Note:
    """A caveat about results. Code selects notes by `code` and `scheme_name`, and only displays `text`."""

    code: NoteCode
    scheme_name: str | None
    """The scheme or run that the note concerns, or None if it concerns several or the whole comparison."""
    text: Message
