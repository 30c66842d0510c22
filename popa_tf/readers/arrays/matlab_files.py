"""MATLAB files. Version 7.3 is HDF5, and SciPy loads earlier versions."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

from popa_tf.errors import PopaError
from popa_tf.readers.arrays.stored_array import StoredArray
from popa_tf.readers.arrays.variables import AUXILIARY_VARIABLES, select_gains
from popa_tf.readers.file_errors import translate_read_errors

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
OCTAVE_SIGNATURES = (b"# Created by Octave", b"# name:", b"Octave-1-")
LOADER_SCRIPT = Path(__file__).with_name("matlab_loader.py")


def open_mat(path: Path, variable: str | None) -> StoredArray:
    """Open the gains of a .mat file. Version 7.3 is streamed, and earlier versions are loaded whole."""
    with translate_read_errors(path, "a MATLAB file"):
        with path.open("rb") as file:
            header = file.read(520)
        if header.startswith((b"MATLAB 7.3", HDF5_SIGNATURE)) or header[512:] == HDF5_SIGNATURE:
            from popa_tf.readers.arrays.hdf5_files import open_hdf5

            return open_hdf5(path, variable)
        if header.startswith(OCTAVE_SIGNATURES):
            raise PopaError(f"{path} is in Octave's native format. Save it as save('-v7', 'file.mat', 'H').")
        arrays = _load_in_subprocess(path, variable)
    variables = {}
    for name, array in arrays.items():
        # A variable that was not loaded is only a shape. It becomes a non-numeric placeholder.
        values = array if isinstance(array, np.ndarray) else np.broadcast_to(np.array(None), array)
        variables[name] = StoredArray.from_numpy(values, is_matlab=True)
    return select_gains(path, variables, variable)


def _load_in_subprocess(path: Path, variable: str | None) -> dict[str, np.ndarray | tuple[int, ...]]:
    """Run `matlab_loader.py`. A corrupt file can cause a segmentation fault in SciPy's reader."""
    command = [sys.executable, "-P", str(LOADER_SCRIPT), str(path), variable or "", *AUXILIARY_VARIABLES]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as loader:
        assert loader.stdout is not None
        try:
            result = pickle.load(loader.stdout)  # The loader writes this pickle, which has plain arrays only.
        except EOFError, pickle.UnpicklingError:
            result = "SciPy's reader crashed"
    if isinstance(result, str):
        raise ValueError(result)
    return result
