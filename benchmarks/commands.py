"""Time whole `popa` commands, start-up included."""

import os
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from timing import format_duration, print_header, print_row, run_command, time_call

NETWORK_FLAGS = {
    "2 links": "--cells 2",
    "16 links": "--cells 16",
    "1,000 links": "--cells 1000",
    "`umi`, 57 × 570": "--scenario umi",
    "1,024 × 10,240": "--scenario macro --cells 1024 --set users_per_cell=10 --set access=scheduled",
}
PER_NETWORK_COMMANDS = (
    "compare --scheme scheduled --scheme pretrained --drops 1 --slots 10",
    "simulate --slots 10 --out {directory}/trace.h5",
    "compare --scheme scheduled --channels {directory}/trace.h5",
)
SINGLE_COMMANDS = (
    "--help",
    "compare",
    "compare --scenario umi",
    "compare --scheme fp --drops 1000 --slots 64",
    "compare --scheme fp --drops 10000 --slots 64",
    "train --preset paper --updates 20 --out {directory}/paper",
    "train --preset paper --updates 2 --cells 1000 --out {directory}/large",
    "train --preset cooperative --updates 20 --out {directory}/run",
    "compare {directory}/run --out {directory}/figures",
    "sweep {directory}/run --vary doppler_hz=5,20 --out {directory}/sweep",
    "export {directory}/run --out {directory}/policy.onnx",
    "export {directory}/run --out {directory}/policy.tflite",
)
SWEEP_COMMAND = "sweep --vary clip=0.1,0.2 --seeds 2 --updates 60 --scheme fp --out {directory}/workers"


def split_command(command: str, directory: Path) -> list[str]:
    return [argument.format(directory=directory) for argument in command.split()]


def format_label(command: str) -> str:
    return f"`{command.replace('{directory}/', '')}`"


def iter_network_variants(command: str) -> Iterator[str]:
    """Yield `command` for each of `NETWORK_FLAGS`, with a trace file for each network."""
    for index, flags in enumerate(NETWORK_FLAGS.values()):
        variant = command.replace("trace.h5", f"trace{index}.h5")
        yield variant if "--channels" in command else f"{variant} {flags}"


def measure_command(*arguments: object) -> str:
    cost = run_command(*arguments)
    return f"{format_duration(cost.duration_s)}, {cost.peak_bytes / 1e6:.0f} MB"


def benchmark_commands(options: Namespace) -> None:
    directory = options.scratch_directory / "commands"
    print_header("Command", "Cost")
    for command in SINGLE_COMMANDS:
        print_row(format_label(command), measure_command(*split_command(command, directory)))
    print_header("Command", *NETWORK_FLAGS)
    for command in PER_NETWORK_COMMANDS:
        variants = (split_command(variant, directory) for variant in iter_network_variants(command))
        print_row(format_label(command), *(measure_command(*arguments) for arguments in variants))


def read_whole_file(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        buffer = bytearray(1 << 24)
        while file.readinto(buffer):
            pass


def write_large_traces(directory: Path) -> dict[Path, str]:
    """Write a trace of a million slots in two formats, and return the flags that each file needs."""
    hdf5_path, npy_path = directory / "large.h5", directory / "large.npy"
    run_command("simulate", "--slots", 1_000_000, "--out", hdf5_path)
    with h5py.File(hdf5_path) as file:
        np.save(npy_path, file["gains"][:])
    os.sync()
    return {
        npy_path: "--axes slot,tx,rx --unit linear --set p_max_dbm=30 --set noise_dbm=-144",
        hdf5_path: "",
    }


def benchmark_large_trace(options: Namespace) -> None:
    schemes = "fp", "max"
    columns = (f"`compare --scheme {scheme}`" for scheme in schemes)
    print_header("1 GB trace of 16 links, in the page cache", *columns, "Reading alone")
    for path, flags in write_large_traces(options.scratch_directory).items():
        reading_s = time_call(partial(read_whole_file, path))
        arguments = "compare", "--channels", path, *flags.split()
        costs = (measure_command(*arguments, "--scheme", scheme) for scheme in schemes)
        print_row(f"`{path.suffix}`", *costs, format_duration(reading_s))
        path.unlink()


def benchmark_workers(options: Namespace) -> None:
    allowed_cores = sorted(os.sched_getaffinity(0))
    durations_s = []
    for core_count in (1, 2):
        os.sched_setaffinity(0, allowed_cores[:core_count])
        directory = options.scratch_directory / f"cores{core_count}"
        durations_s.append(run_command(*split_command(SWEEP_COMMAND, directory)).duration_s)
    os.sched_setaffinity(0, allowed_cores)
    print_header("Sweep", "One core", "Two workers", "Ratio")
    speedup = f"{durations_s[0] / durations_s[1]:.2f}×"
    print_row("Four `paper` runs of 60 updates", *map(format_duration, durations_s), speedup)
