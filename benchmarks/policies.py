"""Score `cooperative`, trained for each network, and `pretrained` against the baselines."""

from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import published_traces
from timing import print_header, print_row
from training import get_trained_run

import popa_tf
import rust_channel as rc

type Keys = dict[str, Any]


class PaperCase(NamedTuple):
    training_keys: Keys
    scoring_overrides: Keys
    drop_count: int
    slot_count: int


POLICIES = "cooperative", "pretrained"
MACRO: Keys = {"scenario": "macro"}
MOVING_USERS = MACRO | {"cells": 10, "users_per_cell": 3, "speed_kmh": [0, 9], "association": "strongest"}
TRAFFIC_SLOT_COUNT = 4000
TRAFFIC_CASES = {
    "`macro`, 16 cells of 3 users, 15 Mbit/s on 10 MHz": (
        MACRO
        | {"cells": 16, "users_per_cell": 3, "access": "scheduled", "association": "strongest"}
        | {"objective": "fair", "bandwidth_hz": 10e6, "load_mbps": 15},
        24,
    ),
    "`umi`, 17 Mbit/s on 20 MHz": ({"scenario": "umi", "load_mbps": 17}, 8),
}
"""Each network's keys and drop count."""
PAPER_CASES = {
    "16 cells": PaperCase({}, {}, 300, 32),
    "256 cells, trained on 16": PaperCase({}, {"cells": 256}, 20, 16),
    "`delay_slots=0`": PaperCase({"delay_slots": 0}, {}, 300, 16),
    "`clarke` fading at 5 Hz": PaperCase({"fading": "clarke", "doppler_hz": 5}, {}, 150, 64),
    "`fair`, 30 dB cap": PaperCase({"objective": "fair", "sinr_cap_db": 30}, {}, 40, 400),
    "`fair`, no cap": PaperCase({"objective": "fair"}, {}, 40, 400),
}


def compare_policies(
    run: Path, baselines: list[Any], config: Keys | popa_tf.Config, **sizes: int
) -> popa_tf.Comparison:
    return popa_tf.compare(run, ["pretrained", *baselines], config, **sizes)


