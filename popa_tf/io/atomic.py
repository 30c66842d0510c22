"""Atomic file writes: a reader sees either the complete file or none of it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from popa_tf.errors import PopaError

# Everything that is deleted without confirmation has "popa" in its name, so it cannot be a user's file.
TEMPORARY_PREFIX = ".popa-partial-"
LOCK_FILE_NAME = ".popa-lock"
WORKSPACE_SUFFIX = ".popa-unfinished"


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the suffix of `path`, and rename it to `path` if the block succeeds.

    This is for directories that popa manages. For a file that the user names, use `create_atomically`.
    """
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{os.getpid()}-{path.name}")
    try:
        yield temporary_path
        sync_file(temporary_path)
        temporary_path.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text_atomically(path: Path, text: str) -> None:
    """Replace `path` with `text` in UTF-8, without newline translation."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def sync_file(path: Path) -> None:
    """Flush a file to the disk, so that a power failure after a rename cannot leave it empty."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def lock_directory(directory: Path, *, reported_path: Path | None = None) -> Iterator[None]:
    """Hold an exclusive write lock on `directory`, and delete the temporary files of killed writers.

    The operating system releases the lock if the process dies. If another process holds it, the error
    names `reported_path`, by default `directory`.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(directory / LOCK_FILE_NAME, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise PopaError(f"another process is writing to {reported_path or directory}") from None
    try:
        for stale_path in directory.glob(f"{TEMPORARY_PREFIX}*"):
            stale_path.unlink()
        yield
    finally:
        lock.release()


@contextmanager
def create_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes the new file `path` if the block succeeds.

    Enter it before the computation: it raises PopaError if `path` exists or another process is writing it.
    The temporary file has the same name, in a directory that the block may use for other temporary files.
    SIGKILL leaves that directory visible as NAME.popa-unfinished, and the next attempt clears it.
    """
    _validate_absent(path)
    workspace = path.with_name(path.name + WORKSPACE_SUFFIX)
    workspace.mkdir(parents=True, exist_ok=True)
    holds_lock = False
    try:
        with lock_directory(workspace, reported_path=path):
            holds_lock = True
            _validate_absent(path)
            with create_staging_directory(workspace / "new") as staging_directory:
                temporary_path = staging_directory / path.name
                yield temporary_path
                sync_file(temporary_path)
                _move_without_replacing(temporary_path, path)
    except OSError as error:
        # A failed write() carries no file name.
        error.filename = error.filename or str(path)
        raise
    finally:
        if holds_lock:
            shutil.rmtree(workspace, ignore_errors=True)


@contextmanager
def create_staging_directory(directory: Path) -> Iterator[Path]:
    """Yield `directory`, emptied of anything that a killed writer left, and remove it afterwards."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _validate_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise PopaError(f"{path} exists already; choose another name for the output")


def _move_without_replacing(source: Path, target: Path) -> None:
    """Unlike a rename, a hard link fails if `target` exists. Some file systems have no hard links."""
    with suppress(OSError):
        os.link(source, target)
        return
    _validate_absent(target)
    source.rename(target)
