"""The public `export` function."""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path

import rust_channel as rc
from popa_tf.config import validate_choice, validate_integer
from popa_tf.deploy.graph import ActorGraph
from popa_tf.errors import PopaError
from popa_tf.io.atomic import create_atomically
from popa_tf.runs.run import load_policy


def export(
    run: str | PathLike[str], out: str | PathLike[str], format: str | None = None, link: int | None = None
) -> tuple[int | None, ...]:
    """Write a policy as a model from float32 `state` [link, input] to `power_w` [link].

    A policy that was trained to select users or bands also has the output `score` [link].

    Args:
        run: A run directory, a policy.npz, or "pretrained".
        out: The path of the model file, which must not exist.
        format: "onnx" or "litert". The default is "litert" for the suffix .tflite, and otherwise "onnx".
        link: The index of a link, to export only its model, from [1, input] to [1].

    Returns:
        The shape of `state`. Its first size is None if the model accepts any number of links.
    """
    format = format or ("litert" if Path(out).suffix == ".tflite" else "onnx")
    validate_choice("format", format, ("onnx", "litert"))
    graph = ActorGraph(load_policy(run), link)
    if link is not None:
        validate_integer("link", link, 0, (graph.policy.link_count or rc.MAX_USERS) - 1)
    if format == "onnx" and find_spec("onnx") is None:
        raise PopaError("ONNX export requires the extra `onnx`: run pip install '.[onnx]' in popa's checkout")
    with create_atomically(Path(out)) as temporary_path:
        if format == "onnx":
            from popa_tf.deploy.onnx_file import serialise_onnx

            temporary_path.write_bytes(serialise_onnx(graph))
        else:
            from popa_tf.deploy.litert_file import serialise_litert

            temporary_path.write_bytes(serialise_litert(graph, temporary_path.with_name("saved_model")))
    return graph.state_shape
