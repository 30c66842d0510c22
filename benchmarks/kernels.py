"""Time rust_channel's kernels against NumPy and JAX."""

from argparse import Namespace
from functools import partial

import numpy as np
import reference_kernels as reference
from problems import (
    CELL_KERNEL_SIZES,
    CELL_NOISE_W,
    PAPER_NOISE_W,
    generate_cell_gains,
    generate_kernel_problems,
)
from timing import Workload, format_duration, print_header, print_row, time_call

import rust_channel as rc

COLUMNS = "Work", "rust_channel", "against NumPy", "against JAX"


def print_speedups(label: str, rust_call: Workload, numpy_call: Workload, jax_call: Workload) -> None:
    rust_s, numpy_s, jax_s = map(time_call, (rust_call, numpy_call, jax_call))
    print_row(label, format_duration(rust_s), f"{numpy_s / rust_s:.1f}×", f"{jax_s / rust_s:.1f}×")


def benchmark_sinr(label: str, gains: np.ndarray) -> None:
    power_w = np.random.default_rng(0).random(gains.shape[:-1]).astype(gains.dtype)
    arguments = gains, power_w, PAPER_NOISE_W, 1 - np.eye(gains.shape[-1], dtype=gains.dtype)
    calls = partial(rc.sinr, *arguments[:3]), partial(reference.compute_sinr, np, *arguments)
    np.testing.assert_allclose(*(call() for call in calls), rtol=1e-4)
    print_speedups(f"SINR, {label}", *calls, reference.compile_with_jax(reference.compute_sinr, *arguments))


def benchmark_fp(label: str, gains: np.ndarray) -> None:
    arguments = gains, 1.0, PAPER_NOISE_W
    calls = partial(rc.fp, *arguments, tol=0), partial(reference.solve_fp, np, *arguments)
    np.testing.assert_allclose(*(rc.reward(gains, call(), PAPER_NOISE_W).mean() for call in calls), rtol=0.02)
    print_speedups(f"FP, {label}", *calls, reference.compile_with_jax(reference.solve_fp, *arguments))


def benchmark_square_kernels(options: Namespace) -> None:
    print_header(*COLUMNS)
    large_scale, rho, slot_count = rc.hex_drops(16, 1024).large_scale, rc.jakes_rho(10, 0.02), 20
    out = np.empty((slot_count, *large_scale.shape), np.float32)
    print_speedups(
        f"Fading, 1,024 × 16 links, {slot_count} slots",
        partial(rc.Fading(large_scale, rho).step, slot_count, out=out),
        reference.create_numpy_fading(large_scale, rho, slot_count),
        reference.create_jax_fading(large_scale, rho, slot_count),
    )
    for benchmark in (benchmark_fp, benchmark_sinr):
        for label, gains in generate_kernel_problems().items():
            benchmark(label, gains)


def benchmark_cell_kernels(options: Namespace) -> None:
    """Time SINR and FP for stations with several users and bands, under the access rule `scheduled`."""
    print_header(*COLUMNS)
    for size in CELL_KERNEL_SIZES:
        gains, serving = generate_cell_gains(size)
        association = (serving == np.arange(size.station_count)[:, None]).astype(np.float32)

        power_w = np.full(gains[:, :, 0].shape, 1 / (size.band_count * size.users_per_cell), np.float32)
        arguments = gains, power_w, CELL_NOISE_W, association
        rust_call = partial(rc.sinr, *arguments[:3], serving=serving)
        calls = rust_call, partial(reference.compute_cell_sinr, np, *arguments)
        np.testing.assert_allclose(*(call() for call in calls), rtol=1e-3)
        jax_call = reference.compile_with_jax(reference.compute_cell_sinr, *arguments)
        print_speedups(f"SINR, {size.format_label()}", *calls, jax_call)

        arguments = gains, 1.0, CELL_NOISE_W, association
        rust_call = partial(rc.fp, *arguments[:3], tol=0, serving=serving, access="scheduled")
        calls = rust_call, partial(reference.solve_cell_fp, np, *arguments)
        rewards = (rc.reward(gains, call(), CELL_NOISE_W, serving=serving).mean() for call in calls)
        np.testing.assert_allclose(*rewards, rtol=0.02)
        jax_call = reference.compile_with_jax(reference.solve_cell_fp, *arguments)
        print_speedups(f"FP, {size.format_label()}", *calls, jax_call)
