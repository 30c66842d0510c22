"""`popa export`, which writes a policy for another tool."""

from pathlib import Path
from typing import Annotated

import typer

import popa_tf
from popa_cli.display import print_line


def export(
    run: Annotated[str, typer.Argument(help="A run directory, or pretrained.", metavar="RUN")],
    out: Annotated[Path, typer.Option(help="A new file for the model.")],
    format: Annotated[
        str | None, typer.Option(help="onnx or litert; by default litert for .tflite, else onnx.")
    ] = None,
    link: Annotated[int | None, typer.Option(help="Export only this link, counted from 0.")] = None,
) -> None:
    """Write a policy as an ONNX or LiteRT model, from raw state to watts."""
    from popa_tf.deploy.graph import ActorGraph

    row_count, input_count = popa_tf.export(run, out, format, link)
    outputs = "power_w and score" if ActorGraph(popa_tf.load_policy(run), link).has_score else "power_w"
    rows = row_count or "links"
    print_line(f"Wrote {out}: float32 state [{rows}, {input_count}] -> {outputs} [{rows}]")
