"""A slot of proportional-fair scheduling with traffic, in batched NumPy and jitted JAX, optimised for speed.

Both store the real and imaginary parts of the fading as float32, sum the interference in one matrix product,
and find each station's best user through a table of its users.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from popa_tf.network import Network


class CellArrays(NamedTuple):
    """The arrays that are constant over slots. Gains are SNRs on one band, halved as |h|² has mean 2."""

    cross: Any
    """[drop, 1, station, user], with each user's serving station zeroed."""
    direct: Any
    """[drop, 1, user]."""
    serving: Any
    """[drop, 1, user]."""
    members: Any
    """Each station's users, padded to the largest cell: [drop, 1, station × cell size]."""
    member_mask: Any
    """[drop, 1, station, cell size]: 1, or 0 for the padding."""


class SchedulerState(NamedTuple):
    queues: Any
    average_se: Any
    achievable_se: Any
    """Each user's SE in the previous slot, had it been served: [drop, band, user]."""


def create_cell_arrays(network: Network, large_scale: np.ndarray, serving: np.ndarray) -> CellArrays:
    snr = large_scale * network.p_max_w[:, None] / (2 * network.band_count * network.noise_w)
    is_serving = serving[:, None] == np.arange(network.station_count)[:, None]
    members = np.argsort(~is_serving, axis=-1, kind="stable")[..., : is_serving.sum(axis=-1).max()]
    return CellArrays(
        cross=np.where(is_serving, 0, snr).astype(np.float32)[:, None],
        direct=np.where(is_serving, snr, 0).sum(axis=1).astype(np.float32)[:, None],
        serving=serving[:, None].astype(np.int32),
        members=members.reshape(len(serving), 1, -1).astype(np.int32),
        member_mask=np.take_along_axis(is_serving, members, -1).astype(np.float32)[:, None],
    )


def create_initial_state(network: Network, drop_count: int) -> SchedulerState:
    ones = np.ones((drop_count, network.user_count), np.float32)
    return SchedulerState(0 * ones, ones, ones[:, None].repeat(network.band_count, axis=1))


def run_slot(
    xp: Any,
    network: Network,
    cells: CellArrays,
    state: SchedulerState,
    direct_fading: Any,
    cross_gains: Any,
    file_counts: Any,
) -> tuple[SchedulerState, Any]:
    """Return the next state and the served SE [drop, user], given this slot's fading and file arrivals."""
    assert network.traffic and network.rate_model.sinr_cap_db
    queues = state.queues + file_counts.astype(np.float32) * network.traffic.file_size
    metric = (state.achievable_se + 1e-30) * xp.where(queues > 0, 1 / state.average_se, 0)[:, None]
    member_metric = xp.take_along_axis(metric, cells.members, -1)
    member_metric = member_metric.reshape(*metric.shape[:2], network.station_count, -1)
    best_metric = (member_metric * cells.member_mask).max(axis=-1)
    is_scheduled = (metric > 0) & (metric == xp.take_along_axis(best_metric, cells.serving, -1))
    is_active = (best_metric > 0).astype(np.float32)
    sinr = cells.direct * direct_fading / ((is_active[..., None, :] @ cross_gains)[..., 0, :] + 1)
    achievable_se = xp.log2(1 + xp.minimum(sinr, 10 ** (network.rate_model.sinr_cap_db / 10)))
    se = xp.minimum((achievable_se * is_scheduled).sum(axis=1), queues)
    average_se = xp.where(queues > 0, xp.maximum(0.98 * state.average_se + 0.02 * se, 1e-4), state.average_se)
    return SchedulerState(queues - se, average_se, achievable_se), se


def create_numpy_runner(
    network: Network, cells: CellArrays, rho: float, slot_count: int
) -> Callable[[], np.ndarray]:
    """Return a call that runs the next `slot_count` slots, and returns the served SE [slot, drop, user]."""
    assert network.traffic
    rng = np.random.Generator(np.random.SFC64(0))
    drop_count, arrival_rate = len(cells.cross), network.traffic.files_per_slot
    # h is stored divided by the innovation's factor, which saves a pass over it.
    cells = cells._replace(cross=cells.cross * (1 - rho**2), direct=cells.direct * (1 - rho**2))
    h = rng.standard_normal((2, drop_count, *network.gain_shape), dtype=np.float32) / (1 - rho**2) ** 0.5
    scratch, state = np.empty_like(h), create_initial_state(network, drop_count)

    def run_slots() -> np.ndarray:
        nonlocal state
        se = np.empty((slot_count, drop_count, network.user_count), np.float32)
        for slot, file_counts in enumerate(rng.poisson(arrival_rate, se.shape)):
            np.add(np.multiply(h, rho, out=h), rng.standard_normal(dtype=np.float32, out=scratch), out=h)
            fading = np.add(*np.square(h, out=scratch), out=scratch[0])
            direct_fading = np.take_along_axis(fading, cells.serving[:, :, None], 2)[:, :, 0]
            cross_gains = np.multiply(fading, cells.cross, out=fading)
            state, se[slot] = run_slot(np, network, cells, state, direct_fading, cross_gains, file_counts)
        return se

    return run_slots


def create_jax_runner(
    network: Network, cells: CellArrays, rho: float, slot_count: int
) -> Callable[[], np.ndarray]:
    """Return the same call as `create_numpy_runner`, as one compiled scan."""
    assert network.traffic
    rng, drop_count, arrival_rate = np.random.default_rng(0), len(cells.cross), network.traffic.files_per_slot

    @jax.jit
    def scan_slots(cells: CellArrays, carry: Any, file_counts: jax.Array) -> Any:
        def advance_slot(carry: Any, file_counts: jax.Array) -> Any:
            key, h, state = carry
            key, slot_key = jax.random.split(key)
            h = rho * h + (1 - rho**2) ** 0.5 * jax.random.normal(slot_key, h.shape, jnp.float32)
            fading = h[0] ** 2 + h[1] ** 2
            direct_fading = jnp.take_along_axis(fading, cells.serving[:, :, None], 2)[:, :, 0]
            state, se = run_slot(jnp, network, cells, state, direct_fading, fading * cells.cross, file_counts)
            return (key, h, state), se

        return jax.lax.scan(advance_slot, carry, file_counts)

    h = jax.random.normal(jax.random.key(0), (2, drop_count, *network.gain_shape), jnp.float32)
    device_cells = jax.device_put(cells)
    carry = jax.random.key(1), h, create_initial_state(network, drop_count)

    def run_slots() -> np.ndarray:
        nonlocal carry
        # NumPy draws Poisson numbers faster than JAX does.
        file_counts = rng.poisson(arrival_rate, (slot_count, drop_count, network.user_count))
        carry, se = scan_slots(device_cells, carry, file_counts)
        return np.asarray(se)

    return run_slots
