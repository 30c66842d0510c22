"""FP and multistart FP on square gain matrices, against NumPy references."""

from itertools import product

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import NOISE_W

import rust_channel as rc


@st.composite
def draw_problem(draw):
    link_count, rng = draw(st.integers(1, 45)), np.random.default_rng(draw(st.integers(0, 10**6)))
    return (
        rng.exponential(size=(link_count, link_count)) + 3 * np.eye(link_count),
        rng.uniform(0.1, 5, link_count),
        0.1,
        rng.uniform(0.2, 3, link_count),
    )


def compute_weighted_sum_rate(gains, power, noise, weights=1.0):
    return (weights * oracles.compute_se(gains, power * np.ones(gains.shape[-1]), noise)).sum(-1)


@given(draw_problem(), st.integers(0, 20))
def test_fp_equals_wmmse_and_closed_form_fp(problem, iteration_count):
    power_w = rc.fp(*problem, max_iter=iteration_count, tol=0)
    assert_allclose(power_w, oracles.solve_wmmse(*problem, iteration_count), rtol=1e-8, atol=1e-14)
    assert_allclose(power_w, oracles.solve_closed_form_fp(*problem, iteration_count), rtol=1e-8, atol=1e-14)


@given(draw_problem(), st.sampled_from([np.float32, np.float64]))
def test_fp_and_multistart_are_feasible_and_improve_on_full_power(problem, dtype):
    gains, p_max, noise, weights = problem
    gains = gains.astype(dtype)
    fp_w, multistart_w = rc.fp(gains, p_max, noise, weights), rc.multistart(gains, p_max, noise, weights)
    for power in (fp_w, multistart_w):
        assert ((power >= 0) & (power <= p_max)).all()
    full_rate, fp_rate, multistart_rate = (
        compute_weighted_sum_rate(gains, power, noise, weights) for power in (p_max, fp_w, multistart_w)
    )
    assert full_rate - 1e-5 <= fp_rate <= multistart_rate


@given(draw_problem())
def test_fp_stops_at_first_gain_below_tolerance(problem):
    gains, _, noise, weights = problem
    iterates = [rc.fp(*problem, max_iter=iteration_count, tol=0) for iteration_count in range(31)]
    is_below_tolerance = (
        np.diff(
            [compute_weighted_sum_rate(gains, power, noise, weights / weights.mean()) for power in iterates]
        )
        < 0.01
    )
    assert_array_equal(
        rc.fp(*problem, max_iter=30, tol=0.01),
        iterates[is_below_tolerance.argmax() + 1 if is_below_tolerance.any() else 30],
    )


@pytest.mark.parametrize("link_count", [7, 16, 37])
def test_result_is_bitwise_independent_of_batch(link_count, set_threads):
    gains = oracles.generate_paper_gains(45, link_count)
    for solve in (rc.fp, rc.multistart):
        set_threads(3)
        batched_w = solve(gains, 1.0, NOISE_W)
        set_threads(1)
        assert_array_equal(batched_w, [solve(matrix, 1.0, NOISE_W) for matrix in gains])


@pytest.mark.parametrize("link_count", [301, 850])
def test_large_problem_is_bitwise_independent_of_thread_count(simd_level, link_count, set_threads):
    gains = oracles.generate_paper_gains(1, link_count)[0].astype(float)
    power_w = []
    for thread_count in (1, 2, 3, 16):
        set_threads(thread_count)
        power_w.append(rc.fp(gains, 1.0, NOISE_W, max_iter=15, tol=0))
        assert_array_equal(power_w[-1], power_w[0])
    assert_allclose(
        power_w[0], oracles.solve_closed_form_fp(gains, 1.0, NOISE_W, 1.0, 15), rtol=1e-7, atol=1e-14
    )
    gains[-1, 0] = np.nan
    with pytest.raises(ValueError, match="gains must be finite"):
        rc.fp(gains, 1.0, NOISE_W)


@pytest.mark.parametrize("link_count", [5, 16, 50])
def test_float32_is_accurate_at_paper_snr(simd_level, link_count):
    gains = oracles.generate_paper_gains(20, link_count)
    expected_w = [
        oracles.solve_closed_form_fp(matrix.astype(float), 1.0, NOISE_W, 1.0, 30) for matrix in gains
    ]
    for dtype, rtol in ((np.float32, 2e-3), (np.float64, 1e-9)):
        power_w = rc.fp(gains.astype(dtype), 1.0, NOISE_W, max_iter=30, tol=0)
        assert_allclose(
            compute_weighted_sum_rate(gains, power_w, NOISE_W),
            compute_weighted_sum_rate(gains, np.array(expected_w), NOISE_W),
            rtol=rtol,
        )


def test_multistart_reaches_best_on_off_pattern(simd_level):
    gains = np.random.default_rng(0).exponential(size=(30, 8, 8))
    patterns = np.array(list(product([0.0, 1.0], repeat=8)))
    best_pattern_rate = compute_weighted_sum_rate(gains[:, None], patterns, 0.01).max(axis=1)
    assert (
        compute_weighted_sum_rate(gains, rc.multistart(gains, 1, 0.01), 0.01) >= best_pattern_rate - 1e-3
    ).all()
    assert (
        compute_weighted_sum_rate(gains, rc.fp(gains, 1, 0.01), 0.01).mean() < 0.97 * best_pattern_rate.mean()
    )


def test_multistart_selects_by_capped_sum_rate():
    gains = oracles.generate_paper_gains(40, 4)
    powers = (
        rc.multistart(gains, 1, NOISE_W, sinr_cap_db=20),
        rc.fp(gains, 1, NOISE_W),
        rc.multistart(gains, 1, NOISE_W),
    )
    capped, single_start, uncapped = (
        oracles.compute_se(gains, power, NOISE_W, 100).sum(-1) for power in powers
    )
    assert (capped >= single_start).all()
    assert capped.mean() > 1.2 * uncapped.mean()


@pytest.mark.parametrize("options", [{"max_iter": -1}, {"tol": np.nan}, {"weights": [1, -1]}])
def test_invalid_option_is_named_in_error(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        rc.fp(np.ones((2, 2)), 1, 1, **options)


def test_fp_silences_weaker_of_two_strongly_interfering_links():
    assert_allclose(rc.fp([[1000, 900], [900, 500]], 2.0, 1.0), [2, 0], rtol=0, atol=1e-6)
