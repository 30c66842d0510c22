"""Serialisation of an `ActorGraph` as a LiteRT model, with TensorFlow's converter."""

import contextlib
import errno
import io
from pathlib import Path
from typing import Any

import numpy as np

from popa_tf.deploy.graph import ActorGraph, convert_to_constant
from popa_tf.training.backend import tf

OPERATORS = {
    "Abs": tf.abs,
    "Add": tf.add,
    "Div": tf.divide,
    "Exp": tf.exp,
    "Log": tf.math.log,
    "MatMul": tf.matmul,
    "Max": tf.maximum,
    "Min": tf.minimum,
    "Mul": tf.multiply,
    "Relu": tf.nn.relu,
    "Reshape": tf.reshape,
    "Sigmoid": tf.sigmoid,
    "Sign": tf.sign,
    "Sub": tf.subtract,
}
"""The TensorFlow function for each ONNX operator."""


def serialise_litert(graph: ActorGraph, saved_model_directory: Path) -> bytes:
    """Return the LiteRT file. It goes through a SavedModel, which preserves the input and output names."""

    def apply_operator(operator: str, *arguments: Any) -> Any:
        tensors = [arg if tf.is_tensor(arg) else tf.constant(convert_to_constant(arg)) for arg in arguments]
        return OPERATORS[operator](*tensors)

    function = tf.function(lambda state: graph.build_outputs(apply_operator, state), autograph=False)
    signature = function.get_concrete_function(tf.TensorSpec(graph.state_shape, tf.float32, name="state"))
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            tf.saved_model.save(tf.Module(), str(saved_model_directory), signatures=signature)
        except tf.errors.OpError as error:  # TensorFlow's own exception for a failed write
            raise OSError(errno.EIO, error.message) from None
        content = tf.lite.TFLiteConverter.from_saved_model(str(saved_model_directory)).convert()
    return _add_metadata(content, graph.create_metadata())


def _add_metadata(content: bytes, metadata: dict[str, str]) -> bytes:
    from tensorflow.lite.python import schema_py_generated as schema
    from tensorflow.lite.tools import flatbuffer_utils

    model = flatbuffer_utils.convert_bytearray_to_object(content)
    for name, text in metadata.items():
        entry, buffer = schema.MetadataT(), schema.BufferT()
        entry.name, entry.buffer = name, len(model.buffers)
        buffer.data = np.frombuffer(text.encode(), np.uint8)
        model.buffers.append(buffer)
        model.metadata = [*(model.metadata or []), entry]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))
