"""Detection of values that cannot be gains: invalid numbers, sentinels for "no path", and a wrong unit."""

from dataclasses import dataclass

import numpy as np

from popa_tf.errors import Argument, MessageLike, PopaError
from popa_tf.readers.arrays.stored_array import Index
from popa_tf.readers.units import LOGARITHMIC_UNITS, convert_to_linear

FLOAT32 = np.finfo(np.float32)

MAX_PHYSICAL_GAIN = 0.1
"""No path between two antennas loses under 10 dB, but normalised gains often exceed this."""
MAX_UNNORMALISED_GAIN = 1e-4
"""If the other gains of a file are all below this, an integer above `MAX_PHYSICAL_GAIN` is a sentinel."""
NON_INTEGER_SENTINEL_RATIO = 1e-7
"""A non-integer is a sentinel only if the other gains are at most this fraction of it."""
MAX_SENTINEL_COUNT = 3


@dataclass(frozen=True)
class InvalidValue:
    index: Index
    reason: MessageLike


def validate_unit(sample: np.ndarray, unit: str, missing: float | None, source: str) -> None:
    """Reject a sample of stored values whose range is plausible only in another unit."""
    values = sample.real[np.isfinite(sample) & (sample != 0) & (sample != missing)]
    if not values.size or sample.dtype.kind == "c":
        return
    minimum, median, maximum = values.min(), np.median(values), values.max()
    if unit in ("db", "dbm") and minimum > 20 and median > 60:
        diagnosis, likely_unit = "losses, not gains", "loss-db"
    elif unit == "loss-db" and maximum < -20:
        diagnosis, likely_unit = "gains, not losses", "db"
    elif unit == "amplitude" and maximum < -1:  # Real amplitudes may be signed, so squaring would hide this.
        diagnosis, likely_unit = "dB, not amplitudes", "db"
    elif unit in LOGARITHMIC_UNITS and minimum > 0 and maximum < 0.01:
        diagnosis, likely_unit = "linear gains, not decibels", "linear"
    else:
        return
    raise PopaError(
        t"{source} has values from {minimum:.3g} to {maximum:.3g}, which look like {diagnosis}. "
        t"Give {Argument('unit', likely_unit)}."
    )


def estimate_max_gain(sample: np.ndarray, unit: str, missing: float | None) -> float:
    """Return the largest physical gain in [..., station, user], or infinity if the gains look normalised."""
    linear = convert_to_linear(sample, unit, missing)
    is_high, physical = linear >= MAX_PHYSICAL_GAIN, linear[(linear > 0) & (linear < MAX_PHYSICAL_GAIN)]
    has_unit_direct_gains = unit not in LOGARITHMIC_UNITS and np.all(is_high.sum(axis=-2) == 1)
    if has_unit_direct_gains or len(np.unique(linear[is_high])) > MAX_SENTINEL_COUNT or not physical.size:
        return np.inf
    return float(physical.max())


def find_invalid_value(values: np.ndarray, linear: np.ndarray, max_gain: float) -> InvalidValue | None:
    """Return the first stored value that is not a gain, given its linear form and `estimate_max_gain`."""
    maximum = linear.max()
    reason: MessageLike
    if not (linear.min() >= 0 and maximum <= FLOAT32.max):  # NaN fails both comparisons.
        index = find_first_true(~((linear >= 0) & (linear <= FLOAT32.max)))
        if np.isnan(linear[index]):
            reason = "a gain cannot be NaN or blank"
        elif linear[index] < 0:
            reason = t"a linear gain cannot be negative. For values in dB, give {Argument('unit', 'db')}"
        else:
            reason = t"as a linear gain that is infinite or above float32's 3.4e38. Check {Argument('unit')}"
    elif maximum >= MAX_PHYSICAL_GAIN and max_gain < MAX_UNNORMALISED_GAIN:
        is_outlier = (values == np.round(values)) | (linear * NON_INTEGER_SENTINEL_RATIO >= max_gain)
        if not (is_sentinel := (linear >= MAX_PHYSICAL_GAIN) & is_outlier).any():
            return None
        index = find_first_true(is_sentinel)
        reason = f"that is {10 * np.log10(linear[index] / max_gain):.0f} dB above the file's other gains"
    else:
        return None
    missing_argument = Argument("missing", f"{values[index].real:.12g}")
    return InvalidValue(index, t"{reason}. If the value means no path, give {missing_argument}")


def find_direct_gain_underflow(linear: np.ndarray) -> InvalidValue | None:
    """Return the first direct gain in [..., tx, rx] that underflows float32. A cross gain may become 0."""
    direct = np.diagonal(linear, axis1=-2, axis2=-1)
    if linear.dtype.itemsize <= 4 or not (underflows := (direct > 0) & (direct < FLOAT32.tiny)).any():
        return None
    index = find_first_true(underflows)
    reason = t"that direct gain is below float32's 1.2e-38. Check {Argument('unit')}, or rescale the gains"
    return InvalidValue((*index, index[-1]), reason)


def find_first_true(mask: np.ndarray) -> Index:
    """Return the index of the first true element of `mask`, in C order."""
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))
