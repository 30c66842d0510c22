"""A cache of the training runs that several parts of the benchmarks score."""

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

from timing import run_command

import popa_tf


def get_trained_run(options: Namespace, preset: str, **keys: Any) -> Path:
    """Return the directory of a finished run of `preset` with `keys`, training or resuming it if needed."""
    assignments = [f"{key}={value}" for key, value in keys.items()]
    name = re.sub(r"[^\w=.-]+", "_", "-".join([preset, *assignments]))
    run_directory = (options.runs or options.scratch_directory) / name / preset
    if not run_directory.exists():
        flags = (f"--set={assignment}" for assignment in assignments)
        run_command("train", "--preset", preset, *flags, "--out", run_directory)
    elif len((run := popa_tf.Run(run_directory)).metrics["update"]) < run.config.updates:
        run_command("train", "--resume", "--out", run_directory)
    return run_directory
