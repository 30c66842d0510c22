"""The script that `matlab_files` runs: matlab_loader.py FILE VARIABLE AUXILIARY_VARIABLE...

It pickles to stdout either an error message, or a dict with each variable's array (only its shape, if the
variable is not needed). An empty VARIABLE loads every variable that could be the gains.
"""

import math
import pickle
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.io import loadmat, whosmat
from scipy.sparse import issparse

MAX_SPARSE_SIZE = 1 << 26
SKIPPED_CLASSES = ("char", "cell", "sparse", "logical", "object", "function", "opaque", "unknown")


def load_variables(path: str, variable: str, auxiliary_names: list[str]) -> dict[str, Any]:
    entries = whosmat(path)
    if variable:
        names = [variable.split(".")[0]]
    else:
        dense = [(name, shape, kind) for name, shape, kind in entries if kind not in SKIPPED_CLASSES]
        names = [name for name, _, _ in dense]
        if not any(kind == "struct" or sum(length > 1 for length in shape) > 1 for _, shape, kind in dense):
            names += [name for name, _, kind in entries if kind == "sparse"]
    if not any(name == "config" and kind == "char" for name, _, kind in entries):
        auxiliary_names.remove("config")  # Users' files often have an unrelated struct of this name.
    names = [name + suffix for name in names + auxiliary_names for suffix in ("", "_axes", "_unit")]
    # mat_dtype=True would drop imaginary parts, and squeeze_me=True would shift the axes.
    loaded = loadmat(path, variable_names=names)
    variables: dict[str, Any] = {}
    for name, shape, _ in entries:
        if not name.startswith("__"):
            variables.update(flatten_variable(name, loaded[name]) if name in loaded else {name: shape})
    return variables


def flatten_variable(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield (name, array or shape) for a variable, or for each field of a struct as `name.field`."""
    if issparse(value):
        yield name, value.toarray() if math.prod(value.shape) <= MAX_SPARSE_SIZE else value.shape
        return
    array = np.asarray(value)
    if array.dtype.names and array.size == 1:
        for field in array.dtype.names:
            yield from flatten_variable(f"{name}.{field}", array[field].item())
    elif array.dtype == object and all(np.size(cell) == 1 and cell.dtype.kind == "U" for cell in array.flat):
        yield name, np.array([cell.item() for cell in array.flat])
    else:
        yield name, array.shape if array.dtype.hasobject else array


if __name__ == "__main__":
    result: dict[str, Any] | str
    try:
        result = load_variables(sys.argv[1], sys.argv[2], sys.argv[3:])
    except Exception as error:  # On corrupt bytes SciPy raises anything from KeyError to zlib.error.
        result = str(error) or type(error).__name__
    pickle.dump(result, sys.stdout.buffer, protocol=5)
