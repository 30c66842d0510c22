"""Time a slot of umi under `scheduled` with traffic, against NumPy and JAX and as the network grows."""

import math
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np
import reference_slot
from timing import format_duration, print_header, print_row, run_command, time_call

from popa_tf import Config
from popa_tf.sources.network_setup import NetworkSetup, create_network_setup
from popa_tf.sources.source import CHUNK_GAINS

LOAD_MBPS = 20
"""For each band. It gives a resource utilisation of about one half."""


def create_umi_setup(band_count: int = 1, **keys: Any) -> NetworkSetup:
    config = Config(scenario="umi", bands=band_count, load_mbps=LOAD_MBPS * band_count, **keys)
    return create_network_setup(config)


def create_rust_runner(setup: NetworkSetup, drop_count: int, slot_count: int) -> Callable[[], np.ndarray]:
    """Return a call that runs the next `slot_count` slots in chunks, as scoring does, and returns the SE."""
    stream = setup.source.create_stream("user", 0, drop_count)
    simulator = setup.network.create_simulator(range(drop_count), 0, "user", interferers=0)
    chunk_size = max(1, CHUNK_GAINS // (drop_count * math.prod(setup.network.gain_shape)))

    def run_slots() -> np.ndarray:
        chunks = (
            stream.step(min(chunk_size, slot_count - first)) for first in range(0, slot_count, chunk_size)
        )
        return np.concatenate([simulator.run_scheduled(chunk.gains, chunk.serving).se for chunk in chunks])

    return run_slots


def compare_with_references(band_count: int, drop_count: int, slot_count: int) -> None:
    setup = create_umi_setup(band_count)
    drops = setup.source.drops.draw_drops("user", 0, range(drop_count))
    cells = reference_slot.create_cell_arrays(setup.network, drops.large_scale, drops.serving)
    arguments = setup.network, cells, setup.source.rho, slot_count
    runners = (
        create_rust_runner(setup, drop_count, slot_count),
        reference_slot.create_numpy_runner(*arguments),
        reference_slot.create_jax_runner(*arguments),
    )
    # The three use different random numbers, so they agree only on average.
    rust_se, *reference_se = (runner().mean() for runner in runners)
    np.testing.assert_allclose(reference_se, rust_se, rtol=0.15)
    rust_s, numpy_s, jax_s = (
        time_call(runner, budget_s=2.0) / (drop_count * slot_count) for runner in runners
    )
    print_row(
        band_count, drop_count, format_duration(rust_s), f"{numpy_s / rust_s:.1f}×", f"{jax_s / rust_s:.1f}×"
    )


def benchmark_urban_slot(options: Namespace) -> None:
    print_header("Bands", "Drops", "A slot of `umi`, 57 × 570", "against NumPy", "against JAX")
    compare_with_references(band_count=1, drop_count=8, slot_count=128)
    compare_with_references(band_count=8, drop_count=2, slot_count=64)

    print_header("Stations × users", "A slot", "For each gain")
    for cell_count, users_per_cell in ((57, 10), (57, 20), (57, 40), (273, 10), (1024, 10)):
        user_count = cell_count * users_per_cell
        gain_count = cell_count * user_count
        slot_count = max(2, 2 * CHUNK_GAINS // gain_count)
        setup = create_umi_setup(cells=cell_count, users_per_cell=users_per_cell)
        slot_s = time_call(create_rust_runner(setup, 2, slot_count)) / (2 * slot_count)
        print_row(f"{cell_count:,} × {user_count:,}", *map(format_duration, (slot_s, slot_s / gain_count)))

    print_header("`popa compare`, 2 drops of `umi`", "Time", "Peak memory")
    for slot_count in (500, 2000, 8000):
        flags = "--scenario=umi", f"--set=load_mbps={LOAD_MBPS}", "--scheme=scheduled", "--drops=2"
        cost = run_command("compare", *flags, f"--slots={slot_count}")
        print_row(
            f"{slot_count:,} slots", format_duration(cost.duration_s), f"{cost.peak_bytes / 1e6:.0f} MB"
        )
