""".npy and .npz files. Shapes come from the array headers, and nothing is unpickled."""

import math
import struct
import zipfile
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from popa_tf.errors import Argument, PopaError
from popa_tf.readers.arrays.raw_array import RawArray, create_change_check
from popa_tf.readers.arrays.stored_array import StoredArray
from popa_tf.readers.arrays.variables import select_gains
from popa_tf.readers.file_errors import translate_read_errors


def open_npy(path: Path, variable: str | None) -> StoredArray:
    """Open a .npy file for streaming."""
    if variable is not None:
        raise PopaError(t"{path} holds one unnamed array; omit {Argument('variable', variable)}.")
    with translate_read_errors(path, "a .npy file"), path.open("rb") as file:
        shape, is_fortran, dtype = _read_header(file, path.stat().st_size, str(path))
        array = RawArray(path, file.tell(), shape, dtype, is_fortran, create_change_check(path))
    return StoredArray(shape, dtype, array.read_region)


def open_npz(path: Path, variable: str | None) -> StoredArray:
    """Open the gains of a .npz file. Uncompressed members are streamed, and others loaded on first use."""
    with translate_read_errors(path, "a .npz file"), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        variables = {member.filename[:-4]: _open_member(path, archive, member) for member in members}
        return select_gains(path, variables, variable)


def _read_header(file: IO[bytes], file_size: int, source: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return (shape, is_fortran, dtype), after checking them against the size of the data."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    expected, actual = math.prod(shape) * dtype.itemsize, file_size - file.tell()
    if actual != expected and not dtype.hasobject:
        cause = "is truncated" if actual < expected else "is corrupt, or holds several concatenated arrays"
        raise PopaError(f"{source} {cause}: shape {shape} of {dtype} takes {expected} bytes; found {actual}.")
    return shape, is_fortran, dtype


def _open_member(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> StoredArray:
    with archive.open(member) as file:
        shape, is_fortran, dtype = _read_header(file, member.file_size, f"{path} ({member.filename})")
        header_size = file.tell()
    validate_unchanged = create_change_check(path)

    @cache
    def open_data() -> StoredArray | RawArray:
        validate_unchanged()
        with (
            translate_read_errors(path, "a .npz file"),
            zipfile.ZipFile(path) as npz,
            npz.open(member) as file,
        ):
            if member.compress_type != zipfile.ZIP_STORED or dtype.hasobject:
                return StoredArray.from_numpy(npy.read_array(file, allow_pickle=False))
            while file.read(1 << 22):  # Reading to the end verifies the CRC, which mmap would skip.
                pass
            offset = _find_data_offset(path, member) + header_size
            return RawArray(path, offset, shape, dtype, is_fortran, validate_unchanged)

    return StoredArray(shape, dtype, lambda region: open_data().read_region(region))


def _find_data_offset(path: Path, member: zipfile.ZipInfo) -> int:
    """Skip the member's 30-byte local header, and the two fields whose lengths end that header."""
    with path.open("rb") as file:
        file.seek(member.header_offset + 26)
        return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
