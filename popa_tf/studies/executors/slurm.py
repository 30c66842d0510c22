"""Running jobs on a Slurm cluster, several in each task of a job array.

A task reports each job's outcome in a file, in a directory that is unique to the array. When an array has
ended, the jobs that did not finish are submitted in another.
"""

import math
import pickle
import secrets
import shlex
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, chain
from pathlib import Path
from shutil import which

import cloudpickle

from popa_tf.config import validate_integer
from popa_tf.errors import Message, PopaError
from popa_tf.signals import exit_on_signals
from popa_tf.studies import worker
from popa_tf.studies.executors import slurm_commands
from popa_tf.studies.worker import OUTCOME_SUFFIX, Job, JobCallback

DEFAULT_TASK_COUNT = 200
"""Clusters limit how many tasks a user may queue, and each task has a start-up cost."""
MAX_INTERRUPTIONS = 20
"""How many times a job is submitted when its task is preempted or its node fails."""
MIN_POLL_INTERVAL_S, MAX_POLL_INTERVAL_S = 0.5, 15.0
CONTROLLER_TIMEOUT_S = 900.0
"""How long squeue may keep failing, as it does while the controller restarts."""
FILE_VISIBILITY_TIMEOUT_S = 60.0
"""How long a shared file system may take to show a file that another node wrote."""


@dataclass(frozen=True)
class Slurm:
    """Single-core array tasks. The Python environment and the output must be on a shared file system."""

    partition: str | None = None
    time_min: int = 60
    """The time limit of one task. When a task reaches it, its remaining jobs go to a new task."""
    memory_gb: int = 4
    workers: int | None = None
    """The maximum number of tasks that run at once."""
    account: str | None = None
    qos: str | None = None
    pack: int | None = None
    """Jobs per task. By default, the minimum that keeps an array within `DEFAULT_TASK_COUNT` tasks."""

    def __post_init__(self) -> None:
        validate_integer("time_min", self.time_min, 1, 10**6)
        validate_integer("memory_gb", self.memory_gb, 1, 10**5)
        for name, value in (("workers", self.workers), ("pack", self.pack)):
            if value is not None:
                validate_integer(name, value, 1, 10**6)
        if which("sbatch") is None:
            raise PopaError("sbatch is not on the PATH: run this on a login node of the cluster")

    def run_jobs(self, jobs: Sequence[Job], output_directory: Path, on_completion: JobCallback) -> None:
        pending, max_array_size = list(range(len(jobs))), slurm_commands.query_max_array_size()
        task_count = min(max_array_size, max(DEFAULT_TASK_COUNT, self.workers or 0))
        interruptions = Counter[int]()
        while pending:
            jobs_per_task = self.pack or math.ceil(len(pending) / task_count)
            tasks = list(batched(pending, jobs_per_task, strict=False))[:max_array_size]
            array = _JobArray(output_directory.absolute() / "slurm" / f"popa-{secrets.token_hex(6)}", tasks)
            with exit_on_signals():
                try:
                    array.submit_jobs(jobs, self._build_options(len(tasks)))
                    array.wait_for_jobs(on_completion)
                finally:
                    array.close()
            completed = set(chain(*tasks)) - array.pending
            for task in range(len(tasks)):
                for job_index, reason in self._find_failures(array, task, interruptions).items():
                    completed.add(job_index)
                    on_completion(job_index, Message(reason))
            pending = [job_index for job_index in pending if job_index not in completed]

    def _build_options(self, task_count: int) -> dict[str, object]:
        return {
            "array": f"0-{task_count - 1}" + (f"%{self.workers}" if self.workers else ""),
            "time": self.time_min,
            "mem": f"{self.memory_gb}G",
            "cpus-per-task": 1,
            "partition": self.partition,
            "account": self.account,
            "qos": self.qos,
            "export": "ALL",
            # Slurm would expand a % in the log's path, so the script opens the log itself.
            "output": "/dev/null",
        }

    def _find_failures(self, array: _JobArray, task: int, interruptions: Counter[int]) -> dict[int, str]:
        """Return the unfinished jobs of an ended task that must not be retried, each with the reason."""
        unfinished, state = array.get_unfinished_jobs(task), array.final_states.get(task)
        if not unfinished:
            return {}
        current_job, log_path = unfinished[0], array.directory / f"{task}.log"
        if state == "CANCELLED":
            return dict.fromkeys(unfinished, "its Slurm task was cancelled")
        if state in ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL"):
            interruptions[current_job] += 1
            if interruptions[current_job] < MAX_INTERRUPTIONS:
                return {}
            return {current_job: f"its Slurm task was preempted or its node failed {MAX_INTERRUPTIONS} times"}
        if state == "TIMEOUT":
            if current_job != array.tasks[task][0]:
                return {}  # Earlier jobs used part of the time limit.
            return {
                current_job: f"it exceeded the time limit of {self.time_min} min. "
                "With a higher limit, it resumes from its checkpoint"
            }
        if state == "OUT_OF_MEMORY":
            return {current_job: f"it exceeded the memory limit of {self.memory_gb} GB"}
        if not log_path.exists():
            reason = f"its Slurm task wrote no log in {log_path.parent}. Is that file system shared?"
            return dict.fromkeys(unfinished, reason)
        return {current_job: f"its Slurm task died; see {log_path}"}


