import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import cloudpickle
import numpy as np
import pytest
from conftest import POPA_EXECUTABLE, SAVED_RUNS_DIRECTORY
from scipy import stats

import popa_tf
from popa_tf.errors import Argument, Message, PopaError
from popa_tf.notes import Note, NoteCode
from popa_tf.studies import study
from popa_tf.studies.aggregation import ChannelSampling, SchemeResult, average_seeds
from popa_tf.studies.reproduce import ReproductionGrid
from popa_tf.studies.sweep_result import SweepResult
from popa_tf.studies.worker import run_job

FORMAT_1_RUNS = SAVED_RUNS_DIRECTORY / "format1"
SMALL_SIZES = {"drops": 3, "slots": 4}


class InProcessExecutor:
    """An executor that avoids the start-up time of a worker process."""

    def run_jobs(self, jobs, output_directory, on_completion):
        for index, job in enumerate(jobs):
            on_completion(index, run_job(cloudpickle.dumps(job)))


@pytest.fixture
def run_sweep(tmp_path, monkeypatch):
    """A function that runs a small sweep into tmp_path/out, without figures."""
    monkeypatch.setattr(SweepResult, "figures", lambda self: {})
    defaults = {"seeds": 1, "executor": InProcessExecutor()} | SMALL_SIZES
    return lambda vary, **options: popa_tf.sweep(vary, tmp_path / "out", **defaults | options)


def read_csv(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def compute_half_width(samples):
    return stats.t.ppf(0.975, len(samples) - 1) * stats.sem(samples)


def test_killed_sweep_resumes_to_the_results_of_an_uninterrupted_one(run_popa, run_sweep, tmp_path):
    run_sweep({"cells": range(2, 32)}, schemes=["fp"])
    cells = ",".join(map(str, range(2, 32)))
    arguments = f"sweep --vary cells={cells} --seeds 1 --scheme fp --drops 3 --slots 4 --out killed".split()
    command = [POPA_EXECUTABLE, *arguments]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("2 of 30"))
        process.kill()
    mtimes_ns = {path: path.stat().st_mtime_ns for path in tmp_path.glob("killed/points/cells*.json")}
    skipped = re.search(r"(\d+) points were finished already", run_popa(*arguments).stdout)
    assert int(skipped[1]) >= len(mtimes_ns) >= 2
    assert all(path.stat().st_mtime_ns == mtime_ns for path, mtime_ns in mtimes_ns.items())
    assert read_csv(tmp_path / "out/sweep.csv") == read_csv(tmp_path / "killed/sweep.csv")


def test_trained_runs_are_reused_and_scored_on_identical_channels(run_sweep):
    options = {"config": {"cells": 3, "updates": 2}, "schemes": ["max"]}
    run_sweep({"preset": ["shared"]}, **options)
    result = run_sweep({"preset": ["shared", "site"]}, **options)
    assert result.skipped == 1 and [row["scheme"] for row in result.rows] == ["max", "shared", "max", "site"]
    expected = popa_tf.compare([], ["max"], {"cells": 3, "deployment_seed": 0}, **SMALL_SIZES)
    assert result.rows[0]["mean_se"] == result.rows[2]["mean_se"] == expected.schemes["max"]["mean_se"]


def test_scores_match_compare_and_a_failed_point_affects_no_other(run_sweep):
    options = {"runs": [FORMAT_1_RUNS / "site"], "schemes": [], "seeds": 2}
    cell_count = popa_tf.Run(FORMAT_1_RUNS / "site").config.cells
    result = run_sweep({"cells": [cell_count, 9]}, **options)
    expected = popa_tf.compare(FORMAT_1_RUNS / "site", [], **SMALL_SIZES, seed=1).schemes["site"]
    assert result.rows[-1]["mean_se"] == expected["mean_se"]
    assert sorted(result.failures) == ["cells=9 seed=0", "cells=9 seed=1"]
    with pytest.raises(PopaError, match="deployment") as caught:
        popa_tf.compare(FORMAT_1_RUNS / "site", [], {"cells": 9})
    assert result.failures["cells=9 seed=0"] == str(caught.value)
    assert [run_sweep({"cells": [cell_count]}, **options, slots=slots).skipped for slots in (4, 5)] == [2, 0]


