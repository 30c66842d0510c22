"""Comparisons against hand calculations, and against the scores of popa 0.1.0."""

import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from oracles import NOISE_W, generate_paper_gains
from scipy import stats

import popa_tf
import rust_channel as rc
from popa_cli.compare import print_training_comparison
from popa_tf import PopaError
from popa_tf.evaluation import budget
from popa_tf.evaluation.compare import compare, create_request
from popa_tf.network.objective import MinRate
from popa_tf.runs.preparation import create_run_setup, write_run_record
from popa_tf.sources import source

SAVED_RUNS_DIRECTORY = Path(__file__).parent / "saved/format1"
PAPER_SCHEMES = ["max", "random", "round-robin", "fp-delayed", "fp", "multistart"]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, [2.278627, 2.74335, 2.911865, 3.262871, 3.466812]),
        ({"deployment_seed": 3}, [3.048931, 2.787323, 3.54829, 3.868737, 3.979625]),
        (
            {"scenario": "macro", "cells": 5, "users_per_cell": 4},
            [0.240549, 0.483341, 1.610137, 1.732735, 1.925265],
        ),
        ({"scenario": "hetnet", "cells": 3}, [2.472059, 3.147957, 3.925375, 3.935306, 5.914448]),
        ({"objective": "fair", "cells": 4}, [3.821182, 11.128921]),
        ({"objective": "min-rate", "cells": 4, "sinr_cap_db": 20}, [3.185578, 1.664553]),
    ],
)
def test_baseline_scores_match_release_0_1_0(config, expected, monkeypatch):
    # Release 0.1.0 used this warm-up, and so scored other slots.
    monkeypatch.setattr(MinRate, "comparison_warmup_slot_count", 200)
    names = [name for name in PAPER_SCHEMES if name != "random"]  # Its random stream differs from 0.1.0's.
    result = compare(schemes=names[: len(expected)], config=config, drops=4, slots=12, timing=False)
    actual = [row["mean_se"] for row in result.schemes.values()]
    assert actual[:2] == pytest.approx(expected[:2], rel=1e-5)
    assert actual[2:] == pytest.approx(expected[2:], rel=2e-3)


@pytest.mark.parametrize(
    ("name", "max_se", "run_se"),
    [
        ("paper", 1.639213, 1.694357),
        ("ddpg", 1.639213, 2.735421),
        ("site", 1.639213, 2.453508),
        ("cooperative", 3.821182, 3.828532),
    ],
)
def test_format_1_run_scores_match_release_0_1_0(name, max_se, run_se):
    rows = popa_tf.compare(SAVED_RUNS_DIRECTORY / name, ["max"], drops=4, slots=12).schemes
    assert (rows["max"]["mean_se"], rows[name]["mean_se"]) == pytest.approx((max_se, run_se), rel=1e-4)


