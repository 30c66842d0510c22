"""Executors, with small scripts in place of Slurm. examples/one_node_slurm.sh starts a real one."""

import json
import os
import signal
import sys
from functools import partial
from pathlib import Path

import pytest

from popa_tf.errors import Argument, PopaError
from popa_tf.studies.executors import Local, Slurm, slurm

# sbatch runs each task at once, with job ID 1. A task whose job writes a file called "state" ends in
# that state, as if Slurm had killed it.
SBATCH = """
import json, os, pathlib, subprocess, sys
directory, script = pathlib.Path(sys.argv[0]).parent, sys.stdin.read()
options = dict(flag[2:].partition("=")[::2] for flag in sys.argv[1:])
with (directory / "submitted").open("a") as log:
    print(json.dumps(options), file=log)
lines = []
for task in range(int(options["array"].split("%")[0].split("-")[1]) + 1):
    subprocess.run(["sh", "-c", script], env=os.environ | {"SLURM_ARRAY_TASK_ID": str(task)})
    state = directory / "state"
    lines.append(f"{task}|{state.read_text() if state.exists() else 'COMPLETED|None'}")
    state.unlink(missing_ok=True)
(directory / "queue").write_text("\\n".join(lines))
"""


class FakeCluster:
    def __init__(self, directory):
        self.directory = directory
        directory.mkdir()
        self.install_command("sbatch", SBATCH, sys.executable + " -S")
        self.install_command("squeue", f"cat {directory}/queue")
        self.install_command("scancel", f'echo "$@" >> {directory}/cancelled')
        self.install_command("scontrol", "echo 'MaxArraySize            = 2'")

    def install_command(self, name, script, interpreter="/bin/sh"):
        (self.directory / name).write_text(f"#!{interpreter}\n{script}\n")
        (self.directory / name).chmod(0o755)

    def read_submissions(self):
        return [json.loads(line) for line in (self.directory / "submitted").read_text().splitlines()]

    def create_killed_job(self, state, kill_count=99):
        """Return a job whose first `kill_count` attempts end their task in `state`."""
        directory = self.directory

        def run_job():
            with (directory / "attempts").open("a") as attempts:
                if attempts.tell() >= kill_count:
                    return
                attempts.write(".")
            (directory / "state").write_text(state)
            os._exit(1)

        return run_job


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "MIN_POLL_INTERVAL_S", 0.01)
    return FakeCluster(tmp_path / "bin")


def run_jobs(executor, jobs, output_directory):
    """Return each job's failure as text, or None, after checking that each was reported exactly once."""
    completions = []
    executor.run_jobs(jobs, output_directory, lambda *completion: completions.append(completion))
    assert sorted(index for index, _ in completions) == list(range(len(jobs)))
    return [failure and str(failure) for _, failure in sorted(completions)]


def create_touch_jobs(directory, job_count):
    return [partial(Path.touch, directory / f"done{index}", exist_ok=False) for index in range(job_count)]


def test_local_job_that_prints_exits_or_raises_affects_no_other_job(tmp_path):
    jobs = [lambda: print("null"), lambda: os._exit(9), lambda: 1 / 0, *create_touch_jobs(tmp_path, 1)]
    printed, exited, raised, last = run_jobs(Local(1), jobs, tmp_path)
    assert (printed, raised, last) == (None, "ZeroDivisionError: division by zero", None)
    assert "died" in exited and (tmp_path / "done0").exists()


def test_failure_keeps_its_arguments_and_literal_text_across_processes(cluster, tmp_path):
    def raise_error():
        raise PopaError(t"{'a_{b}.npy'}: give {Argument('axes', 'tx,rx')}")

    failures = []
    for executor in (Local(1), Slurm()):
        executor.run_jobs([raise_error], tmp_path, lambda index, failure: failures.append(failure))
    assert [failure.format_for_command() for failure in failures] == ["a_{b}.npy: give --axes tx,rx"] * 2


def test_jobs_are_packed_within_max_array_size_in_a_directory_with_special_characters(cluster, tmp_path):
    output_directory = tmp_path / "a %j '$(b)"
    jobs = create_touch_jobs(tmp_path, 50)
    assert run_jobs(Slurm(account="lab", qos="low"), jobs, output_directory) == [None] * 50
    (options,) = cluster.read_submissions()
    assert (options["array"], options["account"], options["qos"]) == ("0-1", "lab", "low")
    assert len(list(tmp_path.glob("done*"))) == 50
    assert sorted(path.name for path in output_directory.glob("slurm/*/*")) == ["0.log", "1.log"]
    # The job ID repeats, and there are more tasks than one array may have.
    assert all("File exists" in failure for failure in run_jobs(Slurm(pack=1), jobs[:3], output_directory))
    assert [options["array"] for options in cluster.read_submissions()[1:]] == ["0-1", "0-0"]


@pytest.mark.parametrize("state", ["PREEMPTED|None", "TIMEOUT|TimeLimit"])
def test_jobs_of_interrupted_task_are_resubmitted(cluster, tmp_path, state):
    first, last = create_touch_jobs(tmp_path, 2)
    jobs = [first, cluster.create_killed_job(state, kill_count=1), last]
    assert run_jobs(Slurm(pack=3), jobs, tmp_path) == [None] * 3
    assert len(cluster.read_submissions()) == 2


@pytest.mark.parametrize(
    ("state", "expected"), [("TIMEOUT", "limit of 7 min"), ("OUT_OF_MEMORY", "4 GB"), ("FAILED", "0.log")]
)
def test_killed_task_fails_only_its_current_job(cluster, tmp_path, state, expected):
    jobs = [cluster.create_killed_job(f"{state}|None"), *create_touch_jobs(tmp_path, 1)]
    first_failure, second_failure = run_jobs(Slurm(time_min=7, pack=2), jobs, tmp_path)
    assert expected in first_failure and second_failure is None


def test_suspended_task_is_awaited_until_sighup_cancels_it(cluster, tmp_path):
    # The third call of squeue sends SIGHUP, as a closing terminal would.
    polls = cluster.directory / "polls"
    send_sighup = f'echo >> {polls}; [ "$(wc -l < {polls})" -lt 3 ] || kill -HUP {os.getpid()}'
    cluster.install_command("squeue", f"cat {cluster.directory}/queue; {send_sighup}")
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        with pytest.raises(SystemExit, match="129"):
            run_jobs(Slurm(), [cluster.create_killed_job("SUSPENDED|None")], tmp_path)
    finally:
        signal.signal(signal.SIGHUP, previous_handler)
    array_name = cluster.read_submissions()[0]["job-name"]
    assert (cluster.directory / "cancelled").read_text() == f"--name={array_name}\n"


def test_tasks_cancelled_while_pending_are_not_resubmitted(cluster, tmp_path):
    cluster.install_command("sbatch", "")
    cluster.install_command("squeue", "echo 'N/A|CANCELLED|JobArrayTaskLimit'")
    assert run_jobs(Slurm(), create_touch_jobs(tmp_path, 4), tmp_path) == ["its Slurm task was cancelled"] * 4


def test_unschedulable_array_raises_and_is_cancelled(cluster, tmp_path):
    with pytest.raises(PopaError, match="PartitionTimeLimit"):
        run_jobs(Slurm(), [cluster.create_killed_job("PENDING|PartitionTimeLimit")], tmp_path)
    assert (cluster.directory / "cancelled").exists()
