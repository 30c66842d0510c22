"""The output files of a comparison."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any

from popa_tf.config import Config
from popa_tf.evaluation.results import ComparisonResults
from popa_tf.evaluation.table import create_table
from popa_tf.io.atomic import write_text_atomically
from popa_tf.io.output_directory import replace_output_files
from popa_tf.io.tables import write_csv, write_records
from popa_tf.network import convert_watts_to_dbm

FILE_NAMES = (
    "summary.json",
    "table.tex",
    *(f"{stem}.csv" for stem in ("summary", "samples", "links", "differences", "powers")),
    *(f"{stem}.{suffix}" for stem in ("se", "cdf", "learning", "map") for suffix in ("png", "pdf")),
)
DIFFERENCE_HEADER = ["scheme", "other", "difference_se", "ci95", "ranked_by", "difference", "difference_ci95"]


def replace_comparison_files(out: str | PathLike[str], config: Config) -> AbstractContextManager[Path]:
    """Validate the directory `out`, and yield a staging directory whose files replace its own on success."""
    return replace_output_files(out, "compare", FILE_NAMES, [config.channels, config.sites])


def write_comparison_files(results: ComparisonResults, directory: Path) -> None:
    """Write the files of `FILE_NAMES` that apply to `results` into `directory`."""
    from popa_tf.evaluation.figures import plot_comparison
    from popa_tf.figures.style import save_figure

    write_text_atomically(directory / "summary.json", results.to_json() + "\n")
    write_text_atomically(directory / "table.tex", create_table(results).to_latex())
    summary_records = [{"scheme": name, **row} for name, row in results.schemes.items()]
    write_records(directory / "summary.csv", summary_records)
    sample_rows = (
        [name, *row] for name, score in results.scores.items() for row in enumerate(score.sample_se.tolist())
    )
    write_csv(directory / "samples.csv", ["scheme", "sample", "se"], sample_rows)
    throughput_header = [] if results.setting.network.bandwidth_hz is None else ["mbps"]
    link_header = ["scheme", "drop", "link", "se", *throughput_header]
    write_csv(directory / "links.csv", link_header, _iter_link_rows(results))
    difference_rows = (
        [*pair, *results.difference(*pair), results.ranked_by, *results.difference(*pair, results.ranked_by)]
        for pair in combinations(results.schemes, 2)
    )
    write_csv(directory / "differences.csv", DIFFERENCE_HEADER, difference_rows)
    write_records(directory / "powers.csv", list(_iter_power_records(results)))
    for stem, figure in plot_comparison(results).items():
        save_figure(figure, directory / stem)


def _iter_link_rows(results: ComparisonResults) -> Iterator[list[Any]]:
    bandwidth_hz = results.setting.network.bandwidth_hz
    for name, score in results.scores.items():
        users = score.user_results
        active_se, had_data = users.active_se, users.had_data
        for drop, se in enumerate(users.se):
            columns = [se.tolist()]
            if bandwidth_hz is not None:
                throughputs_mbps = (active_se[drop] * bandwidth_hz / 1e6).astype(object)
                throughputs_mbps[~had_data[drop]] = None
                columns.append(throughputs_mbps.tolist())
            yield from ([name, drop, link, *row] for link, row in enumerate(zip(*columns, strict=True)))


def _iter_power_records(results: ComparisonResults) -> Iterator[dict[str, Any]]:
    network = results.setting.network
    for name, score in results.scores.items():
        for station, p_max_w in enumerate(network.p_max_w.tolist()):
            station_name = network.station_names[station] if network.station_names else None
            record = {"scheme": name, "station": station, "name": station_name, "p_max_w": p_max_w}
            for stem, station_w in (("mean_power", score.station_w), ("set_power", score.plan_w)):
                power_w = None if station_w is None else float(station_w[station])
                record[f"{stem}_w"] = power_w
                record[f"{stem}_dbm"] = float(convert_watts_to_dbm(power_w)) if power_w else None
            yield record
