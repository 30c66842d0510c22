"""The variables that a file stores beside its gains: powers, coordinates and the config of a simulation."""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from popa_tf.errors import PopaError
from popa_tf.readers.arrays.stored_array import StoredArray


def read_positive_values(path: Path, stored: StoredArray, count: int) -> np.ndarray:
    """Return float64 [count] from a variable with one value or with `count`."""
    values = stored.read_all().ravel() if stored.dtype.kind in "iuf" else np.array([])
    if len(values) not in (1, count) or not np.all(np.isfinite(values) & (values > 0)):
        per_station = f", or one for each of {count} stations" if count > 1 else ""
        actual = np.array2string(values, threshold=8) if len(values) else f"{stored.dtype} {stored.shape}"
        raise PopaError(f"{path}: {stored.name} must be one positive number{per_station}; got {actual}.")
    return np.broadcast_to(values, count).astype(np.float64)


def read_positive_scalar(path: Path, stored: StoredArray | None) -> float | None:
    """Return the single value of a variable, or None if the file lacks it."""
    return None if stored is None else float(read_positive_values(path, stored, 1)[0])


def read_coordinates(stored: StoredArray | None, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return [*shape, (x, y)] from a variable [*shape, 2 or 3]. One of any other shape is ignored."""
    if stored is None or stored.dtype.kind not in "iuf" or stored.shape not in ((*shape, 2), (*shape, 3)):
        return None
    points_m = stored.read_all()[..., :2].astype(np.float64)
    return points_m if np.isfinite(points_m).all() else None


def read_stored_config(stored: StoredArray | None) -> dict[str, Any]:
    """Parse the TOML text that `popa simulate` stores as `config`. Any other content gives no keys."""
    try:
        return tomllib.loads(stored.read_text()) if stored else {}
    except tomllib.TOMLDecodeError:
        return {}
