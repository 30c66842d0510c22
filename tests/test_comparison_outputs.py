"""A comparison as a terminal table, JSON, files, figures and a notebook's display."""

import copy
import csv
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex

import popa_tf
from popa_cli import display
from popa_cli.compare import print_comparison
from popa_tf import PopaError
from popa_tf.figures import style

SAVED_RUNS_DIRECTORY = Path(__file__).parent / "saved/format1"
SMALL = {"drops": 3, "slots": 8}


@pytest.fixture(scope="module")
def result():
    runs = {
        "a run with a name as long as a researcher would give": SAVED_RUNS_DIRECTORY / "site",
        "other": SAVED_RUNS_DIRECTORY / "cooperative",
    }
    return popa_tf.compare(runs, ["max", "static", "fp"], **SMALL)


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"objective": "fair"},
        {"objective": "min-rate"},
        {"objective": "fair", "bandwidth_hz": 2e8, "bands": 8},
        {
            "scenario": "macro",
            "users_per_cell": 2,
            "access": "scheduled",
            "bandwidth_hz": 1e8,
            "load_mbps": 50,
        },
    ],
)
def test_table_fits_80_columns_in_ranking_order(config, monkeypatch):
    names = ["max", "round-robin", "fp-delayed", "search"]
    result = popa_tf.compare(schemes=names, config=config | {"cells": 3}, drops=3, slots=30)
    monkeypatch.setattr(display.stdout_console, "width", 80)
    with display.stdout_console.capture() as printed:
        print_comparison(result)
    lines = printed.get().splitlines()
    rows = [line.split() for line in lines if line.partition(" ")[0] in names]
    assert max(map(len, lines)) <= 80
    assert rows == [" ".join(row).split() for row in result.table().rows]
    assert [row[0] for row in rows] == result.ranking


def test_stdout_contains_only_json(run_popa, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import popa_tf\n@popa_tf.scheme(sees='local')\ndef half(view):\n    print('hello')\n    return 0.5\n"
    )
    process = run_popa(
        "compare", "--scheme", "mine:half", "--scheme", "max", "--drops", "1", "--slots", "3", "--json"
    )
    printed, direct = json.loads(process.stdout), popa_tf.compare(schemes=["max"], drops=1, slots=3)
    assert list(printed) == ["config", "schemes", "notes"]
    assert printed["notes"] == direct.notes != []
    assert printed["schemes"]["max"] | {"decision_us": 0} == direct.schemes["max"] | {"decision_us": 0}
    assert printed["schemes"]["half"]["rivals"][0]["rival"] == "max"


def test_run_names_are_escaped_in_every_output(run_popa, tmp_path):
    name = "=[bold]$x^^$<i>"
    shutil.copytree(SAVED_RUNS_DIRECTORY / "site", tmp_path / name)
    assert name in run_popa("compare", name, "--scheme", "max", "--drops", "3", "--out", "out").stdout
    assert f"\n'{name}," in (tmp_path / "out/summary.csv").read_text()
    assert r"\$x\textasciicircum{}" in (tmp_path / "out/table.tex").read_text()
    assert "<i>" not in popa_tf.compare(tmp_path / name, ["max"], **SMALL)._repr_html_()


def test_named_station_powers_appear_in_csv_and_map(tmp_path):
    (tmp_path / "sites.csv").write_text(
        "name,lat,lon,power_dbm\nMill,50,8,40\nKirk,50.01,8,43\nQuay,50,8.02,46\n"
    )
    config = {"sites": tmp_path / "sites.csv", "scenario": "macro"}
    result = popa_tf.compare(schemes=["max"], config=config, out=tmp_path / "out", **SMALL)
    with (tmp_path / "out/powers.csv").open() as file:
        power_dbm = {row["name"]: float(row["mean_power_dbm"]) for row in csv.DictReader(file)}
    assert power_dbm == pytest.approx({"Mill": 40, "Kirk": 43, "Quay": 46})
    labels = {text.get_text() for text in result.figures()["map"].axes[0].texts}
    assert labels == {"Mill\n40 dBm", "Kirk\n43 dBm", "Quay\n46 dBm"}
    assert "sites.csv" in repr(result).partition("Scored on")[0]


