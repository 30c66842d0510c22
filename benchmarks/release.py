"""Time this popa and an earlier release on the same workloads, alternating between them in one run.

The release is installed in another environment, given as --release PYTHON. Each version times the calls in
its own process, which runs this file as a script, so the workloads use only documented names.
"""

import json
import subprocess
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import commands
import environments
import functions
import numpy as np
import problems
import sizes
from timing import Workload, format_duration, get_environment, print_header, print_row, run_command, time_call

import rust_channel as rc

MAX_RATIO = 1.1
MAX_CALL_RETRIES, MAX_COMMAND_RETRIES = 4, 2
"""A row that is slower than `MAX_RATIO` is timed again in both versions, as the cause may be noise."""
MALLOC_OPTIONS = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}
"""Without these, earlier calls decide whether glibc returns freed memory, which can change a row tenfold."""
TRAFFIC_COMMAND = "compare --scenario umi --set load_mbps=20 --scheme scheduled --drops 2 --slots 8000"


def print_ratio(label: str, time_both: Callable[[], list[float]], max_retries: int) -> None:
    """Print the minimum durations that `time_both` returns for the release and this popa, and their ratio."""
    release_s, current_s = time_both()
    for _ in range(max_retries):
        if current_s > MAX_RATIO * release_s:
            release_s, current_s = np.minimum([release_s, current_s], time_both())
    ratio = f"{current_s / release_s:.2f}" + " (slower)" * bool(current_s > MAX_RATIO * release_s)
    print_row(label, format_duration(release_s), format_duration(current_s), ratio)


def compare_commands(options: Namespace) -> None:
    """Time the commands of the parts `commands` and `urban` in both versions."""
    if options.release is None:
        return
    directories = {
        python: Path(mkdtemp(dir=options.scratch_directory)) for python in (options.release, sys.executable)
    }

    def time_both(command: str) -> list[float]:
        durations_s = []
        for python, directory in directories.items():
            arguments = commands.split_command(command, directory)
            if "--out" in arguments and (out := Path(arguments[arguments.index("--out") + 1])).exists():
                out.move_into(mkdtemp(dir=directory))  # A retry needs a new output.
            durations_s.append(run_command(*arguments, python=python).duration_s)
        return durations_s

    print_header("Command", "Release", "This popa", "Ratio")
    variants = [
        variant
        for command in commands.PER_NETWORK_COMMANDS
        for variant in commands.iter_network_variants(command)
    ]
    for command in (*commands.SINGLE_COMMANDS, *variants, TRAFFIC_COMMAND):
        print_ratio(commands.format_label(command), partial(time_both, command), MAX_COMMAND_RETRIES)


class TimingProcess:
    """A process that iterates over `iter_workloads`, and times the current workload on request."""

    def __init__(self, python: str, runs_directory: Path) -> None:
        self.process = subprocess.Popen(
            [python, __file__, runs_directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=get_environment(python) | MALLOC_OPTIONS,
        )

    def send_request(self, request: str) -> Any:
        """Send "next" for the next workload's label (None after the last), or "time" for its seconds."""
        print(request, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def compare_calls(options: Namespace) -> None:
    """Time the calls of the parts `functions`, `sizes`, `environments`, `kernels` and `cell-kernels`."""
    if options.release is None:
        return
    # Both versions run the release's policies, so that they do the same work.
    runs_directory = options.scratch_directory / "release"
    for preset in functions.PRESETS:
        flags = "--preset", preset, "--updates", 2, "--out", runs_directory / preset
        run_command("train", *flags, python=options.release)
    release, current = (TimingProcess(python, runs_directory) for python in (options.release, sys.executable))
    print_header("One call", "Release", "This popa", "Ratio")
    while label := release.send_request("next"):
        assert current.send_request("next") == label
        print_ratio(
            label, lambda: [release.send_request("time"), current.send_request("time")], MAX_CALL_RETRIES
        )
    for version in (release, current):
        version.process.communicate()


def iter_workloads(runs_directory: Path) -> Iterator[tuple[str, Workload]]:
    for link_count in functions.BATCH_SIZES:
        for label, workload in functions.create_function_workloads(link_count, runs_directory).items():
            yield f"{label}; {functions.format_batch_label(link_count)}", workload
    for size in sizes.SIZES:
        for label, workload in sizes.create_size_workloads(size).items():
            yield f"{label}; {sizes.format_size_label(size)}", workload
    for env_count, link_count in environments.SIZES:
        env, actions = environments.create_environment(env_count, link_count)
        yield environments.format_label(env_count, link_count), partial(env.step, actions)
    for label, gains in problems.generate_kernel_problems().items():
        power_w = np.ones(gains.shape[:-1], gains.dtype)
        yield f"SINR, {label}", partial(rc.sinr, gains, power_w, problems.PAPER_NOISE_W)
        yield f"FP, {label}", partial(rc.fp, gains, 1.0, problems.PAPER_NOISE_W, tol=0)
    for size in problems.CELL_KERNEL_SIZES:
        gains, serving = problems.generate_cell_gains(size)
        power_w, noise_w = np.ones_like(gains[:, :, 0]), problems.CELL_NOISE_W
        yield f"SINR, {size.format_label()}", partial(rc.sinr, gains, power_w, noise_w, serving=serving)
        solve = partial(rc.fp, gains, 1.0, noise_w, tol=0, serving=serving, access="scheduled")
        yield f"FP, {size.format_label()}", solve


def serve_requests(runs_directory: Path) -> None:
    warnings.simplefilter("ignore")
    workloads, workload = iter_workloads(runs_directory), None
    for request in sys.stdin:
        if request.strip() == "next":
            response, workload = next(workloads, (None, None))
        else:
            response = time_call(workload, 0.08)
        print(json.dumps(response), flush=True)


if __name__ == "__main__":
    serve_requests(Path(sys.argv[1]))