def test_trace_columns_match_numpy(save_paper_file, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_GAINS", 7 * 256)
    gains = generate_paper_gains(700)
    config = save_paper_file(gains) | {"bandwidth_hz": 5e6}
    result = popa_tf.compare(schemes=["max", "fp", "fp-delayed", "round-robin"], config=config)
    fp = rc.fp(gains, 1.0, NOISE_W)
    powers = {"max": np.ones((699, 16)), "fp": fp[1:], "fp-delayed": fp[:-1]}
    powers["round-robin"] = np.eye(16)[np.arange(1, 700) % 16]
    se = {name: oracles.compute_se(gains[1:], power, NOISE_W) for name, power in powers.items()}
    for name, row in result.schemes.items():
        links = se[name].mean(axis=0)
        expected = {
            "mean_se": links.mean(),
            "pct_fp": 100 * links.mean() / se["fp"].mean(),
            "vs_fp_se": links.mean() - se["fp"].mean(),
            "p5_se": np.percentile(links, 5),
            "starved_share": np.mean(links < 0.01),
            "mean_power_w": powers[name].mean(),
            "user_mbps": 5 * links.mean(),
            "p5_user_mbps": 5 * np.percentile(links, 5),
        }
        assert {key: row[key] for key in expected} == pytest.approx(expected, rel=1e-4, abs=1e-5)
        assert row["pct_best"] is None
        assert_allclose(result.scores[name].station_w, powers[name].mean(axis=0), atol=1e-5)
    assert result.schemes["max"]["geomean_se"] == pytest.approx(stats.gmean(se["max"].mean(axis=0)), rel=1e-5)
    blocks = len(result.scores["max"].sample_se)
    block = np.arange(699) * blocks // 699
    expected_se = np.bincount(block, se["max"].mean(axis=1)) / np.bincount(block)
    assert blocks in (8, 16, 32)
    assert_allclose(result.scores["max"].sample_se, expected_se, rtol=1e-5)


SHARED_CELLS = {"scenario": "macro", "cells": 3, "users_per_cell": 3, "access": "scheduled"}


@pytest.mark.parametrize(
    "config",
    [
        {"cells": 4},
        {"cells": 4, "measurement_error_db": 3},
        SHARED_CELLS | {"objective": "fair", "bands": 2},
        # The warm-up of this load is sensitive to which drops the pilot run sees.
        SHARED_CELLS | {"bandwidth_hz": 1e7, "load_mbps": 16, "file_mb": 0.1},
    ],
)
def test_results_do_not_depend_on_chunk_or_batch_size(config, monkeypatch):
    names = [
        "max",
        "random",
        "round-robin",
        "scheduled",
        "static",
        "cell-plan",
        "fp",
        "fp-delayed",
        "pretrained",
    ]
    expected = compare(schemes=names, config=config, drops=5, slots=9, timing=False)
    monkeypatch.setattr(source, "CHUNK_GAINS", 300)
    actual = compare(schemes=names, config=config, drops=5, slots=9, timing=False)
    assert actual.config == expected.config
    for name, score in actual.scores.items():
        assert_allclose(score.link_se, expected.scores[name].link_se, rtol=1e-6, err_msg=name)
        assert_allclose(score.station_w, expected.scores[name].station_w, rtol=1e-6, err_msg=name)


def test_fixed_deployment_run_is_scored_on_its_deployment():
    result = popa_tf.compare(
        [SAVED_RUNS_DIRECTORY / "site", SAVED_RUNS_DIRECTORY / "paper"], ["max"], drops=100
    )
    large_scale = np.load(SAVED_RUNS_DIRECTORY / "site/deployment.npz")["large_scale"]
    faded = large_scale * np.random.default_rng(0).exponential(size=(20_000, *large_scale.shape))
    expected_se = oracles.compute_se(faded, np.ones(len(large_scale)), NOISE_W).mean(axis=0)
    assert_allclose(result.scores["max"].link_se, [expected_se], rtol=0.06)
    with pytest.raises(PopaError, match="tied to one deployment"):
        popa_tf.compare(SAVED_RUNS_DIRECTORY / "site", config={"cells": 9})


def test_percentiles_on_draws_pool_all_links(save_paper_file):
    gains = np.stack([generate_paper_gains(1, 5, seed)[0] for seed in range(30)])
    result = popa_tf.compare(config=save_paper_file(gains, "draw,tx,rx"))
    assert set(result.schemes) == {"max", "random", "round-robin", "fp", "multistart", "search"}
    assert "no past slot to decide from: fp-delayed" in " ".join(result.notes)
    se = oracles.compute_se(gains, np.ones(5), NOISE_W)
    assert result.schemes["max"]["p5_se"] == pytest.approx(np.percentile(se, 5), rel=1e-4)
    assert_allclose(result.scores["max"].sample_se, se.mean(axis=1), rtol=1e-5)


def test_fair_weights_are_updated_during_trace_warmup(save_paper_file):
    gains, average, rates = generate_paper_gains(80, 4), np.ones(4), []
    for slot_gains in gains:
        rates.append(oracles.compute_se(slot_gains, rc.fp(slot_gains, 1.0, NOISE_W, 1 / average), NOISE_W))
        average = 0.98 * average + 0.02 * rates[-1]
    result = popa_tf.compare(schemes=["fp"], config=save_paper_file(gains) | {"objective": "fair"})
    warmup_slot_count = result.config["warmup_slots"]
    assert warmup_slot_count >= 10
    assert_allclose(result.scores["fp"].link_se[0], np.mean(rates[warmup_slot_count:], axis=0), rtol=0.01)


def test_min_rate_serves_links_that_sum_rate_starves():
    sum_rate_se = popa_tf.compare(schemes=["fp"], drops=5, slots=400).scores["fp"].link_se
    row = popa_tf.compare(schemes=["fp"], config={"objective": "min-rate"}, drops=5).schemes["fp"]
    assert row["miss_share"] < 0.05 < 0.15 < np.mean(sum_rate_se < 1)


def test_fair_ranking_and_pct_best_use_geometric_mean():
    config = {"objective": "fair", "cells": 4}
    result = popa_tf.compare(
        schemes=["max", "fp", "round-robin", "search"], config=config, drops=4, slots=100
    )
    geomeans = {name: stats.gmean(score.link_se, axis=None) for name, score in result.scores.items()}
    assert result.ranking == sorted(geomeans, key=geomeans.get, reverse=True)
    assert result.schemes["max"]["pct_best"] == pytest.approx(100 * geomeans["max"] / geomeans["search"])


def test_geometric_mean_is_floored_for_user_in_outage(save_paper_file):
    config = save_paper_file(NOISE_W * np.diag([3, 15, 1e-12]), "tx,rx") | {
        "objective": "fair",
        "fading": "none",
    }
    row = popa_tf.compare(schemes=["max"], config=config, drops=2, slots=2).schemes["max"]
    assert (row["geomean_se"], row["starved_share"]) == pytest.approx(((2 * 4 * 0.001) ** (1 / 3), 1 / 3))


def test_run_is_paired_with_best_baselines_of_no_more_csi():
    names = ["max", "random", "static", "fp-delayed", "fp"]
    result = popa_tf.compare(SAVED_RUNS_DIRECTORY / "site", names, drops=6, slots=20)
    means = {name: row["mean_se"] for name, row in result.schemes.items()}
    expected = [max(names[:2], key=means.get), max(names[:4], key=means.get)]
    assert [paired.rival for paired in result.rivals["site"]] == expected
    for paired in result.rivals["site"]:
        test = stats.ttest_rel(result.scores["site"].sample_se, result.scores[paired.rival].sample_se)
        low, high = test.confidence_interval()
        assert (paired.difference, paired.ci95) == pytest.approx(((low + high) / 2, (high - low) / 2))
        assert paired.significant == (test.pvalue < 0.05)


def test_insignificant_difference_is_labelled():
    full_power = popa_tf.scheme("local", "same")(lambda view: view.p_max_w)
    result = popa_tf.compare(schemes=[full_power, "max"], drops=3, slots=4)
    assert "not significant" in repr(result)


TRAFFIC = {"scenario": "macro", "cells": 3, "users_per_cell": 2, "access": "scheduled", "bandwidth_hz": 1e7}


def test_throughput_is_rate_over_active_slots(save_paper_file):
    # One link whose SE is always 2, and whose files take 10 slots each.
    config = save_paper_file(np.full((1, 1), 3 * NOISE_W), "tx,rx")
    config |= {"fading": "none", "bandwidth_hz": 1e7, "load_mbps": 8, "file_mb": 0.5}
    result = popa_tf.compare(schemes=["scheduled"], config=config, drops=20, slots=5000)
    row = result.schemes["scheduled"]
    assert result.ranked_by == "user_mbps"
    assert row["user_mbps"] == pytest.approx(20, rel=0.04)
    assert row["busy_share"] == pytest.approx(8 / 20, rel=0.08)
    assert row["mean_power_w"] == pytest.approx(row["busy_share"], rel=1e-5)
    assert row["starved_share"] == 0


def test_overload_note_names_the_scheme():
    def compare_at_load(load_mbps):
        config = TRAFFIC | {"load_mbps": load_mbps}
        return compare(schemes=["scheduled"], config=config, drops=6, slots=400, timing=False)

    assert not any("can carry" in note for note in compare_at_load(1).notes)
    assert any("can carry: scheduled" in note for note in compare_at_load(200).notes)


def test_handovers_are_counted(tmp_path):
    serving = np.zeros((20, 3), int)
    serving[5:, 0], serving[8:12, 2] = 1, 1
    np.savez(tmp_path / "walk.npz", gains=np.full((20, 2, 3), 1e-9), serving=serving)
    config = {"channels": tmp_path / "walk.npz", "axes": "slot,station,user", "unit": "linear"}
    result = popa_tf.compare(schemes=["max"], config=config | {"p_max_dbm": 30, "noise_dbm": -90})
    assert result.schemes["max"]["handovers"] == 3
    # Station 1 has no user, and is silent, until slot 5.
    assert_allclose(result.scores["max"].station_w, [1, 15 / 19], rtol=1e-6)


def test_default_schemes_include_scheduled_only_for_multiuser_cells():
    single_user = compare(config={"cells": 4}, drops=2, slots=4, timing=False)
    assert set(single_user.schemes) == {*PAPER_SCHEMES, "static", "planner", "search", "pretrained"}
    multiuser = compare(config={"cells": 2, "users_per_cell": 2}, drops=2, slots=4, timing=False)
    assert set(multiuser.schemes) - set(single_user.schemes) == {"scheduled"}


@pytest.mark.parametrize(
    "config", [{}, {"cells": 256}, {"cells": 4096}, {"scenario": "umi", "load_mbps": 15}]
)
def test_default_sizes_are_bounded_and_omitted_schemes_are_reported(config):
    request = create_request((), None, config)
    workload = budget.plan_workload(request.test_set, request.selection, budget.RequestedSizes())
    episodes = workload.episodes
    gains = (
        episodes.drop_count
        * (episodes.warmup_slot_count + episodes.slot_count)
        * np.prod(episodes.gain_shape, dtype=float)
    )
    assert episodes.drop_count >= 2 and gains < 4e9
    assert ("search" in [scheme.name for scheme in workload.schemes]) == (config.get("cells") != 4096)
    notes = " ".join(str(note.text) for note in workload.notes)
    for scheme in request.selection.optional:
        assert (scheme in workload.schemes) != (scheme.name in notes)


@pytest.mark.parametrize(
    ("config", "expected_sizes"),
    [
        ({}, (50, 64, 50)),
        ({"scenario": "umi", "load_mbps": 17}, (4, 500, 1600)),
        ({"scenario": "macro", "cells": 7, "users_per_cell": 4, "access": "scheduled"}, (30, 56, 50)),
        ({"scenario": "d2d"}, (10, 50, 50)),
    ],
)
def test_documented_commands_keep_their_default_sizes(config, expected_sizes):
    request = create_request((), None, config)
    workload = budget.plan_workload(request.test_set, request.selection, budget.RequestedSizes())
    episodes = workload.episodes
    assert (episodes.drop_count, episodes.slot_count, episodes.warmup_slot_count) == expected_sizes
    assert {"pretrained", "static", "planner", "search"} < {scheme.name for scheme in workload.schemes}


def test_warmup_is_extended_while_queues_grow(save_paper_file):
    def get_warmup_ratio(load_mbps):
        # One station, which can carry 20 Mbit/s.
        config = save_paper_file(np.full((1, 50), 3 * NOISE_W), "station,user")
        config |= {"fading": "none", "bandwidth_hz": 1e7, "load_mbps": load_mbps}
        result = compare(schemes=["scheduled"], config=config, drops=2, slots=1, timing=False)
        return result.config["warmup_slots"] / result.setting.network.warmup_slots

    assert (get_warmup_ratio(5), get_warmup_ratio(24)) == (1, 4)


def test_cell_plan_is_scored_on_held_out_drops(save_paper_file):
    config = save_paper_file(rc.hex_drops(3, 10).large_scale, "drop,tx,rx")
    assert compare(schemes=["max"], config=config, slots=4, timing=False).config["drops"] == 10
    result = compare(schemes=["cell-plan"], config=config, slots=4, timing=False)
    assert result.config["scored_on"].startswith("drops 8 to 9")
    set_w = json.loads(result.to_json())["schemes"]["cell-plan"]["set_power_w"]
    assert_allclose(set_w, result.scores["cell-plan"].station_w, rtol=1e-5)


def test_memory_does_not_grow_with_slots(monkeypatch):
    def measure_peak_bytes(slots):
        tracemalloc.start()
        compare(schemes=["max", "scheduled"], config={"cells": 4}, drops=2, slots=slots, timing=False)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    monkeypatch.setattr(source, "CHUNK_GAINS", 32_000)
    measure_peak_bytes(10)
    assert measure_peak_bytes(40_000) < 1.2 * measure_peak_bytes(4000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"runs": ["pretrained"]}, 'is a scheme.* schemes="pretrained"'),
        ({"runs": 5}, "a run must be a directory's path"),
        ({"schemes": []}, "no scheme to score"),
        ({"schemes": ["fb"]}, "unknown scheme"),
        ({"slots": 1.5}, "slots must be a whole number"),
    ],
)
def test_invalid_arguments_raise_popa_error(arguments, message):
    with pytest.raises(PopaError, match=message):
        popa_tf.compare(**arguments)