def test_stored_result_is_reused_only_while_its_inputs_are_unchanged(run_sweep, tmp_path, monkeypatch):
    run, gains_path = shutil.copytree(FORMAT_1_RUNS / "cooperative", tmp_path / "run"), tmp_path / "gains.npy"
    np.save(gains_path, np.full((3, 3), 1e-9))
    config = {"channels": gains_path, "axes": "tx,rx", "unit": "linear", "p_max_dbm": 30}

    def repeat_sweep():
        return run_sweep({"noise_dbm": [-90]}, runs=[run], schemes=["max"], config=config)

    first = repeat_sweep()
    assert (first.skipped, repeat_sweep().skipped) == (0, 1)
    np.save(gains_path, np.full((3, 3), 1e-9) + 1e-6 * np.eye(3))
    assert repeat_sweep().rows[0]["mean_se"] > first.rows[0]["mean_se"] + 5
    (run / "config.toml").write_text((run / "config.toml").read_text() + "\n")
    assert (repeat_sweep().skipped, repeat_sweep().skipped) == (0, 1)
    monkeypatch.setattr(study, "compute_code_digest", lambda: "edited")
    assert repeat_sweep().skipped == 0
    for result_path in (tmp_path / "out/points").iterdir():
        result_path.write_text("{")
    assert repeat_sweep().skipped == 0


def test_result_of_a_user_scheme_is_never_reused(run_sweep, tmp_path):
    weights_path = tmp_path / "weights.txt"
    scheme = popa_tf.scheme("current", name="constant")(lambda view: float(weights_path.read_text()))
    for power_w in (1.0, 0.25):
        weights_path.write_text(str(power_w))
        assert run_sweep({"cells": [2]}, schemes=[scheme]).rows[0]["mean_power_w"] == pytest.approx(power_w)


def test_script_without_main_guard_can_define_its_scheme(tmp_path):
    script = """
import popa_tf
FRACTION = 0.5
@popa_tf.scheme(sees="current")
def half(view):
    return FRACTION * view.p_max_w
result = popa_tf.sweep({"cells": [2]}, "out", schemes=[half], seeds=1, drops=2, slots=2)
print(result.rows[0]["mean_power_w"], result.failures)
"""
    process = subprocess.run(
        [sys.executable, "-"], input=script, cwd=tmp_path, capture_output=True, text=True
    )
    assert process.stdout == "0.5 {}\n", process.stderr
    assert (tmp_path / "out/sweep.png").read_bytes().startswith(b"\x89PNG")


def test_seeds_pool_their_drops_and_differences_are_paired(run_sweep):
    row, _ = run_sweep({"cells": [4]}, schemes=["max", "fp"], seeds=3).means
    comparisons = [
        popa_tf.compare([], ["max", "fp"], {"cells": 4}, **SMALL_SIZES, seed=seed) for seed in range(3)
    ]
    max_se, fp_se = (
        np.concatenate([comparison.scores[name].sample_se for comparison in comparisons])
        for name in ("max", "fp")
    )
    assert (row["mean_se"], row["mean_se_ci95"]) == pytest.approx((max_se.mean(), compute_half_width(max_se)))
    assert row["vs_fp_se_ci95"] == pytest.approx(compute_half_width(max_se - fp_se))


def test_pooled_geometric_mean_equals_that_of_all_users(run_sweep):
    config, schemes = {"cells": 3, "objective": "fair"}, ["max", "search"]
    row, _ = run_sweep({"cells": [3]}, schemes=schemes, config=config, seeds=2, slots=20).means
    comparisons = [popa_tf.compare([], schemes, config, drops=3, slots=20, seed=seed) for seed in range(2)]
    max_se, search_se = (
        np.concatenate([comparison.scores[name].link_se for comparison in comparisons]) for name in schemes
    )
    geomean, log_means = stats.gmean(max_se, axis=None), np.log(max_se).mean(axis=1)
    expected = geomean, geomean * compute_half_width(log_means)
    assert (row["geomean_se"], row["geomean_se_ci95"]) == pytest.approx(expected, 1e-5)
    assert row["pct_best"] == pytest.approx(100 * geomean / stats.gmean(search_se, axis=None), 1e-5)


SAMPLES = np.array([[1.0, 2.0, 6.0], [1.5, 2.5, 6.5], [1.0, 3.0, 8.0]])  # [seed, sample]


@pytest.mark.parametrize(
    ("sampling", "pool", "expected"),
    [
        (ChannelSampling(3), False, compute_half_width(SAMPLES.mean(axis=1))),
        (ChannelSampling(1), True, compute_half_width(SAMPLES.mean(axis=1))),
        (ChannelSampling(3, is_recorded=True), True, compute_half_width(SAMPLES.mean(axis=0))),
        # If each seed exhausts the pool of users, three seeds give the interval of one.
        (ChannelSampling(3, user_reuse=1e9), True, np.sqrt(3) * compute_half_width(SAMPLES.ravel())),
    ],
)
def test_only_independent_samples_narrow_the_interval(sampling, pool, expected):
    results = [SchemeResult({}, "a", {"x": row.mean()}, {"x": row}, "x", None, sampling) for row in SAMPLES]
    assert average_seeds(results, "x", pool)[1] == pytest.approx(expected)


