"""Reporting of invalid arguments that are passed from the user to `rust_channel` unchanged.

Rust validates them, and a second validation in Python would slow every call.
"""

import numpy as np

from popa_tf.errors import PopaError

ARGUMENT_ERRORS = (ValueError, TypeError, OverflowError)
"""What `rust_channel` raises for an invalid argument. Catch these only around such calls."""


def convert_to_popa_error(error: Exception) -> PopaError:
    """Return one of `ARGUMENT_ERRORS` as a `PopaError`. PyO3 names the argument in a note."""
    return PopaError(" ".join([str(error), *getattr(error, "__notes__", ())]))


def convert_to_array(name: str, value: object) -> np.ndarray:
    """Return `np.asarray(value)`, or raise `PopaError` if the argument `name` is a ragged sequence."""
    try:
        return np.asarray(value)
    except ValueError as error:
        raise PopaError(f"{name} must be a rectangular array: {error}") from None
