"""`popa simulate`, which writes a scenario's channel for another tool."""

from pathlib import Path
from typing import Annotated, Any

import typer

from popa_cli.display import print_line, show_progress
from popa_cli.options import add_network_options


@add_network_options
def simulate(
    settings: dict[str, Any],
    out: Annotated[Path, typer.Option(help="A new .npz, .mat or .h5 file.")],
    slots: Annotated[int, typer.Option(help="Number of slots in the trace.")] = 1000,
    drops: Annotated[int, typer.Option(help="Number of independent drops of users.")] = 1,
    seed: Annotated[int, typer.Option(help="Seed of the drops and their fading.")] = 0,
) -> None:
    """Write a scenario's fading channel to a file."""
    from popa_tf.sources.simulate import write_simulated_trace

    with show_progress("Simulating") as progress:
        axis_lengths = write_simulated_trace(out, settings, slots, drops, seed, progress)
    axes, shape = ", ".join(axis_lengths), tuple(axis_lengths.values())
    print_line(f"Wrote linear power gains [{axes}] of shape {shape} to {out}")