def test_save_replaces_outputs_atomically_and_keeps_user_files(
    result, tmp_path, monkeypatch, save_paper_file
):
    def read_files():
        return {path.name: path.read_bytes() for path in out.iterdir() if path.is_file()}

    out = tmp_path / "out"
    monkeypatch.setattr(
        style, "save_figure", lambda figure, stem: stem.with_suffix(".png").write_text("drawn")
    )
    result.save(out)
    (out / "mine.txt").write_text("mine")
    first = read_files()
    assert {"map.png", "learning.png"} < set(first)

    other = popa_tf.compare(schemes=["max"], config=save_paper_file(np.full((5, 2, 2), 1e-9)))
    with monkeypatch.context() as failing, pytest.raises(ZeroDivisionError):
        failing.setattr(style, "save_figure", lambda figure, stem: 1 / 0)
        other.save(out)
    assert read_files() == first
    other.save(out)
    assert set(first) - set(read_files()) == {"map.png", "learning.png"}


def test_conflicting_user_file_is_rejected_before_scoring(tmp_path):
    (tmp_path / "links.csv").write_text("mine")
    progress = []
    with pytest.raises(PopaError, match=r"links\.csv was not written by popa"):
        popa_tf.compare(schemes=["max"], out=tmp_path, progress=progress.append, **SMALL)
    assert (progress, (tmp_path / "links.csv").read_text()) == ([], "mine")


def test_progress_increases_monotonically_to_one():
    progress = []
    popa_tf.compare(schemes=["max", "fp"], progress=progress.append, **SMALL)
    assert progress == sorted(progress) and progress[0] < 0.5 and progress[-1] == pytest.approx(1)


def test_figures_share_colours_and_order_and_are_not_clipped(result):
    figures = result.figures()
    bars = figures["se"].axes[0]
    assert [label.get_text().replace("\n", " ") for label in bars.get_yticklabels()] == result.ranking
    colours = dict(zip(result.ranking, (to_hex(bar.get_facecolor()) for bar in bars.patches), strict=True))
    assert len(set(colours.values())) == len(colours)
    for stem in ("cdf", "learning"):
        lines = figures[stem].axes[0].lines
        assert lines and all(to_hex(line.get_color()) == colours[line.get_gid()] for line in lines)
    for figure in figures.values():
        FigureCanvasAgg(figure).draw()
        content, page = figure.get_tightbbox(), figure.bbox_inches
        assert content.x0 >= 0 and content.y0 >= 0 and content.x1 <= page.x1 and content.y1 <= page.y1


def test_learning_curves_on_different_channels_are_shifted_to_zero(result):
    assert [line.get_ydata()[-1] for line in result.figures()["learning"].axes[0].lines] == [0, 0]
    comparable = popa_tf.compare(
        {"a": SAVED_RUNS_DIRECTORY / "site", "b": SAVED_RUNS_DIRECTORY / "site"}, ["max"], **SMALL
    )
    assert all(line.get_ydata()[-1] > 1 for line in comparable.figures()["learning"].axes[0].lines)


def test_comparison_repr_frame_pickle_and_deepcopy(result):
    assert len(repr(result)) < 2500
    assert result._repr_html_().count("<tr>") == 1 + len(result.schemes)
    frame = result.to_frame()
    assert list(frame.index) == result.ranking
    assert frame.loc["max", "mean_se"] == result.schemes["max"]["mean_se"]
    for clone in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert clone.to_json() == result.to_json()
        assert set(clone.figures()) == {"se", "cdf", "learning", "map"}


def test_map_labels_do_not_overlap():
    config = {"scenario": "d2d", "cells": 20, "deployment_seed": 1}
    figure = popa_tf.compare(schemes="max", config=config, drops=2, slots=2).figures()["map"]
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) == 20 and all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_run_config_file_selects_the_compared_network(run_popa):
    run = popa_tf.Run(Path(__file__).parent / "saved/format1/site")
    arguments = "--scheme", "max", "--drops", 2, "--slots", 2, "--json"
    printed = json.loads(run_popa("compare", "--config", run.path / "config.toml", *arguments).stdout)
    assert printed["config"]["cells"] == run.config.cells != 16 and list(printed["schemes"]) == ["max"]
