"""A comparison as a table with its caption lines, shared by the terminal, notebooks and LaTeX."""

import math
import statistics
from collections.abc import Sequence

from popa_tf.evaluation.columns import COLUMNS
from popa_tf.evaluation.results import ComparisonResults, get_csi_label
from popa_tf.io.tables import ResultTable
from popa_tf.network import convert_watts_to_dbm
from popa_tf.readers.summary import format_count

MAX_PLAN_TEXT_LENGTH = 480

# By the column that ranks: the columns that follow it, as many as fit in 80 characters.
_SHOWN_COLUMNS = {
    "mean_se": ("pct_best", "pct_fp", "p5_se", "starved_share", "mean_power_w", "decision_us"),
    "geomean_se": ("pct_best", "mean_se", "p5_se", "starved_share", "mean_power_w", "decision_us"),
    "user_mbps": ("pct_best", "p5_user_mbps", "busy_share", "starved_share", "mean_power_w", "decision_us"),
}
_LEGENDS = {
    "mean_se": "SE is in bit/s/Hz per link",
    "geomean_se": "Ranked by the geometric mean of the links' SE, in bit/s/Hz",
    "user_mbps": "Ranked by users' throughput while they have data, in Mbit/s",
}


def create_table(results: ComparisonResults) -> ResultTable:
    """Return a table with one row per scheme, best first."""
    columns, names = _select_columns(results), results.ranking
    cells = [
        names,
        _format_ranked_column(results),
        *(_format_column(column, [results.schemes[name][column] for name in names]) for column in columns),
        [_format_csi(results, name) for name in names],
    ]
    header = ["scheme", *(COLUMNS[column].header for column in (results.ranked_by, *columns)), "knows"]
    caption = " ".join([*results.config["read"], *format_heading(results), format_legend(results)])
    notes = [*format_differences(results), *format_plans(results), *results.notes]
    return ResultTable(header, list(zip(*cells, strict=True)), (0, len(header) - 1), caption, notes)


def format_heading(results: ComparisonResults) -> list[str]:
    """Return the lines that describe the network, the scored channels and any handovers."""
    config, network = results.config, results.setting.network
    lines = [f"{network.format_summary()}.", f"Scored on {config['scored_on']}."]
    if (handover_count := next(iter(results.schemes.values())).get("handovers")) is not None:
        user_minutes = network.user_count * config["drops"] * config["slots"] * network.slot_s / 60
        rate = handover_count / user_minutes
        lines.append(f"{format_count(handover_count, 'handover')}, or {rate:.2g} a minute for each user.")
    return lines


def format_legend(results: ComparisonResults) -> str:
    """Return the line that explains the column that ranks."""
    suffix = " Best is search." if "pct_best" in _select_columns(results) else ""
    return f"{_LEGENDS[results.ranked_by]}, with its 95% interval.{suffix}"


def format_differences(results: ComparisonResults) -> list[str]:
    """Return a line for each paired difference in `results.rivals`."""
    unit, lines = COLUMNS[results.ranked_by].unit, []
    for name, differences in results.rivals.items():
        for paired in differences:
            decimals = _count_decimals_with_intervals([paired.difference], [paired.ci95], digit_count=2)
            pair = f"{name} less {paired.rival} ({_format_csi(results, paired.rival)})"
            line = f"{pair}: {paired.difference:+.{decimals}f}"
            if paired.ci95 is None:
                lines.append(f"{line} {unit}, with no interval.")
            else:
                suffix = "" if paired.significant else ", not significant"
                lines.append(f"{line} ± {paired.ci95:.{decimals}f} {unit}{suffix}.")
    return lines


def format_plans(results: ComparisonResults) -> list[str]:
    """Return a line for each fixed plan, with its powers or, if there are too many, their file's name."""
    network, lines = results.setting.network, []
    station_names = network.station_names or [f"#{station}" for station in range(network.station_count)]
    for name, score in results.scores.items():
        if score.plan_w is None:
            continue
        levels = (f"{convert_watts_to_dbm(set_w):.1f}" if set_w > 0 else "off" for set_w in score.plan_w)
        text = ", ".join(map(" ".join, zip(station_names, levels, strict=True)))
        if len(text) <= MAX_PLAN_TEXT_LENGTH:
            lines.append(f"{name} sets, in dBm: {text}.")
        else:
            lines.append(f"The powers that {name} sets are in powers.csv, once the results are saved.")
    return lines


def _select_columns(results: ComparisonResults) -> list[str]:
    """Return the columns shown after the one that ranks, omitting those that have no values."""
    available, columns = results.schemes[results.ranking[0]], list(_SHOWN_COLUMNS[results.ranked_by])
    if "miss_share" in available:
        columns[2] = "miss_share"
    elif "user_mbps" in available and results.ranked_by == "geomean_se":
        columns[1:3] = ["user_mbps", "p5_user_mbps"]
    elif "user_mbps" in available and results.ranked_by == "mean_se":
        columns[2] = "user_mbps"
    return [column for column in columns if any(row[column] is not None for row in results.schemes.values())]


def _format_csi(results: ComparisonResults, name: str) -> str:
    return get_csi_label(results.csi[name], results.setting.network.measurement.delay_slots > 0).short


def _format_ranked_column(results: ComparisonResults) -> list[str]:
    estimates = [results.estimates[name][results.ranked_by] for name in results.ranking]
    values = [estimate.value for estimate in estimates]
    half_widths = [estimate.ci95 for estimate in estimates]
    decimals = _count_decimals_with_intervals(values, half_widths)
    suffixes = ["" if half_width is None else f" ± {half_width:.{decimals}f}" for half_width in half_widths]
    width = max(map(len, suffixes))
    return [
        "" if value is None else f"{value:.{decimals}f}{suffix:<{width}}"
        for value, suffix in zip(values, suffixes, strict=True)
    ]


def _format_column(column: str, values: Sequence[float | None]) -> list[str]:
    if column == "decision_us":
        return ["" if value is None else _format_duration(value) for value in values]
    decimals = 1 if column.startswith("pct_") else min(_count_decimals(values), 2 if column == "p5_se" else 4)
    format_spec = ".0%" if column.endswith("_share") else f".{decimals}f"
    return ["" if value is None else format(value, format_spec) for value in values]


def _count_decimals(values: Sequence[float | None], digit_count: int = 3) -> int:
    """Return the decimals, at most 6, that give the largest value `digit_count` significant digits."""
    largest = max((abs(value) for value in values if value), default=1.0)
    return min(6, max(0, digit_count - 1 - math.floor(math.log10(largest))))


def _count_decimals_with_intervals(
    values: Sequence[float | None], half_widths: Sequence[float | None], digit_count: int = 3
) -> int:
    """Add up to two decimals to those of `values`, so that the median half-width does not round to zero."""
    decimals = _count_decimals(values, digit_count)
    if nonzero := [half_width for half_width in half_widths if half_width]:
        return min(max(decimals, _count_decimals([statistics.median(nonzero)], 1)), decimals + 2)
    return decimals


def _format_duration(duration_us: float) -> str:
    rounded_us = float(f"{duration_us:.2g}") if duration_us >= 1 else round(duration_us, 1)
    if rounded_us >= 1e6:
        return f"{rounded_us / 1e6:g} s"
    return f"{rounded_us / 1e3:g} ms" if rounded_us >= 1e3 else f"{rounded_us:g} µs"
