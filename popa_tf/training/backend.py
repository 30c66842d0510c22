"""TensorFlow, Keras and TFP, imported without log output and configured for reproducible results."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import rust_channel as rc

__all__ = ["DEVICE", "compile_with_xla", "distributions", "keras", "tf"]

DEVICE = "/CPU:0"
"""The networks are too small to benefit from a GPU, and its results would differ."""

# TensorFlow reads these variables on import. Values that the user has set take precedence.
_IMPORT_VARIABLES = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
_added_variables = {name: value for name, value in _IMPORT_VARIABLES.items() if name not in os.environ}
os.environ |= _added_variables
try:
    import keras
    import tensorflow as tf
    from tensorflow_probability import distributions
finally:
    for _name in _added_variables:
        del os.environ[_name]

# The rounding of a sum depends on the thread count, so the default is the same on every machine.
# These calls fail if the program has used TensorFlow already, and its own settings then apply.
with suppress(RuntimeError):
    if not tf.config.threading.get_intra_op_parallelism_threads():
        tf.config.threading.set_intra_op_parallelism_threads(2)
    if not tf.config.threading.get_inter_op_parallelism_threads():
        tf.config.threading.set_inter_op_parallelism_threads(min(2, rc.get_threads()))


def compile_with_xla(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function` compiled into one XLA call."""
    return tf.function(function, jit_compile=True, autograph=False)