def test_every_note_names_its_points(run_sweep):
    result = run_sweep({"sinr_cap_db": [None, 10], "cells": [2, 40]}, schemes=["round-robin", "fp"], seeds=2)
    assert sorted(note.partition(":")[0] for note in result.notes) == [
        "At sinr_cap_db=10 cells=2, sinr_cap_db=10 cells=40",
        "At sinr_cap_db=None cells=40, sinr_cap_db=10 cells=40",
    ]


def test_note_about_a_run_is_assigned_only_to_the_point_of_that_run(tmp_path):
    text = Message(t"the policy is untrained; give {Argument('updates', 9)}")
    job = Mock()
    job.read_scores.return_value = [], [Note(NoteCode.UNFINISHED_RUN, "second", text)]
    sweep_study = study.Study(tmp_path, InProcessExecutor(), Mock())
    first = study.PointScoring({"clip": 0, "seed": 0}, job, other_runs={"second"})
    second = study.PointScoring({"clip": 1, "seed": 0}, job, other_runs={"first"})
    sweep_study.collect_results([first, second])
    assert sweep_study.notes == [Message("At clip=1: ", text)]


def test_default_schemes_include_search_and_any_column_can_be_plotted(run_sweep, tmp_path):
    result = run_sweep({"snr_db": np.array([0, 20])}, config={"cells": 4}, train=False, plot="p5_se")
    assert result.table().rows[0][:2] == [0, "search"]
    assert "<td" in result._repr_html_() and "static" in (tmp_path / "out/table.tex").read_text()
    frame = result.to_frame().query("scheme == 'max'")
    (line,) = (line for line in result.figure().axes[0].lines if line.get_gid() == "max")
    assert line.get_xydata().tolist() == frame[["snr_db", "p5_se"]].to_numpy().tolist()
    assert frame["mean_se"].is_monotonic_increasing
    with pytest.raises(PopaError, match="no point of this sweep has a user_mbps"):
        result.figure("user_mbps")


def test_scheme_has_one_colour_for_all_values_of_a_second_key(run_sweep):
    lines = run_sweep({"snr_db": [0, 9], "cells": [2, 3]}, schemes=["max", "fp"]).figure().axes[0].lines
    styles = {line.get_gid(): (line.get_color(), line.get_linestyle()) for line in lines}
    assert styles["fp, cells=2"][0] == styles["fp, cells=3"][0] and len(set(styles.values())) == 4


def test_existing_user_file_is_refused_before_any_job_runs(run_sweep, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/sweep.csv").write_text("user")
    with pytest.raises(PopaError, match="not written by popa sweep"):
        run_sweep({"cells": [2]}, schemes=["max"])
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["sweep.csv"]


def test_run_table_frame_and_figure_match_its_metrics():
    run = popa_tf.Run(FORMAT_1_RUNS / "site")
    rows = read_csv(run.path / "metrics.csv")
    assert f"{len(rows)} of" in run._repr_html_()
    assert run.to_frame().loc[1, "reward"] == float(rows[0]["reward"])
    last_point = run.figures()["learning"].axes[0].lines[0].get_xydata()[-1]
    assert last_point.tolist() == [len(rows), float(rows[-1]["validation_se"])]


def test_reproduce_writes_the_figures_and_table_of_the_paper(tmp_path, monkeypatch):
    grid = ReproductionGrid(1, (0.2,), (4,), (5,), update_counts={"paper": 10, "shared": 2}, drop_count=2)
    monkeypatch.setattr("popa_tf.studies.reproduce.TRAINED_PRESETS", tuple(grid.update_counts))
    monkeypatch.setattr("popa_tf.studies.reproduce.QUICK_GRID", grid)
    result = popa_tf.reproduce(tmp_path, quick=True, executor=InProcessExecutor())
    assert not result.failures
    for stem in ("figure5_clip", "figure6_se", "figure7_decisions", "cells", "doppler"):
        assert Path(tmp_path, f"{stem}.png").read_bytes().startswith(b"\x89PNG")
        assert Path(tmp_path, f"{stem}.pdf").read_bytes().startswith(b"%PDF")
    mean_se = {row["scheme"]: float(row["mean_se"]) for row in read_csv(tmp_path / "schemes.csv")}
    assert {"paper", "shared", "static", "planner", "search"} <= set(mean_se)
    assert list(result.means) == sorted(mean_se, key=mean_se.get, reverse=True)
    expected_gain = 100 * (mean_se["paper"] / mean_se["max"] - 1)
    assert result.means["paper"]["pct_over_max"][0] == pytest.approx(expected_gain)
    assert f"shared & {mean_se['shared']:.2f}" in (tmp_path / "table.tex").read_text()
