"""From measurement reports to a power for each cell: python cell_plan.py DIRECTORY

DIRECTORY holds reports.csv and cells.csv, and receives the results. Without them, a town is simulated.
"""

import csv
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import popa_tf

REFERENCE_DBM = 15.2


def write_simulated_town(directory: Path) -> None:
    """Write the files of seven macro sites and three small cells at hotspots. Users report six cells."""
    rng = np.random.default_rng(0)
    names = ["Centre", "Harbour", "Hill", "Park", "Bridge", "Mill", "School", "Market", "Arena", "Station"]
    angles = np.pi / 3 * np.arange(6)
    macro_sites_m = np.vstack([[0, 0], 500 * np.column_stack([np.cos(angles), np.sin(angles)])])
    hotspots_m = np.array([[170, 90], [-330, 260], [60, -360]])
    cells_m, power_dbm = np.vstack([macro_sites_m, hotspots_m]), np.repeat([46, 33], [7, 3])
    reference_dbm = REFERENCE_DBM + power_dbm - 46

    users_m = np.vstack([rng.uniform(-600, 600, (2000, 2)), rng.normal(hotspots_m.repeat(600, axis=0), 35)])
    distance_km = np.hypot(np.linalg.norm(users_m[:, None] - cells_m, axis=2), 20) / 1000
    rsrp = (
        reference_dbm - 128.1 - 37.6 * np.log10(distance_km) + rng.normal(0, 6, distance_km.shape)
    ).round()

    with (directory / "cells.csv").open("w", newline="") as file:
        cells = zip(names, *cells_m.T.round(), power_dbm, reference_dbm.round(1), strict=True)
        csv.writer(file).writerows([("cell", "x_m", "y_m", "power_dbm", "rs_power_dbm"), *cells])
    with (directory / "reports.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("user", "cell", "rsrp"))
        for user, user_rsrp in enumerate(rsrp):
            writer.writerows(
                (f"ue{user}", names[cell], user_rsrp[cell]) for cell in np.argsort(-user_rsrp)[:6]
            )


def plan_cell_powers(directory: Path) -> None:
    """Fit a power for each cell, and print it with its gain on held-out users."""
    if not (directory / "reports.csv").exists() and not (directory / "cells.csv").exists():
        directory.mkdir(parents=True, exist_ok=True)
        write_simulated_town(directory)
    network = {
        "channels": directory / "reports.csv",
        "sites": directory / "cells.csv",
        "noise_dbm": -92,
        "bandwidth_hz": 20e6,
        "objective": "fair",
        "sinr_cap_db": 30,
        "slot_s": 0.005,
    }
    schemes = ["scheduled", "cell-plan", "pretrained"]
    result = popa_tf.compare(schemes=schemes, config=network, drops=40, slots=100, out=directory / "plan")
    print(*result.config["read"], sep="\n")

    print("\nSet each cell to:")
    for name, power_w in zip(
        result.setting.network.station_names, result.scores["cell-plan"].plan_w, strict=True
    ):
        print(f"  {name:10} {f'{10 * np.log10(power_w) + 30:.1f} dBm' if power_w else 'off'}")

    print("\nOn held-out users, in Mbit/s:")
    for name in schemes:
        scores = result.schemes[name]
        print(f"  {name:10} mean {scores['user_mbps']:.1f}, 5th percentile {scores['p5_user_mbps']:.2f}")
    for name, baseline in zip(schemes[1:], schemes, strict=False):
        gain, half_width = result.difference(name, baseline, "user_mbps")
        print(f"  {name} over {baseline}: {gain:+.2f} ± {half_width:.2f} in the mean")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch_directory:
        plan_cell_powers(Path(sys.argv[1] if len(sys.argv) > 1 else scratch_directory))
