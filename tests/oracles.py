"""Reference implementations of the paper's equations in NumPy, independent of the product's code."""

import numpy as np

import rust_channel as rc

NOISE_W = 10**-17.4


def generate_paper_gains(slot_count, cell_count=16, seed=0):
    """Return faded gains [slot, tx, rx] of one drop of the paper's network."""
    return rc.Fading(rc.hex_drops(cell_count, 1, seed).large_scale[0], 0.6425, seed).step(slot_count)


def compute_received_powers(gains, power):
    """Return the signal [..., rx], and the interference from each tx, [..., tx, rx]."""
    received = np.asarray(gains, np.longdouble) * np.asarray(power, np.longdouble)[..., :, None]
    return np.diagonal(received, 0, -2, -1), received * (1 - np.eye(received.shape[-1]))


def compute_sinr(gains, power, noise):
    signal, interference = compute_received_powers(gains, power)
    return (signal / (interference.sum(-2) + noise)).astype(float)


def compute_se(gains, power, noise, cap=np.inf):
    return np.log1p(np.minimum(compute_sinr(gains, power, noise), cap)) / np.log(2)


def compute_state(gains, power, interferer_count):
    """Return eq. 14 for one slot, [link, 3 + interferer_count]."""
    interference = compute_received_powers(gains, power)[1].astype(float)
    strongest = np.pad(-np.sort(-interference, axis=0), ((0, interferer_count), (0, 0)))[:interferer_count]
    return np.column_stack([power, np.diag(gains), interference.sum(0), *strongest])


def solve_wmmse(gains, p_max, noise, weights, iteration_count):
    """Shi, Razaviyayn, Luo and He's algorithm for single antennas, in amplitudes."""
    h, v = np.sqrt(np.diag(gains)), np.sqrt(p_max) * np.ones(len(gains))
    for _ in range(iteration_count):
        u = h * v / (gains.T @ v**2 + noise)
        w = 1 / (1 - u * h * v)
        v = np.minimum(weights * w * u * h / (gains @ (weights * w * u**2)), np.sqrt(p_max))
    return v**2


def solve_closed_form_fp(gains, p_max, noise, weights, iteration_count):
    """Shen and Yu's algorithm, with its auxiliary variables."""
    power = p_max * np.ones(len(gains))
    for _ in range(iteration_count):
        scaled_gains = weights * (1 + compute_sinr(gains, power, noise)) * np.diag(gains)
        y = np.sqrt(scaled_gains * power) / (gains.T @ power + noise)
        power = np.minimum(p_max, y**2 * scaled_gains / (gains @ y**2) ** 2)
    return power


def compute_cell_se(gains, power, serving, noise_w, cap=np.inf):
    """Return the SE [..., band, user] for gains [..., band, station, user] and serving [user]."""
    square = np.asarray(gains, float)[..., serving, :]
    received = square * np.asarray(power, float)[..., None]
    is_own = np.eye(len(serving), dtype=bool)
    return np.log2(
        1 + np.minimum((received * is_own).sum(-2) / ((received * ~is_own).sum(-2) + noise_w), cap)
    )
