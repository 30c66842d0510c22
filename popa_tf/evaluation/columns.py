"""The columns of a comparison, and their estimation from scores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from popa_tf.evaluation.statistics import Estimate, estimate_geometric_mean, estimate_masked_mean
from popa_tf.network import Network
from popa_tf.schemes.score import Score

STARVATION_THRESHOLD_SE = 0.01


@dataclass(frozen=True)
class Column:
    header: str
    """For a table."""
    label: str
    """For a figure's axis."""
    unit: str = ""


COLUMNS = {
    "mean_se": Column("mean SE", "Spectral efficiency (bit/s/Hz per link)", "bit/s/Hz"),
    "ci95": Column("±", "95% half-width of the mean SE (bit/s/Hz)", "bit/s/Hz"),
    "pct_fp": Column("% of FP", "Mean SE (% of FP's)", "%"),
    "p5_se": Column("5th pct", "5th-percentile SE (bit/s/Hz)", "bit/s/Hz"),
    "geomean_se": Column("geomean SE", "Geometric mean of SE (bit/s/Hz)", "bit/s/Hz"),
    "decision_us": Column("time", "Time for one decision (µs)", "µs"),
    "vs_fp_se": Column("less FP", "Mean SE less FP's (bit/s/Hz)", "bit/s/Hz"),
    "vs_fp_ci95": Column("±", "95% half-width of the difference from FP (bit/s/Hz)", "bit/s/Hz"),
    "pct_best": Column("% of best", "% of search", "%"),
    "starved_share": Column("starved", "Share of users starved"),
    "mean_power_w": Column("power (W)", "Mean power of a station (W)", "W"),
    "miss_share": Column("missed", "Share of users under their target"),
    "user_mbps": Column("mean Mbit/s", "Mean user throughput (Mbit/s)", "Mbit/s"),
    "p5_user_mbps": Column("5th Mbit/s", "5th-percentile user throughput (Mbit/s)", "Mbit/s"),
    "busy_share": Column("busy", "Share of time with data waiting"),
    "geomean_ci95": Column("±", "95% half-width of the geometric mean (bit/s/Hz)", "bit/s/Hz"),
    "user_mbps_ci95": Column("±", "95% half-width of the mean throughput (Mbit/s)", "Mbit/s"),
    "handovers": Column("handovers", "Handovers"),
}
INTERVAL_COLUMNS = {"mean_se": "ci95", "vs_fp_se": "vs_fp_ci95", "geomean_se": "geomean_ci95"}
"""The name of a column's 95% half-width, if it is not NAME_ci95. It is reported if `COLUMNS` has it."""


def estimate_columns(score: Score, network: Network, user_reuse: float) -> dict[str, Estimate]:
    """Return the estimates, by column, that depend on only one scheme's `score`.

    Users drawn from a finite pool share its sampling error, so intervals are scaled by √(1 + `user_reuse`).
    """
    users, samples, objective = score.user_results, score.sample_results, network.objective
    estimates = {
        "mean_se": Estimate(float(users.se.mean(dtype=np.float64)), score.sample_se),
        "p5_se": Estimate(float(np.percentile(users.se, 5))),
        "geomean_se": estimate_geometric_mean(users.se, samples.se, objective.geomean_floor_se),
        "starved_share": estimate_masked_mean(users.active_se < STARVATION_THRESHOLD_SE, users.had_data),
        "mean_power_w": Estimate(float(score.station_w.mean()), score.sample_power_w),
    }
    estimates |= {column: Estimate(value) for column, value in objective.compute_columns(users).items()}
    if network.bandwidth_hz is not None:
        estimates |= _estimate_throughputs(score, network.bandwidth_hz / 1e6)
    if users.activity is not None and samples.activity is not None:
        estimates["busy_share"] = Estimate(float(users.activity.mean()), samples.activity.mean(axis=1))
    interval_scale = math.sqrt(1 + user_reuse)
    return {column: estimate.scale_interval(interval_scale) for column, estimate in estimates.items()}


def _estimate_throughputs(score: Score, bandwidth_mhz: float) -> dict[str, Estimate]:
    users, samples = score.user_results, score.sample_results
    active_se, had_data = users.active_se, users.had_data
    mean = estimate_masked_mean(bandwidth_mhz * active_se.astype(np.float64), had_data)
    if mean.value is None:
        return {"user_mbps": mean, "p5_user_mbps": mean}
    if users.activity is None or samples.activity is None:
        mean = Estimate(mean.value, bandwidth_mhz * score.sample_se)
    elif score.has_fixed_users:
        # Each user's throughput is a ratio of two means over the samples, which the delta method linearises.
        residuals = (samples.se - active_se * samples.activity)[:, had_data[0]]
        influence = (residuals / users.activity[had_data]).mean(axis=1)
        mean = Estimate(mean.value, mean.value + bandwidth_mhz * influence)
    fifth_percentile = Estimate(bandwidth_mhz * float(np.percentile(active_se[had_data], 5)))
    return {"user_mbps": mean, "p5_user_mbps": fifth_percentile}


def create_row(estimates: Mapping[str, Estimate], **values: float | None) -> dict[str, float | None]:
    """Return the values and interval half-widths of `estimates`, with `values`, in the order of `COLUMNS`."""
    for column, estimate in estimates.items():
        values[column] = estimate.value
        if (interval_column := INTERVAL_COLUMNS.get(column, f"{column}_ci95")) in COLUMNS:
            values[interval_column] = estimate.ci95
    return {column: values[column] for column in COLUMNS if column in values}
