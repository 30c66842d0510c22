"""Compare the scenarios with published figures: 3GPP's calibration of umi and uma, and the literature's."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import published_traces
from timing import print_header, print_row

import popa_tf
import rust_channel as rc
from popa_tf.figures import style
from popa_tf.sources.network_setup import create_network_setup

DROP_COUNT = 200
TOLERANCE_DB = 0.5
SCENARIOS = {"umi": ("UMi", "#0072B2"), "uma": ("UMa", "#D55E00")}
"""Each scenario's name in 3GPP's table, and its colour."""
METRICS = {"coupling_gain_db": "Coupling gain", "sinr_db": "SINR", "sir_db": "SIR"}


def simulate_metrics(scenario: str) -> dict[str, np.ndarray]:
    """Return each user's `METRICS` in dB, with no fading and every sector at full power."""
    setup = create_network_setup(popa_tf.Config(scenario=scenario))
    network, drops = setup.network, setup.source.drops.draw_drops("test", 0, range(DROP_COUNT))
    is_serving = drops.serving[:, None] == np.arange(network.station_count)[:, None]
    signal, interference = (
        drops.large_scale.sum(axis=1, where=mask).ravel() for mask in (is_serving, ~is_serving)
    )
    ratios = signal, signal / (interference + network.noise_w / network.p_max_w[0]), signal / interference
    return {name: 10 * np.log10(ratio) for name, ratio in zip(METRICS, ratios, strict=True)}


def plot_calibration(
    simulated: dict[str, dict[str, np.ndarray]], published: dict[str, np.ndarray], path: Path
) -> None:
    percentiles = np.linspace(0.5, 99.5, 199)
    with style.create_figure(width_inches=2 * style.COLUMN_WIDTH_INCHES) as (figure, default_axes):
        default_axes.remove()
        panels = figure.subplots(1, 2, sharey=True)
        for axes, metric in zip(panels, ("coupling_gain_db", "sinr_db"), strict=True):
            for scenario, (_, colour) in SCENARIOS.items():
                rows = published[scenario]
                minimum, mean, maximum = (
                    rows[f"{metric}_{statistic}"] for statistic in ("min", "mean", "max")
                )
                values_db = np.percentile(simulated[scenario][metric], percentiles)
                axes.plot(values_db, percentiles, color=colour, label=scenario)
                axes.errorbar(
                    mean,
                    rows["cdf_percent"],
                    xerr=(mean - minimum, maximum - mean),
                    fmt="o",
                    color=colour,
                    markerfacecolor="white",
                    elinewidth=0.8,
                    capsize=2,
                    label=f"{scenario}: mean and range of 21 companies",
                )
            axes.set(xlabel=f"{METRICS[metric]} (dB)", ylim=(0, 100))
        panels[0].set_ylabel("Users below (%)")
        panels[1].set_xlim(-15, 30)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        figure.savefig(path, dpi=150)


def compare_with_3gpp(options: Namespace) -> None:
    if not options.calibration:
        print("\n3GPP's calibration needs --calibration.")
        return
    table = np.genfromtxt(options.calibration, delimiter=",", names=True, dtype=None, encoding="utf-8")
    published = {scenario: table[table["scenario"] == name] for scenario, (name, _) in SCENARIOS.items()}
    simulated = {scenario: simulate_metrics(scenario) for scenario in SCENARIOS}
    print_header(
        f"{DROP_COUNT} drops, at 11 percentiles",
        "Farthest from the companies' mean",
        "Farthest outside their range",
        f"Within {TOLERANCE_DB} dB of it",
    )
    for scenario, rows in published.items():
        for metric, label in METRICS.items():
            values_db = np.percentile(simulated[scenario][metric], rows["cdf_percent"])
            excess_db = np.maximum(rows[f"{metric}_min"] - values_db, values_db - rows[f"{metric}_max"]).clip(
                0
            )
            max_error_db = abs(values_db - rows[f"{metric}_mean"]).max()
            count_cell = f"{(excess_db <= TOLERANCE_DB).sum()} of {len(rows)}"
            print_row(
                f"`{scenario}`, {label}", f"{max_error_db:.2f} dB", f"{excess_db.max():.2f} dB", count_cell
            )
    if options.calibration_figure:
        plot_calibration(simulated, published, options.calibration_figure)


def format_sum_rate(scores: dict[str, float], link_count: int) -> str:
    return f"{link_count * scores['mean_se']:.2f} ± {link_count * scores['ci95']:.2f}"


def compare_link_schedulers() -> None:
    """Follow Cui, Shen and Yu: schedule links with no fading, and score them with a 6 dB gap to capacity."""
    setup = create_network_setup(popa_tf.Config(scenario="d2d"))
    gains, network = setup.source.drops.draw_drops("test", 0, range(2000)).large_scale, setup.network

    def compute_mean_se(power_w: np.ndarray) -> float:
        return np.log2(1 + rc.sinr(gains, power_w, network.noise_w) / 10**0.6).mean()

    problem = gains, network.p_max_w, network.noise_w
    fplinq_se = compute_mean_se(rc.fplinq(*problem))
    for name, power_w, published in (("greedy", rc.greedy(*problem), 98), ("max", network.p_max_w, 54)):
        percentage = f"{100 * compute_mean_se(power_w) / fplinq_se:.1f}"
        print_row("`d2d`, no fading", f"`{name}`, % of `fplinq`", percentage, published)


def compare_with_literature(options: Namespace) -> None:
    """Sun and others give the Gaussian figure, Shen and others those of d2d, and Nasir and Guo the rest."""
    print_header("Network", "Figure", "Ours", "Published")
    scores = popa_tf.compare(schemes=["wmmse"], config={"scenario": "gaussian"}).schemes["wmmse"]
    print_row("`gaussian`, 10 links", "Sum rate of `wmmse`", format_sum_rate(scores, 10), "about 2.8")
    config = {"scenario": "d2d", "side_m": 1000, "shadowing_db": 8}
    scores = popa_tf.compare(schemes=["wmmse"], config=config, drops=2000, slots=1).schemes["wmmse"]
    print_row(
        "`d2d`, 1,000 m, 8 dB of shadowing", "Sum rate of `wmmse`", format_sum_rate(scores, 50), "200.2"
    )
    compare_link_schedulers()
    for (cell_count, user_count), published in published_traces.MOBILE_RESULTS.items():
        path = published_traces.get_trace_file(options.scratch_directory, cell_count, user_count)
        config = {"channels": path, "access": "simultaneous", "sinr_cap_db": 30}
        scores = popa_tf.compare(schemes=["max", "fp"], config=config).schemes
        label = f"Nasir and Guo's {cell_count} cells, {user_count} moving users"
        for name, published_name in (("max", "max"), ("fp", "wmmse")):
            print_row(
                label, f"SE of `{name}`", f"{scores[name]['mean_se']:.3f}", f"{published[published_name]:.2f}"
            )
