"""Calls of Slurm's commands, which submit, query and cancel a job array.

An array is identified by a unique name, because job IDs repeat when a controller loses its state.
"""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from popa_tf.errors import PopaError

DEFAULT_MAX_ARRAY_SIZE = 1001

# From any other state, such as SUSPENDED or REQUEUED, a task can continue.
_FINAL_STATE = re.compile(
    r"COMPLETED|FAILED|CANCELLED|TIMEOUT|DEADLINE|OUT_OF_MEMORY|PREEMPTED|(BOOT|NODE)_FAIL"
)
# Slurm accepts some requests that it can never schedule, and leaves them pending with one of these reasons.
_UNSCHEDULABLE_REASON = re.compile(
    r"Partition(TimeLimit|Config)|BadConstraints|Invalid(Account|QOS)|(Account|QOS)NotAllowed"
    r"|(QOS|Assoc)Max\w+PerJob(Limit)?|MaxMemPerLimit"
)


@dataclass(frozen=True)
class TaskStatus:
    """The state and reason that squeue reports for one array task."""

    state: str
    reason: str

    @property
    def is_final(self) -> bool:
        return _FINAL_STATE.fullmatch(self.state) is not None

    @property
    def is_unschedulable(self) -> bool:
        return self.state == "PENDING" and _UNSCHEDULABLE_REASON.fullmatch(self.reason) is not None


def submit_array(name: str, script: str, options: Mapping[str, object]) -> None:
    """Submit `script` with sbatch's long `options`, omitting those that are None."""
    flags = [f"--{option}={value}" for option, value in options.items() if value is not None]
    process = _run_command("sbatch", f"--job-name={name}", "--requeue", *flags, stdin=script)
    if process.returncode:
        raise PopaError(f"sbatch rejected the job array: {' '.join(process.stderr.split())}")


def query_statuses(name: str, task_count: int) -> dict[int, TaskStatus] | None:
    """Return the status of each task by index, or None if squeue fails.

    Slurm forgets a task some minutes after it ends, and it is then omitted.
    """
    process = _run_command(
        "squeue", f"--name={name}", "--all", "--array", "--states=all", "--noheader", "--format=%K|%T|%r"
    )
    if process.returncode:
        return None
    lines = re.findall(r"^(\d+|N/A)\|(\w+)\|(.*)$", process.stdout, re.MULTILINE)
    reported = {task: TaskStatus(state, reason) for task, state, reason in lines}
    # Tasks that were cancelled before they started share one line, whose index is N/A.
    statuses = {task: reported.get(str(task), reported.get("N/A")) for task in range(task_count)}
    return {task: status for task, status in statuses.items() if status is not None}


def cancel_array(name: str) -> None:
    _run_command("scancel", f"--name={name}")


def query_max_array_size() -> int:
    """Return the cluster's limit on the number of tasks in one array."""
    cluster_config = _run_command("scontrol", "show", "config").stdout
    limits = re.findall(r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", cluster_config)
    return max(1, min(map(int, limits), default=DEFAULT_MAX_ARRAY_SIZE))


def _run_command(*command: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    # A user's default filters for squeue and scancel could exclude the array's tasks.
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SCANCEL_"))
    }
    return subprocess.run(command, input=stdin, capture_output=True, text=True, env=environment)