def score_published_channels(options: Namespace) -> None:
    """Score on Nasir and Guo's test channels. Training uses only their path loss, powers and sizes."""
    names = (*POLICIES, "fp-delayed", "fp")
    print_header("Nasir and Guo's channels, SE", *map("`{}`".format, names), "Their policy")

    def print_scores(label: str, run: Path, path: Path, published_se: float, **keys: Any) -> None:
        config = popa_tf.Config(channels=path, sinr_cap_db=30, **keys)
        scores = compare_policies(run, ["fp-delayed", "fp"], config).schemes
        print_row(label, *(f"{scores[name]['mean_se']:.3f}" for name in names), f"{published_se:.2f}")

    for (cell_count, user_count), published in published_traces.MOBILE_RESULTS.items():
        path = published_traces.get_trace_file(options.scratch_directory, cell_count, user_count)
        run = get_trained_run(options, "cooperative", **MOVING_USERS)
        label = f"{cell_count} cells, {user_count} moving users"
        print_scores(label, run, path, published["policy"], access="simultaneous")
    for (cell_count, user_count, band_count), published in published_traces.MULTIBAND_RESULTS.items():
        path = published_traces.get_trace_file(options.scratch_directory, cell_count, user_count, band_count)
        sizes = {"cells": cell_count, "users_per_cell": user_count // cell_count, "bands": band_count}
        for delay_slots, csi_label in ((0, "current gains"), (1, "past slots")):
            keys: Keys = {"access": "one-band", "delay_slots": delay_slots}
            run = get_trained_run(options, "cooperative", **MACRO, **sizes, **keys)
            label = f"{cell_count} cells, {user_count} users, {band_count} bands, {csi_label}"
            print_scores(label, run, path, published["policy"], **keys)


@popa_tf.scheme(sees="past", name="late_itlinq")
def run_delayed_itlinq(view: popa_tf.View) -> np.ndarray:
    """Run `itlinq`, which has the highest mean rate on `umi`, on delayed global CSI."""
    problem = view.gains, view.p_max_w, view.noise_w, view.weights
    return rc.itlinq(*problem, serving=view.serving, access=view.access)


def score_traffic(options: Namespace) -> None:
    baselines = ["scheduled", "static", run_delayed_itlinq, "planner", "itlinq", "search"]
    for label, (keys, drop_count) in TRAFFIC_CASES.items():
        run = get_trained_run(options, "cooperative", **keys)
        result = compare_policies(run, baselines, {}, drops=drop_count, slots=TRAFFIC_SLOT_COUNT)
        reference = result.schemes["scheduled"]
        print_header(
            label, "Mean user, Mbit/s", "Over `scheduled`", "5th percentile", "Over `scheduled`", "Power, W"
        )
        for name in ("scheduled", "static", "late_itlinq", *POLICIES, "planner", "itlinq", "search"):
            scores, cells = result.schemes[name], []
            for column in ("user_mbps", "p5_user_mbps"):
                cells += [f"{scores[column]:.2f}", f"{scores[column] / reference[column]:.2f}×"]
            print_row(f"`{name}`", *cells, f"{scores['mean_power_w']:.2f}")
        utilisation = reference["mean_power_w"] / result.setting.network.p_max_w.mean()
        print(f"\nUnder `scheduled`, stations send in {utilisation:.0%} of slots.")
        print(f"{drop_count} drops of {TRAFFIC_SLOT_COUNT:,} slots.")


def score_paper_network(options: Namespace) -> None:
    baselines = ["round-robin", "fp-delayed", "static", "planner", "search"]
    names = (*POLICIES, *baselines)
    print_header("The paper's network, % of FP", "`fp`", *map("`{}`".format, names))
    for label, case in PAPER_CASES.items():
        run = get_trained_run(options, "cooperative", **case.training_keys)
        result = compare_policies(
            run, ["fp", *baselines], case.scoring_overrides, drops=case.drop_count, slots=case.slot_count
        )
        se = {name: scores[result.ranked_by] for name, scores in result.schemes.items()}
        print_row(label, f"{se['fp']:.3f}", *(f"{100 * se[name] / se['fp']:.1f}" for name in names))


def score_robustness(options: Namespace) -> None:
    """Measure the loss from more delay or measurement error than in training, and from a single turn."""
    keys, drop_count = next(iter(TRAFFIC_CASES.values()))
    runs = {
        "cooperative": get_trained_run(options, "cooperative", **keys),
        "one turn": get_trained_run(options, "cooperative", **keys, turns=1, passes=1),
    }
    names = ("scheduled", *POLICIES, "one turn")
    print_header(
        "`macro` with traffic, mean user in Mbit/s", *map("`{}`".format, names[:-1]), "Trained with one turn"
    )
    for overrides in ({}, {"delay_slots": 2}, {"delay_slots": 6}, {"measurement_error_db": 3}):
        scores = popa_tf.compare(
            runs, ["scheduled", "pretrained"], overrides, drops=drop_count, slots=TRAFFIC_SLOT_COUNT
        ).schemes
        label = ", ".join(f"`{key}={value}`" for key, value in overrides.items()) or "As trained"
        print_row(label, *(f"{scores[name]['user_mbps']:.2f}" for name in names))


def score_training_seeds(options: Namespace) -> None:
    print_header("Five training seeds, same channels", "Mean % of FP", "Least", "Most")
    runs = {
        str(seed): get_trained_run(options, "cooperative", **({"seed": seed} if seed else {}))
        for seed in range(5)
    }
    scores = popa_tf.compare(runs, ["fp"], drops=300, slots=32).schemes
    percentages = [scores[name]["pct_fp"] for name in runs]
    print_row("`cooperative`", *(f"{statistic(percentages):.1f}" for statistic in (np.mean, min, max)))


def score_transfer(options: Namespace) -> None:
    """Score a policy trained on the paper's network on other networks, and show whether `compare` warns."""
    networks: dict[str, Keys] = {
        "2 cells": {"cells": 2},
        "`macro`": MACRO,
        "`hetnet`": {"scenario": "hetnet"},
        "`d2d`": {"scenario": "d2d"},
        "Noise of −20 dBm": {"noise_dbm": -20},
        "`fair`, 30 dB cap": {"objective": "fair", "sinr_cap_db": 30},
        "`macro`, 5 × 4, one of 4 bands": MACRO
        | {"cells": 5, "users_per_cell": 4, "bands": 4, "access": "one-band"},
    }
    run = get_trained_run(options, "cooperative")
    print_header(
        "% of `planner`", "`cooperative`, from the paper's network", "Warned", "`pretrained`", "`max`"
    )
    for label, keys in networks.items():
        slot_count = 200 if "objective" in keys else 32
        result = compare_policies(run, ["planner", "max"], keys, drops=16, slots=slot_count)
        se = {name: scores[result.ranked_by] for name, scores in result.schemes.items()}
        cells = [f"{100 * se[name] / se['planner']:.1f}" for name in (*POLICIES, "max")]
        is_warned = any(note.startswith("cooperative is far outside") for note in result.notes)
        print_row(label, cells[0], "Yes" if is_warned else "No", *cells[1:])
