"""Named arrays in an .npz file, without pickle."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from popa_tf.errors import PopaError
from popa_tf.io.atomic import replace_atomically


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write `arrays` by name to the .npz file `path`, atomically."""
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **arrays)


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, np.ndarray]]:
    """Yield the arrays of an .npz file by name.

    An error in reading them, or in decoding them in the block, becomes a PopaError about a damaged file.
    """
    if not path.is_file():
        raise PopaError(f"{path} is missing")
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                arrays = dict(archive)
            yield arrays
        except PopaError:
            raise
        except KeyError as error:
            raise PopaError(f"{path} is damaged: it lacks {error}") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, TokenError) as error:
            raise PopaError(f"{path} is damaged or truncated: {error}") from None
        except (ValueError, TypeError, IndexError, AttributeError) as error:
            raise PopaError(f"{path} is damaged: {error}") from None


def add_key_prefix[T](prefix: str, arrays: Mapping[str, T]) -> dict[str, T]:
    """Return `arrays` with each name changed to "prefix/name"."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def select_key_prefix[T](prefix: str, arrays: Mapping[str, T]) -> dict[str, T]:
    """Return the arrays named "prefix/name", each under "name". This inverts `add_key_prefix`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
