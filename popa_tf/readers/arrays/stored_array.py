"""An array in a file's own layout and unit, independent of the file format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from popa_tf.readers.units import UNITS, Units

GAINS_VARIABLE = "gains"
"""The variable in which `popa simulate` stores the gains."""

type Index = tuple[int, ...]
type Region = tuple[slice, ...]
"""One slice for each axis, with an explicit start and stop and a step of 1."""


@dataclass(frozen=True)
class StoredArray:
    """A lazily read array, with the metadata that its file stores."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read_region: Callable[[Region], np.ndarray]
    """Returns a new array, which the caller owns."""
    name: str | None = None
    is_matlab: bool = False
    axes: tuple[str, ...] = ()
    """Equivalent spellings of the stored axis names. The first is in the array's own order."""
    units: Units = UNITS
    """The units that are consistent with the file's metadata."""
    locate_element: Callable[[Index], str] | None = None
    """For tabular formats: converts an index to a location such as "line 3, column 2"."""
    labels: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    """The element names along each axis that has them."""
    auxiliary: Mapping[str, StoredArray] = field(default_factory=dict)
    """The file's other variables that describe this one, such as `serving`."""
    find_unwritten: Callable[[], Index | None] = lambda: None
    """Returns the first element that was never written, in formats that substitute a fill value."""
    is_alias: bool = False
    """Whether an earlier name in the file refers to the same array."""

    @classmethod
    def from_numpy(cls, array: np.ndarray, **metadata: Any) -> Self:
        return cls(array.shape, array.dtype, lambda region: np.array(array[region]), **metadata)

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "iufc"

    def read_all(self) -> np.ndarray:
        return self.read_region(create_region(self.shape))

    def read_text(self) -> str:
        """Return the comma-separated elements of a string array, or "" for any other dtype."""
        return ",".join(convert_to_strings(self.read_all())) if self.dtype.kind in "US" else ""

    def format_location(self, index: Index) -> str:
        """Return the location of an element in the notation of the program that wrote the file."""
        if self.locate_element:
            return self.locate_element(index)
        if self.is_matlab:
            return f"{self.name}({', '.join(str(i + 1) for i in index)})"
        return f"{self.name or 'element '}[{', '.join(map(str, index))}]"


def create_region(shape: tuple[int, ...] | list[int]) -> Region:
    """Return the region of `shape` that starts at the origin."""
    return tuple(slice(0, length) for length in shape)


def convert_to_strings(values: ArrayLike) -> list[str]:
    """Return the flattened elements as text. Bytes are decoded as UTF-8."""
    return [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in np.ravel(values)]