def test_numpy_integers_are_accepted_as_sizes():
    result = popa_tf.compare(schemes=["max"], drops=np.int64(2), slots=np.int64(3), seed=np.int64(1))
    assert json.loads(result.to_json())["config"]["slots"] == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"load_mbps": 300, "file_mb": 0.001}, "750 files per slot"),
        ({"load_mbps": 1, "bandwidth_hz": 1, "slot_s": 1e-7}, "Check file_mb, bandwidth_hz and slot_s"),
    ],
)
def test_traffic_beyond_simulator_limits_error_names_the_keys(keys, message):
    with pytest.raises(PopaError, match=message):
        compare(schemes="max", config={"bandwidth_hz": 1e8} | keys)


def test_traffic_warmup_is_seed_independent_and_covers_handover_time():
    def get_warmup_slots(seed, **keys):
        config = {"scenario": "macro", "cells": 3, "bandwidth_hz": 1e7} | keys
        return compare((), "scheduled", config, drops=1, slots=1, seed=seed, timing=False).config[
            "warmup_slots"
        ]

    assert len({get_warmup_slots(seed, users_per_cell=40, load_mbps=30) for seed in range(6)}) == 1
    assert get_warmup_slots(0, load_mbps=1, speed_kmh=30, handover_s=5) >= 2 * 5 / 0.02


