"""The units of a file's values, and their conversion to linear power gains."""

import numpy as np

from popa_tf.errors import Argument, PopaError

type Units = tuple[str, ...]
"""The units that a file's values could have."""

UNIT_DESCRIPTIONS = {
    "linear": "power gain",
    "db": "gain in dB",
    "loss-db": "path loss in dB",
    "amplitude": "the gain is its square",
    "dbm": "received power",
}
UNITS = tuple(UNIT_DESCRIPTIONS)
DECIBEL_UNITS = ("db", "loss-db")
LOGARITHMIC_UNITS = (*DECIBEL_UNITS, "dbm")


def _normalise_unit(text: str) -> str:
    return "-".join(text.lower().replace("_", " ").split())


def parse_unit(text: str) -> str:
    """Return the member of `UNITS` that the user's `unit` argument spells."""
    if (unit := _normalise_unit(text)) not in UNITS:
        raise PopaError(t"{Argument('unit')} must be one of {', '.join(UNITS)}; got {text!r}.")
    return unit


def parse_stored_unit(text: str) -> Units:
    """Return the units that a file's unit attribute allows. Other programs write "dB" for gain and loss."""
    if text.strip() == "dB":
        return DECIBEL_UNITS
    unit = _normalise_unit(text)
    return (unit,) if unit in UNITS else UNITS


def convert_to_linear(values: np.ndarray, unit: str, missing: float | None) -> np.ndarray:
    """Convert `values` in `unit` to power gains (milliwatts from dBm), with 0 where they equal `missing`.

    The arithmetic is in float64, so that the result does not depend on the stored dtype.
    """
    with np.errstate(all="ignore"):
        if unit == "linear":
            linear = values
        elif unit == "amplitude":
            linear = np.square(values.real, dtype=np.float64)
            if values.dtype.kind == "c":
                linear += np.square(values.imag, dtype=np.float64)
        else:
            linear = np.multiply(values, np.log(10) / (-10 if unit == "loss-db" else 10), dtype=np.float64)
            np.exp(linear, out=linear)
        if missing is None:
            return linear
        return np.where(np.isnan(values) if np.isnan(missing) else values == missing, 0, linear)
