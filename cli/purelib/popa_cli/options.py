"""The options that several commands share."""

from collections.abc import Callable, Mapping
from functools import partial, wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from popa_tf.errors import PopaError

type Command = Callable[..., None]

# Plain aliases, as Typer does not look inside a `type` statement.
RunsOption = Annotated[
    list[Path] | None, typer.Argument(help="Run directories.", metavar="[RUN]...", show_default=False)
]
SchemesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--scheme",
        metavar="NAME",
        help="max, random, round-robin, scheduled, static, cell-plan, pretrained, fp, fp-delayed, planner, "
        "multistart, search, wmmse, fplinq, itlinq, greedy, or your module:name. Repeatable.",
    ),
]
DropsOption = Annotated[
    int | None, typer.Option(help="Drops, or fading streams on one deployment, to score.")
]
SlotsOption = Annotated[int | None, typer.Option(help="Slots to score in each drop.")]
PresetOption = Annotated[
    str | None, typer.Option(help="paper (the default), ddpg, site, shared or cooperative.")
]
UpdatesOption = Annotated[int | None, typer.Option(help="Number of training updates.")]


def declare_option(panel: str, kind: Any, metavar: str | None, help_text: str, *names: str) -> Any:
    """Return the annotation of an option of type `kind` that defaults to None, for an option group."""
    return Annotated[
        kind | None, typer.Option(*names, help=help_text, metavar=metavar, rich_help_panel=panel)
    ]


_network, _file = partial(declare_option, "Network"), partial(declare_option, "Your files")
_NETWORK_OPTIONS = {
    "scenario": _network(str, "NAME", "small-cell (the default), macro, hetnet, umi, uma, d2d or gaussian."),
    "cells": _network(int, "N", "Stations; with a file, the first N."),
    "config": _network(Path, "FILE", "Config keys in TOML, such as a run's."),
    "assignments": _network(list[str], "KEY=VALUE", "Any key that `popa keys` lists. Repeatable.", "--set"),
    "channels": _file(Path, "FILE", "Your gains, map or reports: .npy, .npz, .mat, HDF5 or a table."),
    "axes": _file(str, "A,B,C", "Their axes: slot, draw, drop, band, tx, rx, station, user, point, y, x."),
    "unit": _file(str, "NAME", "linear, db, loss-db, amplitude or dbm."),
    "variable": _file(str, "NAME", "The array to read from the file."),
    "missing": _file(str, "VALUE", "The file's code for no path, such as 0, -1 or nan."),
    "sites": _file(Path, "FILE", "Your stations: a table or GIS file of positions."),
    "columns": _file(str, "ROLE=COLUMN,...", "Which column holds what, by header or position: lat=8,lon=7."),
    "crs": _file(str, "NAME", "What x and y are: metres, feet, or such as EPSG:3857."),
}
"""Each sets the config key of its name, except `config` and `assignments`."""


def _collect_settings(options: dict[str, Any], command_options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys that the user set. Dedicated options override --set, which overrides --config."""
    from popa_tf.config import parse_value

    config_path = options.pop("config", None)
    pairs = [split_assignment("--set", text) for text in options.pop("assignments", [])]
    settings = {key: parse_value(text) for key, text in pairs} | options
    if config_path is None:
        return settings
    from popa_tf.runs.record import read_config_file

    changes = settings | drop_unset(preset=command_options.get("preset"))
    return read_config_file(config_path, changes, trains="preset" in command_options) | settings


def split_assignment(option: str, text: str) -> tuple[str, str]:
    """Split the KEY=VALUE `text` that was given to `option`."""
    key, separator, value = text.partition("=")
    if not (separator and key.strip() and value.strip()):
        raise PopaError(f"{option} takes KEY=VALUE; got {text!r}")
    return key.strip(), value


def drop_unset(**options: Any) -> dict[str, Any]:
    """Return the options that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def create_option_group(group: dict[str, Any], build: Callable[..., Any]) -> Callable[[Command], Command]:
    """Return a decorator that adds the options in `group`, from `declare_option`, to a command.

    The command's first parameter receives `build(the group's options that are set, the other options)`.
    """

    def add_options(command: Command) -> Command:
        first_parameter, *parameters = signature(command).parameters.values()
        for name, annotation in group.items():
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation))

        @wraps(command)
        def run_command(**options: Any) -> None:
            group_options = drop_unset(**{name: options.pop(name) for name in group})
            command(**{first_parameter.name: build(group_options, options)}, **options)

        run_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return add_options


add_network_options = create_option_group(_NETWORK_OPTIONS, _collect_settings)
