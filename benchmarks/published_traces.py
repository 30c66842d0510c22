"""Regenerate the exact test channels of Nasir and Guo's two papers from their seeds.

    published_traces.py CELLS USERS OUT.npz          mobile users, one band (Asilomar 2020, Table I)
    published_traces.py CELLS USERS OUT.npz BANDS    static users, several bands (Asilomar 2021, Table I)

The order of the random draws is theirs, unused draws included, and so is the mean fading power of 4/pi.
Their code is at sinannasir/Power-Control-asilomar and sinannasir/Spectrum-Power-Allocation (MIT).
Score these traces with sinr_cap_db=30, and access=simultaneous or, on several bands, access=one-band.
"""

import cmath
from argparse import ArgumentParser
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import j0

HALF_SITE_DISTANCE_M, INNER_RADIUS_M, SLOT_S, SLOTS_PER_SECOND = 400.0, 35.0, 0.02, 50
MAX_SPEED_M_PER_S, DECORRELATION_M = 2.5, 10
CARRIER_HZ, LIGHT_SPEED_M_PER_S, STATIC_DOPPLER_HZ = 2e9, 3e8, 10

MOBILE_RESULTS = {
    (10, 20): {"policy": 2.59, "wmmse": 2.61, "max": 0.91},
    (20, 40): {"policy": 1.97, "wmmse": 2.09, "max": 0.60},
    (20, 100): {"policy": 1.14, "wmmse": 1.23, "max": 0.17},
}
"""The published mean SE of a link, by (cell_count, user_count)."""

MULTIBAND_RESULTS = {
    (5, 20, 4): {"policy": 4.57, "fp": 3.81, "fp-delayed": 3.57},
    (10, 50, 10): {"policy": 5.71, "fp": 4.44, "fp-delayed": 4.08},
}
"""The published mean SE of a link, by (cell_count, user_count, band_count)."""


def create_hex_sites(cell_count: int) -> list[complex]:
    """Return site positions in metres, as x + jy, in breadth-first order from the origin."""
    sites = [0j]
    for site in sites:
        for side in range(6):
            candidate = site + cmath.rect(2 * HALF_SITE_DISTANCE_M, side * np.pi / 3)
            if len(sites) < cell_count and min(abs(candidate - other) for other in sites) > 1:
                sites.append(candidate)
    return sites


def is_in_cell(offset_m: complex) -> bool:
    x, y = abs(offset_m.real), abs(offset_m.imag)
    return max(x, (x + 3**0.5 * y) / 2) <= HALF_SITE_DISTANCE_M and abs(offset_m) > INNER_RADIUS_M


class MobileUser:
    """A random walk, with a handover one second after the user enters another hexagon."""

    def __init__(self, rng: np.random.RandomState, sites: list[complex], cell: int, max_speed: float) -> None:
        self.rng, self.sites, self.max_speed = rng, sites, max_speed
        self.serving = self.cell = cell
        self.slots_to_handover: int | None = None
        site, circumradius_m = sites[cell], 2 * HALF_SITE_DISTANCE_M / 3**0.5
        while True:
            self.speed, self.heading = rng.uniform(0, max_speed), rng.uniform(-np.pi, np.pi)
            x = rng.uniform(site.real - HALF_SITE_DISTANCE_M, site.real + HALF_SITE_DISTANCE_M)
            self.position = complex(x, rng.uniform(site.imag - circumradius_m, site.imag + circumradius_m))
            if is_in_cell(self.position - site):
                break

    def advance_slot(self, slot: int) -> None:
        if slot % SLOTS_PER_SECOND == 0:
            self.speed = min(max(self.speed + self.rng.uniform(-0.5, 0.5), 0), self.max_speed)
            self.heading += self.rng.uniform(-0.175 * np.pi, 0.175 * np.pi)
        if self.slots_to_handover == 0:
            self.serving, self.slots_to_handover = self.cell, None
        elif self.slots_to_handover:
            self.slots_to_handover -= 1
        while True:
            position = self.position + cmath.rect(SLOT_S * self.speed, self.heading)
            if is_in_cell(position - self.sites[self.cell]):
                break
            if entered_cells := [cell for cell, site in enumerate(self.sites) if is_in_cell(position - site)]:
                self.cell = entered_cells[0]
                self.slots_to_handover = None if self.cell == self.serving else SLOTS_PER_SECOND
                break
            self.heading = self.rng.uniform(-np.pi, np.pi)
        self.position = position


