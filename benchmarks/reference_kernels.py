"""Reference kernels in batched NumPy and jitted JAX, optimised for speed. `xp` is numpy or jax.numpy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import Workload

jax.config.update("jax_enable_x64", True)

FP_ITERATION_COUNT = 100


def create_numpy_fading(large_scale: np.ndarray, rho: float, slot_count: int) -> Workload:
    """Return a call that generates the next `slot_count` slots of Gauss–Markov fading (eq. 2)."""
    rng = np.random.Generator(np.random.SFC64(0))
    half_gains = (large_scale / 2).astype(np.float32)
    h = rng.standard_normal((2, *half_gains.shape), dtype=np.float32)
    scratch, out = np.empty_like(h), np.empty((slot_count, *half_gains.shape), np.float32)

    def generate_slots() -> np.ndarray:
        for gains in out:
            rng.standard_normal(dtype=np.float32, out=scratch)
            np.multiply(scratch, (1 - rho**2) ** 0.5, out=scratch)
            np.add(np.multiply(h, rho, out=h), scratch, out=h)
            np.square(h, out=scratch)
            np.multiply(np.add(*scratch, out=gains), half_gains, out=gains)
        return out

    return generate_slots


def create_jax_fading(large_scale: np.ndarray, rho: float, slot_count: int) -> Workload:
    """Return the same call as `create_numpy_fading`, as one compiled scan."""
    half_gains = jnp.asarray(large_scale / 2, jnp.float32)
    initial_h = jax.random.normal(jax.random.key(0), (2, *half_gains.shape), jnp.float32)

    def generate_slot(h: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        h = rho * h + (1 - rho**2) ** 0.5 * jax.random.normal(key, h.shape, jnp.float32)
        return h, half_gains * (h[0] ** 2 + h[1] ** 2)

    @jax.jit
    def generate_slots(h: jax.Array, key: jax.Array) -> Any:
        return jax.lax.scan(generate_slot, h, jax.random.split(key, slot_count))

    return lambda: jax.block_until_ready(generate_slots(initial_h, jax.random.key(1)))


def compute_sinr(xp: Any, gains: Any, power_w: Any, noise_w: float, off_diagonal: Any) -> Any:
    """Return the SINR [..., link]. The diagonal is masked, as total minus signal cancels at high SNR."""
    interference_w = (power_w[..., None, :] @ (gains * off_diagonal))[..., 0, :]
    return xp.diagonal(gains, 0, -2, -1) * power_w / (interference_w + noise_w)


def run_iterations(xp: Any, update: Callable[[Any], Any], state: Any) -> Any:
    if xp is jnp:
        return jax.lax.fori_loop(0, FP_ITERATION_COUNT, lambda _, state: update(state), state)
    for _ in range(FP_ITERATION_COUNT):
        state = update(state)
    return state


def update_fp(xp: Any, direct: Any, cross: Any, power: Any) -> Any:
    """Run one FP iteration in its cheapest algebraic form, on gains scaled by p_max over the noise."""
    interference_plus_noise = (power[..., None, :] @ cross)[..., 0, :] + 1
    signal = direct * power
    price = signal / (signal + interference_plus_noise) / interference_plus_noise
    cost = (cross @ price[..., None])[..., 0] + direct * price
    # The lower bound keeps denormal numbers, which are slow, out of the products.
    return xp.clip(power * (direct / interference_plus_noise / cost) ** 2, 1e-20, 1)


def solve_fp(xp: Any, gains: Any, p_max_w: float, noise_w: float) -> Any:
    """Return FP's powers [..., link] after `FP_ITERATION_COUNT` iterations from full power."""
    snr = gains * (p_max_w / noise_w)
    direct = xp.diagonal(snr, 0, -2, -1).copy()
    cross = snr * (1 - xp.eye(gains.shape[-1], dtype=gains.dtype))
    return p_max_w * run_iterations(xp, partial(update_fp, xp, direct, cross), xp.ones_like(direct))


def compute_cell_sinr(xp: Any, gains: Any, power_w: Any, noise_w: float, association: Any) -> Any:
    """Return the SINR [..., band, user]. association[station, user] is 1 where the station serves the user.

    Intra-cell power is the station's total minus the user's, which is fast, and accurate for equal powers.
    """
    station_power_w = power_w @ association.T
    direct = (gains * association).sum(axis=-2)
    inter_cell_w = (station_power_w[..., None, :] @ (gains * (1 - association)))[..., 0, :]
    return direct * power_w / (inter_cell_w + direct * (station_power_w @ association - power_w) + noise_w)


def update_cell_fp(xp: Any, direct: Any, cross: Any, state: Any) -> Any:
    """Run one FP iteration with a power budget for each station, whose users have adjacent indices.

    Two Newton steps from the previous Lagrange multipliers are enough to meet the budgets.
    """
    amplitude, multiplier = state
    power = amplitude**2
    station_power = power.sum(axis=-1, keepdims=True)
    inter_cell = (station_power.swapaxes(-1, -2) @ cross).reshape(power.shape)
    interference_plus_noise = inter_cell + direct * xp.maximum(station_power - power, 0) + 1
    price = direct * power / (direct * power + interference_plus_noise) / interference_plus_noise
    cost = cross @ price.reshape(*price.shape[:-2], -1, 1) + (direct * price).sum(axis=-1, keepdims=True)
    numerator = amplitude * direct / interference_plus_noise
    squared_norm = (numerator**2).sum(axis=-1, keepdims=True)
    min_multiplier = xp.maximum(xp.sqrt(squared_norm) - cost, 0).max(axis=-3, keepdims=True)
    for _ in range(2):
        denominator = cost + xp.maximum(multiplier, min_multiplier) + 1e-20
        band_power = squared_norm / denominator / denominator + 1e-20
        total, slope = (term.sum(axis=-3, keepdims=True) for term in (band_power, band_power / denominator))
        multiplier = xp.maximum(multiplier, min_multiplier) + (xp.sqrt(total) - 1) * total / slope
    return xp.maximum(numerator / (cost + xp.maximum(multiplier, min_multiplier) + 1e-20), 1e-9), multiplier


def solve_cell_fp(xp: Any, gains: Any, p_max_w: float, noise_w: float, association: Any) -> Any:
    """Return FP's powers [..., band, user] from an equal split, keeping a station's largest on each band."""
    *_, band_count, station_count, user_count = gains.shape
    snr, users_per_cell = gains * (p_max_w / noise_w), user_count // station_count
    direct = (snr * association).sum(axis=-2).reshape(*gains.shape[:-1], users_per_cell)
    update = partial(update_cell_fp, xp, direct, snr * (1 - association))
    state = xp.full_like(direct, (band_count * users_per_cell) ** -0.5), xp.zeros_like(direct[..., :1, :, :1])
    power = run_iterations(xp, update, state)[0] ** 2
    is_scheduled = xp.arange(users_per_cell) == power.argmax(axis=-1, keepdims=True)
    return (p_max_w * power * is_scheduled).reshape(*gains.shape[:-2], user_count)


def compile_with_jax(function: Callable[..., Any], *arguments: Any) -> Workload:
    """Return a jitted call of `function`, with its array arguments already on the device."""
    compiled = jax.jit(partial(function, jnp))
    device_arguments = [jnp.asarray(value) if isinstance(value, np.ndarray) else value for value in arguments]
    return lambda: compiled(*device_arguments).block_until_ready()
