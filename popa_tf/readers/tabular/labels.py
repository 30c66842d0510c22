"""A categorical column: names of users, cells or sites."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Labels:
    names: list[str]
    """The distinct names."""
    codes: np.ndarray
    """For each row, an index into `names`, or -1 if the field is blank."""

    def map_to_rows(self, values: ArrayLike, blank: int) -> np.ndarray:
        """Expand one value for each name to one for each row, with `blank` in blank rows."""
        return np.append(values, blank)[self.codes]

    def sort_naturally(self) -> Labels:
        """Sort the names with cell2 before cell10, which makes the codes independent of the row order."""
        padded = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in self.names]
        order = sorted(range(len(padded)), key=lambda code: (padded[code], self.names[code]))
        new_codes = np.append(np.argsort(order), -1).astype(np.int32)
        return Labels([self.names[code] for code in order], new_codes[self.codes])