class _JobArray:
    """One Slurm job array. `tasks` lists the indices of each task's jobs."""

    def __init__(self, directory: Path, tasks: Sequence[Sequence[int]]) -> None:
        self.directory, self.tasks = directory, tasks
        self.pending = set(chain(*tasks))
        self.final_states: dict[int, str] = {}

    def get_unfinished_jobs(self, task: int) -> list[int]:
        return [job_index for job_index in self.tasks[task] if job_index in self.pending]

    def submit_jobs(self, jobs: Sequence[Job], options: dict[str, object]) -> None:
        self.directory.mkdir(parents=True)
        for task, job_indices in enumerate(self.tasks):
            pickled_jobs = {index: cloudpickle.dumps(jobs[index]) for index in job_indices}
            (self.directory / f"{task}.jobs").write_bytes(pickle.dumps(pickled_jobs))
        command = shlex.join(worker.build_command(worker.run_slurm_task, str(self.directory)))
        log_path = f'{shlex.quote(str(self.directory))}/"$SLURM_ARRAY_TASK_ID".log'
        script = f"#!/bin/sh\nexec {command} >> {log_path} 2>&1\n"
        slurm_commands.submit_array(self.directory.name, script, options)

    def wait_for_jobs(self, on_completion: JobCallback) -> None:
        """Poll Slurm and report jobs as they complete, until no task can complete another."""
        start_time = last_response_time = last_active_time = time.monotonic()
        while self.pending:
            # The interval grows, so that short arrays return soon and long ones do not load the controller.
            time.sleep(min(MAX_POLL_INTERVAL_S, MIN_POLL_INTERVAL_S + (time.monotonic() - start_time) / 20))
            statuses = slurm_commands.query_statuses(self.directory.name, len(self.tasks))
            now = time.monotonic()
            self._collect_outcomes(on_completion)
            if statuses is None:
                if now - last_response_time > CONTROLLER_TIMEOUT_S:
                    raise PopaError(f"squeue has failed for {CONTROLLER_TIMEOUT_S / 60:.0f} minutes")
                continue
            last_response_time = now
            for task, status in statuses.items():
                if status.is_unschedulable:
                    raise PopaError(
                        f"Slurm cannot schedule the jobs, with the reason {status.reason}. "
                        "Check the time, memory, partition, account and QOS."
                    )
                if status.is_final:
                    self.final_states[task] = status.state
                else:
                    self.final_states.pop(task, None)
                    last_active_time = now
            idle_s = now - last_active_time
            if idle_s > FILE_VISIBILITY_TIMEOUT_S or (idle_s > 0 and not self._expects_outcomes()):
                return

    def _collect_outcomes(self, on_completion: JobCallback) -> None:
        for path in self.directory.glob(f"[0-9]*{OUTCOME_SUFFIX}"):
            if (job_index := int(path.stem)) in self.pending:
                self.pending.remove(job_index)
                on_completion(job_index, worker.parse_failure(path.read_bytes()))

    def _expects_outcomes(self) -> bool:
        """Return whether a task that may have completed has outcome files that are not yet visible."""
        return any(
            self.final_states.get(task, "COMPLETED") == "COMPLETED" and self.get_unfinished_jobs(task)
            for task in range(len(self.tasks))
        )

    def close(self) -> None:
        """Cancel any remaining tasks, and delete all files except the logs."""
        if self.pending:
            slurm_commands.cancel_array(self.directory.name)
        for path in [*self.directory.glob("*.jobs"), *self.directory.glob(f"*{OUTCOME_SUFFIX}")]:
            path.unlink(missing_ok=True)