class LargeScaleTrace(NamedTuple):
    large_scale: np.ndarray
    """[slot, station, user]."""
    speeds: np.ndarray
    """[slot, user], in m/s."""
    serving: np.ndarray
    """[slot, user]."""


def generate_drop(
    rng: np.random.RandomState, sites: list[complex], user_count: int, slot_count: int, is_mobile: bool
) -> LargeScaleTrace:
    if is_mobile:
        users = [
            MobileUser(rng, sites, rng.randint(len(sites)), MAX_SPEED_M_PER_S) for _ in range(user_count)
        ]
    else:
        users = [MobileUser(rng, sites, index * len(sites) // user_count, 0.0) for index in range(user_count)]
    positions, speeds, serving = [], [], []
    for slot in range(slot_count):
        positions.append([user.position for user in users])
        if slot:
            for user in users:
                user.advance_slot(slot)
        speeds.append([user.speed for user in users])
        serving.append([user.serving for user in users])
    shadowing_bels = rng.randn(slot_count, len(sites), user_count)
    correlation = np.exp(-np.array(speeds) * SLOT_S / DECORRELATION_M)
    for slot in range(1, slot_count):
        innovation = np.sqrt(1 - correlation[slot] ** 2) * shadowing_bels[slot]
        shadowing_bels[slot] = correlation[slot] * shadowing_bels[slot - 1] + innovation
    distance_km = abs(np.array(positions)[:, None] - np.array(sites)[:, None]) / 1e3
    large_scale = 10 ** (-12.81 - 3.76 * np.log10(distance_km) + shadowing_bels)
    return LargeScaleTrace(large_scale, np.array(speeds), np.array(serving))


def generate_trace(cell_count: int, user_count: int, band_count: int | None = None) -> dict[str, Any]:
    """Return the variables of a channel file: for mobile users or, given `band_count`, for static users."""
    is_mobile, band_count = band_count is None, band_count or 1
    drop_count, slot_count = (5, 2500) if is_mobile else (10, 500)
    rng, sites = np.random.RandomState(1000 + user_count), create_hex_sites(cell_count)
    drops = [generate_drop(rng, sites, user_count, slot_count, is_mobile) for _ in range(drop_count)]

    def draw_complex_normal(*shape: int) -> np.ndarray:
        return (2 / np.pi) ** 0.5 * (rng.randn(*shape) + 1j * rng.randn(*shape))

    gains = np.empty((slot_count, drop_count, band_count, cell_count, user_count), np.float32)
    for index, (large_scale, speeds, _) in enumerate(drops):
        fading = draw_complex_normal(cell_count, user_count, band_count)
        if index == 0:
            draw_complex_normal(user_count, user_count, band_count)
        for slot in range(slot_count):
            if slot:
                mobile_doppler_hz = speeds[slot, :, None] * CARRIER_HZ / LIGHT_SPEED_M_PER_S
                rho = j0(2 * np.pi * SLOT_S * (mobile_doppler_hz if is_mobile else STATIC_DOPPLER_HZ))
                fading = rho * fading + np.sqrt(1 - rho**2) * draw_complex_normal(*fading.shape)
            gains[slot, index] = large_scale[slot] * abs(np.moveaxis(fading, -1, 0)) ** 2
    return {
        "gains": gains[:, :, 0] if is_mobile else gains,
        "gains_axes": "slot,drop,station,user" if is_mobile else "slot,drop,band,station,user",
        "gains_unit": "linear",
        "serving": np.stack([drop.serving for drop in drops], axis=1).astype(np.int16),
        "p_max_w": 10**0.8,
        "noise_w": 10**-14.4,
    }


def get_trace_file(directory: Path, cell_count: int, user_count: int, band_count: int | None = None) -> Path:
    """Return the path of the trace in `directory`, generating the file if it does not exist."""
    path = directory / f"nasir-guo-{cell_count}-{user_count}-{band_count or 'moving'}.npz"
    if not path.exists():
        np.savez(path, **generate_trace(cell_count, user_count, band_count))
    return path


if __name__ == "__main__":
    parser = ArgumentParser(description="Write the test channels of Nasir and Guo's papers.")
    parser.add_argument("cells", type=int)
    parser.add_argument("users", type=int)
    parser.add_argument("out", type=Path, help="an .npz file")
    parser.add_argument("bands", type=int, nargs="?", help="without it, users move on one band")
    options = parser.parse_args()
    np.savez(options.out, **generate_trace(options.cells, options.users, options.bands))