@pytest.mark.parametrize(
    ("keys", "unused_keys"),
    [
        ({"min_rate": 2}, ["min_rate"]),
        ({"min_rate": 2, "objective": "min-rate", "doppler_hz": 3}, []),
        ({"speed_kmh": 3, "doppler_hz": 3, "handover_db": 1}, ["doppler_hz"]),
        (
            {"file_mb": 1, "small_p_max_dbm": 20, "handover_db": 1},
            ["file_mb", "small_p_max_dbm", "handover_db"],
        ),
    ],
)
def test_unused_key_is_reported(keys, unused_keys):
    def compare_fp(config):
        return compare((), "fp", {"cells": 3} | config, drops=2, slots=4, timing=False)

    result = compare_fp(keys)
    assert [note.split()[0] for note in result.notes if "changes nothing" in note] == unused_keys
    assert result.schemes == compare_fp({key: keys[key] for key in keys if key not in unused_keys}).schemes


def test_doppler_is_reported_as_unused_on_a_trace(save_paper_file):
    config = save_paper_file(np.random.default_rng(0).exponential(1e-9, (20, 3, 3))) | {"doppler_hz": 1}
    notes = compare((), "max", config, timing=False).notes
    assert "doppler_hz changes nothing here, as these gains are faded already." in notes


