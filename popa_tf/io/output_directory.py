"""Replacing a command's result files in a directory that may also hold the user's files.

The hidden subdirectory `.popa` holds the lock, the new files while they are written, and a manifest with
the digest of each file that popa wrote. A file may be replaced only if it still has that digest.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from popa_tf.errors import PopaError
from popa_tf.io.atomic import create_staging_directory, lock_directory, sync_file, write_text_atomically

STATE_DIRECTORY_NAME = ".popa"

type Manifest = dict[str, list[str]]
"""For each file name, the digests of the contents that popa may have left under it."""


@contextmanager
def replace_output_files(
    out: str | PathLike[str],
    command: str,
    names: Collection[str],
    inputs: Iterable[str | PathLike[str] | None] = (),
) -> Iterator[Path]:
    """Yield an empty staging directory, whose files replace `command`'s earlier files in `out` on success.

    Enter it before the computation. It fails at once if `out` is not writable, if another process is writing
    there, or if one of `names` (the files that the block may write) is in `inputs` or is a user's file.
    A block that fails, or writes nothing, leaves the earlier files unchanged.
    """
    directory, input_paths = Path(out), [Path(path) for path in inputs if path is not None]
    if directory.exists() and not directory.is_dir():
        raise PopaError(f"{directory} is a file; the output must be a directory")
    state_directory = directory / STATE_DIRECTORY_NAME
    manifest_path = state_directory / f"{command}.json"
    if not state_directory.exists():
        # Checked before anything is created, so that a refusal leaves the directory unchanged.
        _find_replaceable_files(directory, manifest_path, names, input_paths)
    state_directory.mkdir(parents=True, exist_ok=True)
    with lock_directory(state_directory, reported_path=directory):
        _find_replaceable_files(directory, manifest_path, names, input_paths)
        with create_staging_directory(state_directory / "new") as staging_directory:
            yield staging_directory
            if new_names := sorted(path.name for path in staging_directory.iterdir()):
                # Checked again, as the user may have added or edited files during the computation.
                old_files = _find_replaceable_files(directory, manifest_path, new_names, input_paths)
                _swap_files(directory, manifest_path, old_files, staging_directory)


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's contents, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _find_replaceable_files(
    directory: Path, manifest_path: Path, names: Collection[str], input_paths: list[Path]
) -> Manifest:
    """Return the files that popa may remove. Raise PopaError if any other file has one of `names`."""
    manifest = _read_manifest(manifest_path)
    replaceable = {}
    for name in dict.fromkeys([*names, *manifest]):
        path = directory / name
        if not os.path.lexists(path):
            continue
        if path.exists() and any(other.exists() and other.samefile(path) for other in input_paths):
            reason = "is an input"
        elif name not in manifest or path.is_symlink() or not path.is_file():
            reason = f"was not written by popa {manifest_path.stem} 0.2.0 or later"
        elif compute_file_digest(path) not in manifest[name]:
            reason = "has been changed since popa wrote it"
        else:
            replaceable[name] = manifest[name]
            continue
        if name in names:
            raise PopaError(
                f"{path} {reason}, and the results would replace it. "
                "Move the file, or choose another output directory."
            )
    return replaceable


def _read_manifest(path: Path) -> Manifest:
    """A missing or damaged manifest is empty, so that no file is replaceable."""
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        return {name: list(digests) for name, digests in stored.items() if name == Path(name).name}
    except FileNotFoundError, ValueError, AttributeError, TypeError:
        return {}


def _swap_files(directory: Path, manifest_path: Path, old_files: Manifest, staging_directory: Path) -> None:
    """Move all old files out before any new file in, so that even SIGKILL cannot leave a mixture."""
    new_files = {path.name: [compute_file_digest(path)] for path in staging_directory.iterdir()}
    for name in new_files:
        sync_file(staging_directory / name)
    old_or_new = {name: old_files.get(name, []) + new_files.get(name, []) for name in old_files | new_files}
    write_text_atomically(manifest_path, json.dumps(old_or_new))
    with create_staging_directory(manifest_path.with_name("old")) as backup_directory:
        moves = [(directory / name, backup_directory / name) for name in old_files]
        moves += [(staging_directory / name, directory / name) for name in new_files]
        _move_with_rollback(moves)
    write_text_atomically(manifest_path, json.dumps(new_files))


def _move_with_rollback(moves: list[tuple[Path, Path]]) -> None:
    completed = []
    try:
        for source, target in moves:
            source.rename(target)
            completed.append((source, target))
    except BaseException:
        for source, target in reversed(completed):
            target.rename(source)
        raise
