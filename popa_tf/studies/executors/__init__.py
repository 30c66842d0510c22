"""Executors, which run jobs in local worker processes or on a Slurm cluster."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from popa_tf.studies.executors.local import Local
from popa_tf.studies.executors.slurm import Slurm
from popa_tf.studies.worker import Job, JobCallback

__all__ = ["Executor", "Local", "Slurm"]


class Executor(Protocol):
    def run_jobs(self, jobs: Sequence[Job], output_directory: Path, on_completion: JobCallback) -> None:
        """Run every job in another process, and call `on_completion` once for each.

        Logs may be written under `output_directory`.
        """
