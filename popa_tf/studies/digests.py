"""Digests of everything that a stored result depends on, so that a stale result is never reused."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import rust_channel as rc
from popa_tf.config.keys import PATH_KEYS
from popa_tf.io.output_directory import compute_file_digest
from popa_tf.runs.run import CHECKPOINT_FILE_NAME, Run


def compute_digest(*values: Any) -> str:
    """Return the SHA-256 of the JSON of `values`, in hexadecimal."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


@cache
def compute_code_digest() -> str:
    """Return the digest of popa's code and pretrained policy. A version number would not reflect an edit."""
    package_directory = Path(__file__).parents[1]
    extension_path = Path(inspect.getfile(getattr(rc, "rust_channel", rc)))
    paths = sorted(path for path in package_directory.rglob("*") if path.suffix in (".py", ".npz"))
    return compute_digest([compute_file_digest(path) for path in [*paths, extension_path]])


def list_input_paths(settings: Mapping[str, Any]) -> list[Path]:
    """Return the paths that the config keys in `settings` refer to."""
    return [Path(settings[key]).expanduser() for key in PATH_KEYS if settings.get(key)]


class InputCache:
    """Cached reads of the user's files. Each study needs a new one, as the files may have changed."""

    def __init__(self) -> None:
        self.compute_path_digest = cache(_compute_path_digest)
        self.list_training_files = cache(_list_training_files)
        self.is_self_contained = cache(_is_self_contained)


def _compute_path_digest(path: Path) -> str | None:
    if path.is_dir():
        # A run's checkpoint is large, and affects no score.
        files = [file for file in path.glob("[!.]*") if file.is_file() and file.name != CHECKPOINT_FILE_NAME]
        return compute_digest({file.name: compute_file_digest(file) for file in files})
    return compute_file_digest(path) if path.is_file() else None


def _list_training_files(run_directory: Path) -> list[Path]:
    config = Run(run_directory).config
    return list_input_paths({"channels": config.channels, "sites": config.sites})


def _is_self_contained(path: Path) -> bool:
    """An HDF5 file can refer to other files by links and virtual datasets, and a shapefile has sidecars."""
    import h5py

    return path.suffix.lower() != ".shp" and not h5py.is_hdf5(path)
