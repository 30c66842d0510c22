"""Errors for files that are absent, unreadable or corrupt."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from popa_tf.errors import PopaError


def validate_file(path: Path) -> None:
    """Raise `PopaError` unless `path` is a regular, non-empty file."""
    with translate_read_errors(path, "a file"):
        if not path.exists():
            raise PopaError(f"{path} does not exist.")
        if not path.is_file():
            raise PopaError(f"{path} is a directory or a pipe; expected a regular file.")
        if path.stat().st_size == 0:
            raise PopaError(f"{path} is empty (0 bytes).")


@contextmanager
def translate_read_errors(path: Path, format_name: str) -> Iterator[None]:
    """Re-raise any exception from a file parser as a `PopaError` that names `path`."""
    try:
        yield
    except PopaError:
        raise
    except PermissionError as error:
        raise PopaError(f"{path} cannot be read: {error.strerror}.") from error
    except MemoryError as error:
        raise PopaError(f"{path} is corrupt, or too large for memory; .npy and HDF5 are streamed.") from error
    except Exception as error:  # On corrupt bytes the parsers raise anything from KeyError to zlib.error.
        raise PopaError(
            f"{path} cannot be read as {format_name}: it is truncated, corrupt or another format ({error})."
        ) from error
