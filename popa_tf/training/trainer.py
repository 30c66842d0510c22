"""The public `train` function: the run directory, periodic checkpoints, and stopping on a signal."""

import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from popa_tf.config import ConfigLike
from popa_tf.errors import Argument, PopaError
from popa_tf.io.arrays import open_arrays, save_arrays, select_key_prefix
from popa_tf.io.atomic import lock_directory
from popa_tf.policy import Policy
from popa_tf.runs.migrations import FORMAT_1_CHECKPOINT_KEY, migrate_checkpoint
from popa_tf.runs.preparation import create_run_setup, restore_run_setup, write_run_record
from popa_tf.runs.run import CHECKPOINT_FILE_NAME, POLICY_FILE_NAME, Run, load_policy, write_metrics
from popa_tf.signals import defer_signals
from popa_tf.sources.network_setup import NetworkSetup
from popa_tf.training import preconditions
from popa_tf.training.fine_tuning import resolve_fine_tuning_config
from popa_tf.training.initialisation import create_initial_policy
from popa_tf.training.mixture import create_mixture_setups
from popa_tf.training.validation import Validator

if TYPE_CHECKING:
    from popa_tf.training.controller import Controller

MIN_CHECKPOINT_INTERVAL_S = 2.0

type MetricsCallback = Callable[[dict[str, float]], None]


class TrainingInterrupted(KeyboardInterrupt):
    """A signal stopped training between two updates, and a checkpoint was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def train(
    config: ConfigLike = None,
    out: str | PathLike[str] | None = None,
    *,
    resume: bool = False,
    progress: MetricsCallback = lambda row: None,
    on_start: Callable[[NetworkSetup, Path], None] = lambda setup, run_directory: None,
) -> Run:
    """Train a policy on the CPU, and return its run.

    Args:
        config: A `Config`, or a dict of the keys to change. The key `start_from` names a run, a policy.npz
            or "pretrained" to fine-tune.
        out: The run directory, which must be new or empty. The default is an unused one under runs/.
        resume: Continue the run in `out`. Of its config, only `updates` may change, and only upward.
        progress: Called after each update, with its row of metrics.
        on_start: Called with the network setup and the run directory, once all checks have passed.
    """
    if resume and out is None:
        raise PopaError(
            t"{Argument('resume', True)} requires {Argument('out', 'DIR')}, the directory of an existing run"
        )
    resumed_run = Run(out) if resume and out is not None else None
    setup = restore_run_setup(resumed_run, config) if resumed_run else _create_new_setup(config)
    preconditions.validate_keras_backend()
    preconditions.check_training_memory(setup)
    validators = [Validator.from_setup(member) for member in create_mixture_setups(setup)]
    run_directory = _find_unused_directory(setup.config.preset_name) if out is None else Path(out)
    if not resume:
        preconditions.validate_new_run_directory(run_directory)
    run_directory.mkdir(parents=True, exist_ok=True)
    with lock_directory(run_directory), ExitStack() as stack:
        if not resume:
            # Another process may have written a run here before the lock was taken.
            preconditions.validate_new_run_directory(run_directory)
            write_run_record(run_directory, setup)
        on_start(setup, run_directory)
        signals = stack.enter_context(defer_signals())
        controller = _create_controller(validators, resumed_run)
        if resume:
            write_run_record(run_directory, setup)
        callbacks = [progress]
        if setup.config.tensorboard:
            from popa_tf.training.tensorboard import open_tensorboard_log

            callbacks.append(stack.enter_context(open_tensorboard_log(run_directory / "tensorboard")))
        _run_updates(controller, Run(run_directory), signals, callbacks)
    return Run(run_directory)


def _create_new_setup(config: ConfigLike) -> NetworkSetup:
    setup = create_run_setup(resolve_fine_tuning_config(config))
    parent_path = setup.config.start_from
    if parent_path and (reason := load_policy(parent_path).find_incompatibility(setup.network)):
        raise PopaError(f"{parent_path} cannot be fine-tuned on this network: {reason}")
    return setup


def _find_unused_directory(name: str) -> Path:
    paths = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())


def _create_controller(validators: Sequence[Validator], run: Run | None) -> Controller:
    """Restore the checkpoint of `run`, or start from the initial policy if nothing has been saved."""
    from popa_tf.training.controller import Controller  # This imports TensorFlow.

    setups = [validator.setup for validator in validators]
    rng = np.random.default_rng(setups[0].config.seed)
    if not run or not any((run.path / name).exists() for name in (CHECKPOINT_FILE_NAME, POLICY_FILE_NAME)):
        return Controller(validators, create_initial_policy(setups, rng), rng)
    # `open_arrays` reports any error in its block as a damaged file, so the controller is created outside.
    with open_arrays(run.path / CHECKPOINT_FILE_NAME) as arrays:
        if FORMAT_1_CHECKPOINT_KEY in arrays:
            weights = tuple(arrays[f"best_{index}"] for index in range(len(run.policy.weights)))
            policy = replace(run.policy, weights=weights)
        else:
            policy = Policy.from_arrays(run.path / CHECKPOINT_FILE_NAME, select_key_prefix("best", arrays))
    controller = Controller(validators, policy, rng)
    with open_arrays(run.path / CHECKPOINT_FILE_NAME) as arrays:
        if FORMAT_1_CHECKPOINT_KEY in arrays:
            initial = controller.create_checkpoint()
            arrays = migrate_checkpoint(arrays, initial, run.config.interferers)
        controller.restore_checkpoint(arrays)
    return controller


def _run_updates(
    controller: Controller, run: Run, signals: list[int], callbacks: list[MetricsCallback]
) -> None:
    config, rows = run.config, controller.metric_rows

    def save_results() -> None:
        write_metrics(run.path, controller.metric_names, rows)
        replace(controller.best_policy, training_data=run.training_data).save(run.path / POLICY_FILE_NAME)

    def save_run() -> None:
        # The checkpoint is written first, because a resumed run can rewrite the results from it.
        save_arrays(run.path / CHECKPOINT_FILE_NAME, controller.create_checkpoint())
        save_results()

    next_save_s = 0.0
    while len(rows) < config.updates and not signals:
        if (start_s := time.monotonic()) >= next_save_s:
            save_run()
            # Saving takes at most a twentieth of the time, however large the checkpoint is.
            next_save_s = time.monotonic() + max(MIN_CHECKPOINT_INTERVAL_S, 20 * (time.monotonic() - start_s))
        try:
            row = controller.run_update()
        except FloatingPointError:
            save_results()
            raise PopaError(
                f"training produced NaN or infinity at update {len(rows) + 1} (actor_lr={config.actor_lr:g}, "
                f"critic_lr={config.critic_lr:g}). The best policy so far is in {run.path}. Try lower rates."
            ) from None
        for callback in callbacks:
            callback(row)
    save_run()
    if signals:
        command = f"popa train --out {shlex.quote(str(run.path))} --resume"
        message = f"stopped after update {len(rows)} of {config.updates}. Go on with: {command}"
        raise TrainingInterrupted(message, signals[0])
