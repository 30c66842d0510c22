"""Measure the CPU time and memory of reading large report files and radio maps."""

import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from timing import format_duration, print_header, print_row

CELL_COUNT, REPORTED_CELL_COUNT, MAP_STATION_COUNT = 57, 8, 64

# The child reads its own peak memory: the parent's count would include the parent's memory at the fork.
READ_SCRIPT = """import re, sys, time
import pyarrow.compute, scipy.sparse
pyarrow.array([0])  # This imports pandas, if it is installed.
from popa_tf import Config
from popa_tf.sources.network_setup import create_network_setup
def get_peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
config = Config(channels=sys.argv[1], p_max_dbm=46, noise_dbm=-150, **eval(sys.argv[2]))
initial_bytes, start = get_peak_bytes(), time.process_time()
setup = create_network_setup(config)
setup.read_summaries, setup.source.drops.draw_drops("test", 0, range(10))
print(time.process_time() - start, get_peak_bytes() - initial_bytes)"""


def write_reports(path: Path, row_count: int, is_wide: bool) -> None:
    """Write reports of 8 cells in whole dBm: one row for each cell or, if `is_wide`, for each report."""
    rng, user_count = np.random.default_rng(0), row_count if is_wide else row_count // REPORTED_CELL_COUNT
    ranks = np.arange(REPORTED_CELL_COUNT)
    cells = (rng.integers(CELL_COUNT, size=(user_count, 1)) + ranks) % CELL_COUNT + 100
    rsrp = -np.sort(rng.integers(60, 125, cells.shape))
    if is_wide:
        columns = {"ue": np.arange(user_count)}
        for rank in ranks:
            prefix = f"n{rank}_" if rank else ""
            columns |= {f"{prefix}pci": cells[:, rank], f"{prefix}rsrp": rsrp[:, rank]}
    else:
        columns = {
            "ue": np.arange(row_count) // REPORTED_CELL_COUNT,
            "cell": cells.ravel(),
            "rsrp": rsrp.ravel(),
            "serving": np.tile(ranks == 0, user_count).astype(int),
        }
    pyarrow.csv.write_csv(pa.table(columns), path)


def write_radio_map(path: Path, side_length: int) -> None:
    gains = np.lib.format.open_memmap(path, "w+", np.float32, (MAP_STATION_COUNT, side_length, side_length))
    for station in range(MAP_STATION_COUNT):
        gains[station] = 1e-9 * np.random.default_rng(station).random(gains.shape[1:], np.float32)


def measure_reading(label: str, path: Path, **keys: object) -> None:
    process = subprocess.run(
        [sys.executable, "-c", READ_SCRIPT, path, repr(keys)], capture_output=True, text=True
    )
    if process.returncode:
        sys.exit(process.stderr)
    cpu_s, added_bytes = map(float, process.stdout.split())
    print_row(
        label, f"{path.stat().st_size / 1e6:.0f} MB", format_duration(cpu_s), f"{added_bytes / 1e6:.0f} MB"
    )
    path.unlink()


def benchmark_large_files(options: Namespace) -> None:
    """Read, validate and split each file, and draw ten drops from it. Linux only."""
    print_header("File", "Size", "CPU time", "Memory added")
    path = options.scratch_directory / "reports.csv"
    for row_count, is_wide in ((10**5, False), (10**6, False), (10**7, False), (10**6, True)):
        write_reports(path, row_count, is_wide)
        label = f"{row_count:,} report rows, of {'8 cells' if is_wide else 'one cell'} each"
        measure_reading(label, path, reference_dbm=15)
    path = options.scratch_directory / "map.npy"
    for side_length in (316, 1000):
        write_radio_map(path, side_length)
        label = f"A map of {MAP_STATION_COUNT} × {side_length:,} × {side_length:,}"
        measure_reading(label, path, axes="station,y,x", unit="linear")
