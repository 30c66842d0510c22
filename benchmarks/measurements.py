"""Score power control on a ray-traced map, and on reports that list only their strongest cells."""

from argparse import Namespace
from pathlib import Path

import numpy as np
from timing import print_header, print_row

import popa_tf
from popa_tf.readers import MeasurementDataset, ReadRequest, open_channel_file

REPORTED_CELL_COUNT = 8
IMPUTATION_DROP_COUNT = 4
FAIR_KEYS = {"objective": "fair", "sinr_cap_db": 30}


def score_radio_map(options: Namespace) -> None:
    if not options.radio_map:
        print("\nThe radio map needs --radio-map.")
        return
    file_keys = {"channels": options.radio_map, "axes": "station,y,x", "unit": "linear"}
    keys = file_keys | FAIR_KEYS | {"p_max_dbm": 40, "noise_dbm": -92, "users_per_cell": 4}
    print_header(
        "Radio map", "Cover", "Geometric mean SE", "Over `scheduled`", "5th percentile", "Over `scheduled`"
    )
    default_case = popa_tf.Config().cover_snr_db, ["cell-plan", "static", "pretrained", "planner"]
    for cover_snr_db, schemes in (default_case, (-6, ["pretrained"]), (10, ["pretrained"])):
        config = keys | {"cover_snr_db": cover_snr_db}
        scores = popa_tf.compare(schemes=["scheduled", *schemes], config=config, drops=60, slots=200).schemes
        for name, columns in scores.items():
            cells = []
            for column in ("geomean_se", "p5_se"):
                cells += [f"{columns[column]:.3f}", f"{columns[column] / scores['scheduled'][column]:.2f}×"]
            print_row(f"`{name}`", f"{cover_snr_db:g} dB", *cells)


def impute_from_reports(path: Path, gains: np.ndarray) -> np.ndarray:
    """Write each user's strongest cells of `gains` [user, station] to `path`, and read the gains back."""
    lines = (
        f"{user},{cell},{10 * np.log10(user_gains[cell]):.2f}"
        for user, user_gains in enumerate(gains)
        for cell in np.argsort(-user_gains)[:REPORTED_CELL_COUNT]
    )
    path.write_text("\n".join(["ue,cell,gain_db", *lines]))
    dataset = open_channel_file(path, ReadRequest())
    assert isinstance(dataset, MeasurementDataset) and dataset.station_count == gains.shape[1]
    return dataset.points.gains.get_gains(np.arange(len(gains)))


def score_imputation(options: Namespace) -> None:
    """Score the same umi drops and fading with all gains, and with the weak ones imputed or zeroed."""
    directory, schemes = options.scratch_directory, ("static", "pretrained")
    popa_tf.simulate(directory / "umi.npz", {"scenario": "umi"}, slots=1, drops=IMPUTATION_DROP_COUNT, seed=7)
    with np.load(directory / "umi.npz") as file:
        true_gains, limits = file["large_scale"], {name: file[name] for name in ("p_max_w", "noise_w")}
    drop_count, station_count, _ = true_gains.shape
    imputed = impute_from_reports(directory / "umi.csv", true_gains.swapaxes(1, 2).reshape(-1, station_count))
    is_reported = true_gains >= np.sort(true_gains, axis=1)[:, [-REPORTED_CELL_COUNT]]
    variants = {
        "The whole matrix": true_gains,
        f"{REPORTED_CELL_COUNT} cells, the rest filled in": imputed.reshape(drop_count, -1, station_count).mT,
        f"{REPORTED_CELL_COUNT} cells, the rest absent": true_gains * is_reported,
    }
    print_header("`umi`, geometric mean SE", "`scheduled`", *(f"Gain of `{name}`" for name in schemes))
    path = directory / "variant.npz"
    for label, gains in variants.items():
        np.savez(path, gains=gains, gains_axes="drop,station,user", gains_unit="linear", **limits)
        config = {"channels": path, "slot_s": 0.005, "doppler_hz": 16.7, **FAIR_KEYS}
        scores = popa_tf.compare(
            schemes=["scheduled", *schemes], config=config, drops=drop_count, slots=100
        ).schemes
        reference_se = scores["scheduled"]["geomean_se"]
        cells = (f"{100 * (scores[name]['geomean_se'] / reference_se - 1):.1f}%" for name in schemes)
        print_row(label, f"{reference_se:.3f}", *cells)
