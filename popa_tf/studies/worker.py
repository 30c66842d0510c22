"""The process that runs jobs, for the local executor or as a Slurm task.

A job is a function without arguments that is safe to run again after being killed. It is serialised with
cloudpickle, so it may refer to functions that were defined in a notebook.
"""

import json
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from popa_tf.errors import Message, PopaError, format_error
from popa_tf.io.atomic import write_text_atomically

type Job = Callable[[], None]
type JobCallback = Callable[[int, Message | None], None]
"""Called with a job's index, and the reason for its failure or None."""

OUTCOME_SUFFIX = ".outcome"


def build_command(function: Callable[..., None], *arguments: Any) -> list[str]:
    """Return the command that calls a function of this module in a new interpreter with this `sys.path`.

    A fork would hang once TensorFlow has run, and `multiprocessing` would run the user's script again.
    """
    code = (
        "import json, sys; sys.path[:], arguments = json.loads(sys.argv[1]); "
        f"import {__name__} as worker; worker.{function.__name__}(*arguments)"
    )
    return [sys.executable, "-P", "-c", code, json.dumps([list(map(str, sys.path)), arguments])]


def run_job(pickled_job: bytes) -> Message | None:
    """Run a job, and return the reason for its failure or None."""
    try:
        pickle.loads(pickled_job)()
    except PopaError as error:
        return error.message
    except (OSError, MemoryError) as error:
        return Message(format_error(error))
    except Exception as error:
        traceback.print_exc()
        return Message(f"{type(error).__name__}: {error}")
    return None


def parse_failure(line: bytes) -> Message | None:
    """Decode a result of `run_job` from the line of JSON that a worker wrote."""
    parts = json.loads(line)
    return None if parts is None else Message.from_json(parts)


def _format_failure(failure: Message | None) -> str:
    return json.dumps(None if failure is None else failure.to_json())


def run_local_worker(thread_count: int, worker_index: int, worker_count: int) -> None:
    """Read pickled jobs from stdin, and write a line of JSON to stdout for each."""
    requests, responses = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    # A job's own reads and prints must not reach these two pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    jobs: SimpleQueue[bytes] = SimpleQueue()

    def read_requests() -> None:
        try:
            while True:
                jobs.put(pickle.load(requests))
        finally:
            os._exit(0)  # The parent has exited, so the current job is abandoned.

    threading.Thread(target=read_requests, daemon=True).start()
    if hasattr(os, "sched_setaffinity"):
        # TensorFlow's thread count is fixed, so its threads are pinned to this worker's cores instead.
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[worker_index::worker_count] or cores)
    _configure_process(thread_count)
    while True:
        failure = run_job(jobs.get())
        sys.stdout.flush()
        print(_format_failure(failure), file=responses, flush=True)


def run_slurm_task(array_directory: str) -> None:
    """Run the jobs of one task of a Slurm array, skipping those that completed before it was requeued."""
    jobs_path = Path(array_directory, f"{os.environ['SLURM_ARRAY_TASK_ID']}.jobs")
    _configure_process(thread_count=1)
    for job_index, pickled_job in pickle.loads(jobs_path.read_bytes()).items():
        outcome_path = jobs_path.with_name(f"{job_index}{OUTCOME_SUFFIX}")
        if not outcome_path.exists():
            write_text_atomically(outcome_path, _format_failure(run_job(pickled_job)))


def _configure_process(thread_count: int) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import rust_channel as rc

    rc.set_threads(thread_count)
