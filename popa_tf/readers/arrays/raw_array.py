"""Reading regions of an uncompressed array from a file, in bounded memory for any layout."""

import math
import mmap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from popa_tf.errors import PopaError
from popa_tf.readers.arrays.stored_array import Region
from popa_tf.readers.file_errors import translate_read_errors

WINDOW_BYTES = 64 << 20


def create_change_check(path: Path) -> Callable[[], None]:
    """Return a function that raises `PopaError` if `path` has been modified since this call.

    A rewrite between two reads of a streamed file would otherwise mix the gains of two channels.
    """
    initial = path.stat()

    def validate_unchanged() -> None:
        status = path.stat() if path.exists() else None
        if not status or (status.st_size, status.st_mtime_ns) != (initial.st_size, initial.st_mtime_ns):
            raise PopaError(f"{path} was changed or removed while it was being read.")

    return validate_unchanged


@dataclass(frozen=True)
class RawArray:
    """A contiguous array that starts at byte `offset` of a file."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    is_fortran: bool
    validate_unchanged: Callable[[], None]

    def read_region(self, region: Region) -> np.ndarray:
        """Return a copy of `region`, in the stored dtype."""
        self.validate_unchanged()
        shape, region = (self.shape[::-1], region[::-1]) if self.is_fortran else (self.shape, region)
        output = np.empty([span.stop - span.start for span in region], self.dtype)
        with translate_read_errors(self.path, "an array"), self.path.open("rb") as file:
            if output.size:
                rows = np.atleast_1d(output)  # A scalar is copied as an array of one element.
                self._copy_region(file.fileno(), self.offset, shape or (1,), region or (slice(0, 1),), rows)
        return output.T if self.is_fortran else output

    def _copy_region(
        self, descriptor: int, offset: int, shape: tuple[int, ...], region: Region, output: np.ndarray
    ) -> None:
        """Map one window of the slowest axis at a time, because mapped pages count as resident memory."""
        stride = math.prod(shape[1:]) * self.dtype.itemsize
        row_count = max(1, WINDOW_BYTES // stride)
        for row in range(0, len(output), row_count):
            start, rows = offset + (region[0].start + row) * stride, output[row : row + row_count]
            if stride > WINDOW_BYTES and len(shape) > 1:
                self._copy_region(descriptor, start, shape[1:], region[1:], rows[0])
                continue
            padding = start % mmap.ALLOCATIONGRANULARITY
            size = padding + len(rows) * stride
            with mmap.mmap(descriptor, size, access=mmap.ACCESS_READ, offset=start - padding) as window:
                rows[...] = np.ndarray((len(rows), *shape[1:]), self.dtype, window, padding)[:, *region[1:]]
