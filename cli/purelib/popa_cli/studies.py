"""`popa sweep` and `popa reproduce`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import popa_tf
from popa_cli.display import create_text, print_line, print_notes, print_table, show_progress, stderr_console
from popa_cli.options import (
    DropsOption,
    PresetOption,
    RunsOption,
    SchemesOption,
    SlotsOption,
    UpdatesOption,
    add_network_options,
    create_option_group,
    declare_option,
    drop_unset,
    split_assignment,
)
from popa_tf.errors import Message, PopaError

if TYPE_CHECKING:
    from popa_tf.studies.executors import Executor
    from popa_tf.studies.study import StudyResult


_option = partial(declare_option, "Where to run")
_EXECUTOR_OPTIONS = {
    "executor": _option(str, "NAME", "local (the default) or slurm."),
    "workers": _option(int, "N", "Maximum parallel jobs; locally, at most one per core."),
    "partition": _option(str, "NAME", "Slurm partition."),
    "account": _option(str, "NAME", "Slurm account."),
    "qos": _option(str, "NAME", "Slurm quality of service."),
    "time_min": _option(int, "N", "Slurm minutes per task; 60 by default.", "--time"),
    "memory_gb": _option(int, "N", "Slurm GB per task; 4 by default.", "--memory"),
    "pack": _option(int, "N", "Points per Slurm task; by default enough for at most 200 tasks."),
}


def _create_executor(options: dict[str, Any], command_options: object) -> Executor:
    from popa_tf.config import validate_choice
    from popa_tf.studies.executors import Local, Slurm

    name = options.pop("executor", "local")
    validate_choice("executor", name, ("local", "slurm"))
    if name == "local" and options.keys() - {"workers"}:
        raise PopaError("--partition, --account, --qos, --time, --memory and --pack require --executor slurm")
    return Local(**options) if name == "local" else Slurm(**options)


add_executor_options = create_option_group(_EXECUTOR_OPTIONS, _create_executor)


@add_executor_options
@add_network_options
def sweep(
    settings: dict[str, Any],
    executor_instance: Any,
    vary: Annotated[
        list[str], typer.Option(metavar="KEY=A,B,C", help="A config key and its values. Repeatable.")
    ],
    runs: RunsOption = None,
    seeds: Annotated[int, typer.Option(help="Number of seeds at each point.")] = 3,
    seed: Annotated[int, typer.Option(help="The first seed.")] = 0,
    preset: PresetOption = None,
    updates: UpdatesOption = None,
    train: Annotated[
        bool | None,
        typer.Option(
            help="Train at each point. The default, unless given runs, or only schemes and network keys."
        ),
    ] = None,
    schemes: SchemesOption = None,
    drops: DropsOption = None,
    slots: SlotsOption = None,
    plot: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column to plot, such as p5_se; by default the ranking one."),
    ] = None,
    out: Annotated[Path, typer.Option(help="Output directory. Its finished points are skipped.")] = Path(
        "results/sweep"
    ),
) -> None:
    """Train, or score runs and baselines, over config keys × values × seeds."""
    assignments = (split_assignment("--vary", text) for text in vary)
    values = {key: _parse_values(text) for key, text in assignments}
    if len(values) < len(vary):
        raise PopaError("a key may appear in only one --vary; list all its values there")
    with _show_job_progress() as progress:
        result = popa_tf.sweep(
            values,
            out,
            config=settings | drop_unset(preset=preset, updates=updates),
            runs=runs or (),
            schemes=schemes,
            seeds=seeds,
            seed=seed,
            train=train,
            drops=drops,
            slots=slots,
            plot=plot,
            executor=executor_instance,
            progress=progress,
        )
    if result.rows:
        _print_result(result)
        print_line(f"Tables and figures are in {out}/; {result.skipped} points were finished already.")
    _exit_on_failures(result)


@add_executor_options
def reproduce(
    executor_instance: Any,
    seeds: Annotated[int | None, typer.Option(help="Seeds; by default 5, or 1 with --quick.")] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Short trainings and few points, to check the pipeline.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="Output directory; by default under results/.")] = None,
) -> None:
    """Reproduce the paper's evaluation, and add popa's own presets."""
    out = out or Path("results", "quick" if quick else "paper")
    with _show_job_progress() as progress:
        result = popa_tf.reproduce(
            out, seeds=seeds, quick=quick, executor=executor_instance, progress=progress
        )
    if result.means:
        _print_result(result)
        if quick:
            print_notes([Message("--quick trains too briefly for these numbers to be cited.")])
        print_line(f"Figures, table.tex and the raw CSV files are in {out}/")
    _exit_on_failures(result)


def _print_result(result: StudyResult) -> None:
    table = result.table()
    print_table(table)
    print_line()
    print_line(table.caption, "dim")
    print_notes(result.note_messages)


def _parse_values(text: str) -> list[Any]:
    """Parse a comma-separated list as a TOML array, or else each of its items separately."""
    from popa_tf.config import parse_value

    if isinstance(values := parse_value(f"[{text}]"), list):
        return values
    return [parse_value(item) for item in text.split(",") if item.strip()]


@contextmanager
def _show_job_progress() -> Iterator[Callable[[int, int], None]]:
    """Yield a callback that updates a bar on a terminal, and otherwise prints a line."""
    with show_progress("Jobs") as update_bar:

        def progress(completed_count: int, job_count: int) -> None:
            update_bar(completed_count, job_count, f"{completed_count} of {job_count}")
            if not stderr_console.is_terminal:
                stderr_console.print(f"{completed_count} of {job_count} jobs done")

        yield progress


def _exit_on_failures(result: StudyResult) -> None:
    for label, reason in result.failure_messages.items():
        text = create_text(f"Failed at {label}: {reason.format_for_command()}", "red")
        stderr_console.print(text, soft_wrap=True)
    if result.failure_messages:
        raise typer.Exit(1)
