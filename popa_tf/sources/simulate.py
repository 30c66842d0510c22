"""Exporting a scenario's channel to a file, for other tools."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from shutil import disk_usage
from typing import Any

import numpy as np

from popa_tf.config import MAX_SEED, ConfigLike, format_toml, resolve_config, validate_integer
from popa_tf.errors import PopaError
from popa_tf.sources.network_setup import NetworkSetup, create_network_setup
from popa_tf.sources.simulated import ScenarioDrops
from popa_tf.sources.simulated.mobility import MobilityStream
from popa_tf.sources.source import CHUNK_GAINS, ChannelStream, GainBatch
from popa_tf.sources.trace_writer import write_trace


def simulate(
    out: str | PathLike[str], config: ConfigLike = None, *, slots: int = 1000, drops: int = 1, seed: int = 0
) -> tuple[int, ...]:
    """Write a trace of linear power gains that reads back with no flags, and return its shape.

    Args:
        out: A new .npz, .mat or .h5 file.
        config: The network. If it gives deployment_seed, all drops are fading on that deployment.
        slots: The number of slots.
        drops: The number of drops.
        seed: Selects the drops and the fading.
    """
    return tuple(write_simulated_trace(Path(out), config, slots, drops, seed).values())


def write_simulated_trace(
    path: Path,
    config: ConfigLike,
    slot_count: int,
    drop_count: int,
    seed: int,
    progress: Callable[[int, int], None] | None = None,
) -> dict[str, int]:
    """Run `simulate`, and return the length of each axis. `progress` gets the slots done and their total."""
    validate_integer("slots", slot_count, 1, 10**9)
    validate_integer("drops", drop_count, 1, 10**8)
    validate_integer("seed", seed, 0, MAX_SEED)
    setup = create_network_setup(resolve_config(config))
    network, source = setup.network, setup.source
    if setup.config.channels and source.drops is None:
        raise PopaError(f"{setup.config.channels} is faded already; simulate needs large-scale gains")
    if not source.is_consecutive:
        slot_count, drop_count = slot_count * drop_count, 1
    axes = _compute_axes(setup, int(slot_count), int(drop_count))
    _validate_disk_space(path, tuple(axes.values()))
    stream = source.create_stream("user", seed, drop_count)
    variables = _get_network_variables(setup) | _get_drop_variables(setup, stream, seed, drop_count)

    def iter_chunks() -> Iterator[GainBatch]:
        size = max(1, CHUNK_GAINS * slot_count // math.prod(axes.values()))
        for first in range(0, slot_count, size):
            chunk = stream.step(min(size, slot_count - first))
            yield (
                replace(chunk, gains=network.convert_to_square_gains(chunk.gains))
                if network.is_square
                else chunk
            )
            if progress:
                progress(first + len(chunk), slot_count)

    write_trace(path, iter_chunks(), axes, variables)
    return axes


def _compute_axes(setup: NetworkSetup, slot_count: int, drop_count: int) -> dict[str, int]:
    network, is_trace = setup.network, setup.source.is_consecutive
    axes = {"slot" if is_trace else "draw": slot_count}
    if drop_count > 1 or (is_trace and not network.is_square):
        axes["drop"] = drop_count
    if network.band_count > 1:
        axes["band"] = network.band_count
    if network.is_square:
        return axes | {"tx": network.user_count, "rx": network.user_count}
    return axes | {"station": network.station_count, "user": network.user_count}


def _validate_disk_space(path: Path, shape: tuple[int, ...]) -> None:
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    size_gb, free_gb = 4 * math.prod(shape) / 1e9, disk_usage(directory).free / 1e9
    if size_gb > free_gb:
        raise PopaError(
            f"a trace of shape {shape} takes {size_gb:.1f} GB, and the disk has {free_gb:.1f} GB free"
        )


def _get_network_variables(setup: NetworkSetup) -> dict[str, Any]:
    network = setup.network
    variables = {
        "p_max_w": network.p_max_w[network.fixed_serving] if network.is_square else network.p_max_w,
        "noise_w": network.noise_w,
        "slot_s": network.slot_s,
        "rho": setup.source.rho,
        "config": format_toml(setup.config),
    }
    if network.bandwidth_hz is not None:
        variables["bandwidth_hz"] = network.bandwidth_hz
    if network.station_names and not network.is_square:
        variables["station_names"] = network.station_names
    return variables


def _get_drop_variables(
    setup: NetworkSetup, stream: ChannelStream, seed: int, drop_count: int
) -> dict[str, np.ndarray]:
    """Return the large-scale gains and the known positions, before any user moves."""
    origin, source, network = setup.origin, setup.source, setup.network
    if source.drops is None:
        return {}
    batch = source.drops.draw_drops("user", seed, range(drop_count))
    large_scale, sites_m = batch.large_scale, origin.sites_m
    if (deployment := source.deployment) is not None:
        large_scale, sites_m = np.broadcast_to(deployment.large_scale, large_scale.shape), deployment.sites_m
    elif isinstance(origin, ScenarioDrops):
        sites_m = origin.draw_sites_m("user", seed, range(drop_count))
    variables = {
        "large_scale": network.convert_to_square_gains(large_scale[:, None])
        if network.is_square
        else large_scale,
        "sites_m": sites_m,
        "users_m": batch.users_m,
        "azimuth_deg": origin.azimuth_deg,
        "speed_kmh": stream.movement.speed_kmh if isinstance(stream, MobilityStream) else None,
    }
    omits_drop_axis = network.is_square and (drop_count == 1 or deployment is not None)
    return {
        name: array[0] if omits_drop_axis and array.ndim == 3 else array
        for name, array in variables.items()
        if array is not None and array.size
    }
