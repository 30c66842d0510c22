"""`popa train`."""

import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import popa_tf
from popa_cli.compare import print_training_comparison
from popa_cli.display import create_text, print_line, show_progress, stderr_console, stdout_console
from popa_cli.options import PresetOption, UpdatesOption, add_network_options, drop_unset

if TYPE_CHECKING:
    from popa_tf import Config
    from popa_tf.sources.network_setup import NetworkSetup


@add_network_options
def train(
    settings: dict[str, Any],
    preset: PresetOption = None,
    seed: Annotated[int | None, typer.Option(help="Seed of the run and, by default, its deployment.")] = None,
    updates: UpdatesOption = None,
    out: Annotated[Path | None, typer.Option(help="A new run directory; by default under runs/.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Resume the run in --out.")] = False,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="RUN", help="Fine-tune this run, or pretrained.")
    ] = None,
) -> None:
    """Train a policy, save it, and score it on unseen fading."""
    from popa_tf.training.trainer import TrainingInterrupted

    settings |= drop_unset(preset=preset, seed=seed, updates=updates, start_from=start_from)
    with ExitStack() as stack:
        # The bar starts after the settings are printed, when the number of updates is known.
        bar: dict[str, Any] = {}

        def start_display(setup: NetworkSetup, run_directory: Path) -> None:
            _print_settings(setup, run_directory)
            bar.update(total=setup.config.updates, update=stack.enter_context(show_progress("Training")))

        def show_metrics(metrics: dict[str, float]) -> None:
            bar["update"](metrics["update"], bar["total"], f"SE {metrics['validation_se']:.3f} bit/s/Hz")

        try:
            run = popa_tf.train(settings, out, resume=resume, on_start=start_display, progress=show_metrics)
        except TrainingInterrupted as interruption:
            stack.close()
            stderr_console.print(create_text(f"Training {interruption}"), soft_wrap=True)
            raise typer.Exit(128 + interruption.signal_number) from None
    print_training_comparison(run)
    print_line()
    print_line(f"Saved to {run.path}. See more with: popa compare {shlex.quote(str(run.path))}", "bold")
    print_line(_select_advice(run.config))


def _print_settings(setup: NetworkSetup, run_directory: Path) -> None:
    from popa_tf.config.serialisation import split_unit

    for summary in setup.read_summaries:
        for line in summary.format_lines():
            print_line(line)
    print_line(f"Training preset {setup.config.preset_name} into {run_directory}", "bold")
    print_line(f"{setup.network.format_summary()}, ρ {setup.source.rho:.3f}")
    values = setup.config.to_dict()
    for title, keys in _group_displayed_keys(setup).items():
        assignments = []
        for key in keys:
            name, unit = split_unit(key)
            assignments.append(f"{name}={values[key]}{unit}".replace(", ", ","))
        if assignments:
            stdout_console.print(create_text(f"{title}: ", "dim") + create_text(" ".join(assignments)))
    print_line()


def _group_displayed_keys(setup: NetworkSetup) -> dict[str, list[str]]:
    """Return the keys that describe a training, by title: the main ones, then any other overrides."""
    from popa_tf.config.scenarios import SCENARIOS, SCENARIOS_BY_KEY

    config = setup.config
    fading_keys = [] if setup.source.drops is None else ["doppler_hz", "slot_s"]
    if config.channels:
        network_keys = ["channels", "axes", "unit", *fading_keys]
    else:
        layout_key = "sites" if config.sites else "site_distance_m"
        candidates = ["scenario", "cells", "users_per_cell", layout_key, "shadowing_db", *fading_keys]
        network_keys = [key for key in candidates if config.scenario in SCENARIOS_BY_KEY.get(key, SCENARIOS)]
    actor_keys = ["observation", "interferers", "hidden", "shared_actor", "turns", "passes"]
    learner_keys = ["algorithm", "credit", "updates", "rollout_slots", "streams", "actor_lr"]
    learner_keys += ["clip", "seed"] if config.algorithm == "ppo" else ["seed"]
    excluded = {"preset", "p_max_dbm", "noise_dbm", "inputs", *network_keys, *actor_keys, *learner_keys}
    other_keys = [key for key in config.get_non_default_values() if key not in excluded]
    return {"Network": network_keys, "Actors": actor_keys, "Training": learner_keys, "Also": other_keys}


def _select_advice(config: Config) -> str:
    if config.credit == "team":
        return "The presets site and cooperative do much better: they judge each link's own effect."
    if config.observation == "local":
        return "The preset cooperative usually does better, as its stations hear from their neighbours."
    return "Under traffic, scheduling or several bands, a policy gains most over a fixed plan."
