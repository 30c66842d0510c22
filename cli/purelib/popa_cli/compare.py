"""`popa compare`."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import popa_tf
from popa_cli.display import create_text, print_line, print_notes, print_table, show_progress, stderr_console
from popa_cli.options import DropsOption, RunsOption, SchemesOption, SlotsOption, add_network_options

if TYPE_CHECKING:
    from popa_tf import Comparison, Run

MAX_TRAINING_COMPARISON_S = 90.0


@add_network_options
def compare(
    settings: dict[str, Any],
    runs: RunsOption = None,
    schemes: SchemesOption = None,
    drops: DropsOption = None,
    slots: SlotsOption = None,
    seed: Annotated[int, typer.Option(help="Seed of the test channels.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")] = False,
    out: Annotated[Path | None, typer.Option(help="Directory for tables, raw numbers and figures.")] = None,
) -> None:
    """Score runs and baselines on identical, unseen channels."""
    # What a user's scheme prints must not corrupt the JSON on stdout.
    with contextlib.redirect_stdout(sys.stderr), show_progress("Scoring") as progress:
        result = popa_tf.compare(
            runs or (), schemes, settings, drops=drops, slots=slots, seed=seed, out=out, progress=progress
        )
    if as_json:
        for line in result.config["read"]:
            stderr_console.print(create_text(line))
        print(result.to_json())
        print_notes((note.text for note in result.diagnostics), stderr_console)
        return
    print_comparison(result)
    if out:
        print_line(f"Numbers and figures are in {out}/")


def print_training_comparison(run: Run) -> None:
    """Compare a new run with the main baselines and print the result, unless that would take minutes."""
    from popa_tf.evaluation.compare import estimate_duration_s
    from popa_tf.evaluation.selection import SHORT_SCHEMES

    if (duration_s := estimate_duration_s([run], SHORT_SCHEMES)) > MAX_TRAINING_COMPARISON_S:
        minutes = duration_s / 60
        print_line(
            f"The run is not scored here, as that would take about {minutes:.0f} minutes at this size."
        )
        return
    with show_progress("Scoring") as progress:
        result = popa_tf.compare([run], SHORT_SCHEMES, progress=progress)
    print_comparison(result)


def print_comparison(result: Comparison) -> None:
    """Print the heading, the table, the paired differences and the notes of a comparison."""
    from popa_tf.evaluation.table import format_differences, format_heading, format_legend, format_plans

    for line in result.config["read"]:
        print_line(line)
    network_line, *channel_lines = format_heading(result)
    print_line(network_line.removesuffix("."), "bold")
    for line in channel_lines:
        print_line(line)
    print_line()
    print_table(result.table())
    print_line()
    print_line(format_legend(result), "dim")
    for line in format_differences(result) + format_plans(result):
        print_line(line)
    print_notes(note.text for note in result.diagnostics)
