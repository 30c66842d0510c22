"""Print every rate figure as Markdown tables, on channels that were used for no training or validation."""

from argparse import ArgumentParser
from pathlib import Path

import calibration
import measurements
import policies
import search_quality
from timing import run_parts

PARTS = {
    "traffic": policies.score_traffic,
    "published": policies.score_published_channels,
    "paper": policies.score_paper_network,
    "robustness": policies.score_robustness,
    "seeds": policies.score_training_seeds,
    "transfer": policies.score_transfer,
    "radio_map": measurements.score_radio_map,
    "unreported": measurements.score_imputation,
    "search": search_quality.score_search,
    "unbeaten": search_quality.score_baselines_against_search,
    "calibration": calibration.compare_with_3gpp,
    "literature": calibration.compare_with_literature,
}

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, metavar="DIR", help="cache the trained runs in this directory")
    parser.add_argument("--optima", type=Path, nargs=2, metavar=("H5", "CSV"), help="see docs/results.md")
    parser.add_argument("--calibration", type=Path, metavar="CSV", help="3GPP's; see docs/results.md")
    parser.add_argument("--calibration-figure", type=Path, metavar="PNG", help="the figure's output path")
    parser.add_argument("--radio-map", type=Path, metavar="NPZ", help="linear gains [station, y, x]")
    run_parts(PARTS, parser)
