"""Confidence intervals: Student's t, the delta method and batch means."""

import numpy as np
import pytest
from scipy import signal, stats

from popa_tf.evaluation.compare import compare
from popa_tf.evaluation.statistics import Estimate, estimate_geometric_mean, estimate_masked_mean
from popa_tf.schemes import batch_means


def test_intervals_over_drops_are_student_t_and_paired():
    result = compare(schemes=["max", "fp"], drops=6, slots=8, timing=False)
    max_se, fp = (result.scores[name].link_se.mean(axis=1) for name in ("max", "fp"))
    assert result.schemes["max"]["ci95"] == pytest.approx(stats.t.ppf(0.975, 5) * stats.sem(max_se))
    low, high = stats.ttest_rel(max_se, fp).confidence_interval()
    assert result.difference("max", "fp") == pytest.approx(((low + high) / 2, (high - low) / 2))


@pytest.mark.parametrize(
    "estimate",
    [
        lambda x: estimate_geometric_mean(x, x),
        lambda x: estimate_geometric_mean(x.mean(axis=0, keepdims=True), x),
        lambda x: estimate_masked_mean(x, x > 1),
        lambda x: Estimate(x[:, 0].mean(), x[:, 0]).compute_percentage_of(Estimate(x[:, 1].mean(), x[:, 1])),
    ],
)
def test_delta_method_standard_error_matches_jackknife(estimate):
    rng = np.random.default_rng(0)
    x = rng.lognormal(rng.normal(0, 0.3, (300, 1)), 0.4, (300, 5))
    leave_one_out = np.array([estimate(np.delete(x, drop, axis=0)).value for drop in range(300)])
    assert estimate(x).samples.mean() == pytest.approx(estimate(x).value)
    assert stats.sem(estimate(x).samples) == pytest.approx(np.sqrt(299) * leave_one_out.std(), rel=0.02)


def generate_shadowed_gains(rng, slots, drift_slots):
    """Two links under Rayleigh fading, and 4 dB of shadowing that drifts: [slot, tx, rx]."""
    correlation = np.exp(-1 / drift_slots)
    innovations = rng.standard_normal((slots, 2, 2)) * np.sqrt(1 - correlation**2)
    innovations[0] = rng.standard_normal((2, 2))
    shadowing_db = 4 * signal.lfilter([1], [1, -correlation], innovations, axis=0)
    return 1e-12 * (1 + 30 * np.eye(2)) * 10 ** (shadowing_db / 10) * rng.exponential(size=(slots, 2, 2))


def compute_full_power_se(gains):
    return np.log2(1 + gains[:, [0, 1], [0, 1]] / (gains[:, [1, 0], [0, 1]] + 1e-12))


@pytest.mark.parametrize(
    ("slots", "drift_slots", "min_interval_fraction"),
    [(2048, 250, 0), (12_800, 250, 0), (12_800, 30, 0.7), (1024, 1, 0.8)],
)
def test_batch_means_interval_has_nominal_coverage_or_is_omitted(slots, drift_slots, min_interval_fraction):
    rng = np.random.default_rng(1)
    true_mean = compute_full_power_se(generate_shadowed_gains(rng, 500_000, 0.1)).mean()
    interval_count = miss_count = 0
    for _ in range(200):
        segments = batch_means.merge_segments(
            compute_full_power_se(generate_shadowed_gains(rng, slots, drift_slots)), batch_means.SEGMENT_COUNT
        )
        block_count = batch_means.count_independent_blocks(
            segments, np.full(batch_means.SEGMENT_COUNT, slots // batch_means.SEGMENT_COUNT)
        )
        if block_count > 1:
            samples = batch_means.merge_segments(segments, block_count).mean(axis=1) * block_count / slots
            interval_count += 1
            half_width = stats.t.ppf(0.975, block_count - 1) * stats.sem(samples)
            miss_count += abs(samples.mean() - true_mean) > half_width
    assert interval_count >= 200 * min_interval_fraction
    assert miss_count <= max(0.1 * interval_count, 4)


def test_trace_with_slow_shadowing_has_no_interval(save_paper_file):
    def compare_on_trace(drift_slots):
        config = save_paper_file(generate_shadowed_gains(np.random.default_rng(0), 2000, drift_slots)) | {
            "noise_dbm": -90
        }
        return compare(schemes=["max"], config=config, timing=False)

    slow, fast = compare_on_trace(250), compare_on_trace(1)
    assert slow.schemes["max"]["ci95"] is None
    assert "too few independent samples" in " ".join(slow.notes)
    assert fast.schemes["max"]["ci95"] > 0


def test_single_drop_interval_has_a_note():
    result = compare(schemes=["max"], config={"cells": 4}, drops=1, timing=False)
    assert result.schemes["max"]["ci95"] > 0
    assert "not other drops" in " ".join(result.notes)


def test_interval_is_limited_by_size_of_user_pool(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "map.npy", 10 ** rng.uniform(-12, -8, (2, 60)))
    config = {"channels": tmp_path / "map.npy", "axes": "station,point", "unit": "linear"}
    config |= {"p_max_dbm": 30, "noise_dbm": -90}
    few, many = (
        compare(schemes=["max"], config=config, drops=drops, slots=8, timing=False).schemes["max"]["ci95"]
        for drops in (100, 1600)
    )
    assert many == pytest.approx(few, rel=0.3)