def test_low_file_count_is_reported():
    config = {"scenario": "macro", "cells": 2, "bandwidth_hz": 1e7, "load_mbps": 2}
    short, long = (compare((), "max", config, drops=2, slots=slots, timing=False) for slots in (150, 1100))
    assert any(note.startswith("A user gets 1.5 files") for note in short.notes)
    assert not any("files on average" in note for note in long.notes)


def test_comparison_after_training_is_skipped_if_too_slow(tmp_path, capsys, set_threads):
    set_threads(1)
    write_run_record(tmp_path, create_run_setup({"preset": "shared", "cells": 4096, "objective": "fair"}))
    shutil.copy(SAVED_RUNS_DIRECTORY.with_name("format2") / "shared/policy.npz", tmp_path)
    print_training_comparison(popa_tf.Run(tmp_path))
    assert "not scored here" in capsys.readouterr().out


def test_min_rate_warmup_is_long_enough_for_weights_to_converge(monkeypatch):
    def score_fp():
        return compare((), "fp", {"objective": "min-rate"}, drops=16, slots=400, timing=False).schemes["fp"]

    default = score_fp()
    monkeypatch.setattr(MinRate, "comparison_warmup_slot_count", 4000)
    converged = score_fp()
    assert default["p5_se"] == pytest.approx(converged["p5_se"], rel=0.05)
    assert default["miss_share"] == pytest.approx(converged["miss_share"], abs=0.02)


def test_run_is_paired_with_pretrained():
    result = compare(SAVED_RUNS_DIRECTORY / "site", ["max", "pretrained"], drops=3, slots=4, timing=False)
    assert [paired.rival for paired in result.rivals["site"]] == ["max", "pretrained"]
    assert [paired.rival for paired in result.rivals["pretrained"]] == ["max"]


@pytest.mark.parametrize(("cells", "lacks_wraparound"), [(3, False), (6, True), (21, False), (30, True)])
def test_missing_wraparound_is_reported(cells, lacks_wraparound):
    config = {"scenario": "umi", "cells": cells, "users_per_cell": 1, "objective": "sum"}
    notes = compare((), "max", config, drops=2, slots=1, timing=False).notes
    assert any("no wraparound" in note for note in notes) == lacks_wraparound


def test_snr_that_overflows_float32_is_rejected(save_gains_file):
    config = save_gains_file(np.full((2, 2), 1e20), "tx,rx") | {"fading": "none"}
    with pytest.raises(PopaError, match="SNR at full power reaches 320 dB"):
        compare(config=config)
