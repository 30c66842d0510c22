"""Timing of calls and commands, and Markdown output, for the benchmarks."""

import argparse
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import rust_channel as rc

type Workload = Callable[[], object]

MAX_ROUND_COUNT = 8

# A child's peak memory includes its parent's at the fork, so a small intermediate process starts the command.
MEASURE_COMMAND_SCRIPT = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class CommandCost(NamedTuple):
    duration_s: float
    peak_bytes: float


def time_call(workload: Workload, budget_s: float = 0.4) -> float:
    """Return the seconds of one call: the minimum over several rounds, after a warm-up that also compiles."""

    def time_round(repeat_count: int) -> float:
        start = time.perf_counter()
        for _ in range(repeat_count):
            workload()
        return (time.perf_counter() - start) / repeat_count

    workload()
    single_call_s = time_round(1)
    if single_call_s > budget_s:
        return single_call_s
    call_count = int(budget_s / single_call_s)
    round_count = max(2, min(MAX_ROUND_COUNT, call_count))
    return min(time_round(max(1, call_count // MAX_ROUND_COUNT)) for _ in range(round_count))


def run_command(*arguments: object, python: str = sys.executable) -> CommandCost:
    """Run the `popa` command that is installed beside `python`, and return its duration and peak memory."""
    command = [str(Path(python).with_name("popa")), *map(str, arguments)]
    process = subprocess.run(
        [sys.executable, "-Sc", MEASURE_COMMAND_SCRIPT, *command],
        capture_output=True,
        text=True,
        env=get_environment(python),
    )
    if process.returncode:
        sys.exit(process.stderr)
    duration_s, max_rss = map(float, process.stdout.split())
    return CommandCost(duration_s, max_rss * (1 if sys.platform == "darwin" else 1024))


def get_environment(python: str) -> dict[str, str]:
    """Return the variables for `python`. Another interpreter must not find this popa through PYTHONPATH."""
    return {
        key: value for key, value in os.environ.items() if key != "PYTHONPATH" or python == sys.executable
    }


def format_duration(duration_s: float) -> str:
    for unit, unit_s in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if duration_s >= unit_s * 0.9995:
            return f"{duration_s / unit_s:.3g} {unit}"
    return f"{duration_s * 1e9:.3g} ns"


def print_header(*columns: str) -> None:
    print()
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def run_parts(
    parts: Mapping[str, Callable[[argparse.Namespace], None]], parser: argparse.ArgumentParser
) -> None:
    """Run the parts named on the command line, or all. Each gets the options, with a `scratch_directory`."""
    parser.add_argument(
        "parts", nargs="*", choices=parts, metavar="PART", help=f"from {', '.join(parts)}; by default all"
    )
    options = parser.parse_args()
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    print(f"{match[1] if match else platform.machine()}, {rc.get_threads()} threads, {rc.get_simd_level()}")
    with TemporaryDirectory() as scratch_directory:
        options.scratch_directory = Path(scratch_directory)
        for name in options.parts or parts:
            parts[name](options)
