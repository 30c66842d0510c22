"""Running jobs in worker processes on this machine."""

import pickle
import subprocess
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

import cloudpickle

import rust_channel as rc
from popa_tf.config import validate_integer
from popa_tf.errors import Message
from popa_tf.studies import worker
from popa_tf.studies.worker import Job, JobCallback

type _Completions = SimpleQueue[tuple[_WorkerProcess, int, Message | None]]
"""The worker, the job's index, and its failure if any."""


@dataclass(frozen=True)
class Local:
    """At most `workers` long-lived worker processes, by default one per core, which divide the cores."""

    workers: int | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            validate_integer("workers", self.workers, 1, 4096)

    def run_jobs(self, jobs: Sequence[Job], output_directory: Path, on_completion: JobCallback) -> None:
        # The standard library's process pools fail every job when one worker dies.
        core_count, pending = rc.get_threads(), deque(enumerate(jobs))
        worker_count = min(self.workers or core_count, core_count, len(jobs))
        completions: _Completions = SimpleQueue()
        commands = (
            worker.build_command(worker.run_local_worker, core_count // worker_count, index, worker_count)
            for index in range(worker_count)
        )
        processes = [_WorkerProcess(command, completions) for command in commands]
        try:
            for process in processes:
                process.submit_job(*pending.popleft())
            for _ in jobs:
                process, job_index, failure = completions.get()
                if pending:
                    process.submit_job(*pending.popleft())
                on_completion(job_index, failure)
        finally:
            # Killing a job is safe: its files are written atomically.
            for process in processes:
                process.kill()


class _WorkerProcess:
    """A worker that starts with its first job, and restarts if it has died."""

    def __init__(self, command: list[str], completions: _Completions) -> None:
        self.command, self.completions = command, completions
        self.process: subprocess.Popen[bytes] | None = None

    def submit_job(self, job_index: int, job: Job) -> None:
        if self.process is None or self.process.poll() is not None:
            self.kill()
            # In its own session, the worker does not receive the terminal's SIGINT, which the parent handles.
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, start_new_session=True)
        arguments = self.process, job_index, cloudpickle.dumps(job)
        threading.Thread(target=self._wait_for_job, args=arguments, daemon=True).start()

    def _wait_for_job(self, process: subprocess.Popen[bytes], job_index: int, pickled_job: bytes) -> None:
        assert process.stdin and process.stdout
        try:
            pickle.dump(pickled_job, process.stdin)
            process.stdin.flush()
            failure = worker.parse_failure(process.stdout.readline())
        except OSError, ValueError:
            process.kill()
            process.wait()
            failure = Message("its worker process died, possibly out of memory")
        self.completions.put((self, job_index, failure))

    def kill(self) -> None:
        if self.process is not None:
            # Leaving the block closes the pipes and waits for the process.
            with suppress(BrokenPipeError), self.process:
                self.process.kill()
