"""The optimisers on stations, users and bands, against NumPy references and brute force."""

from itertools import product

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import NOISE_W
from scipy.optimize import brentq

import rust_channel as rc

ACCESS_RULES = ["simultaneous", "scheduled", "one-band"]
SOLVERS = [rc.fp, rc.multistart, rc.search, rc.fplinq, rc.itlinq, rc.greedy]


def generate_network(seed, band_count, station_count, user_count, spread_db=10.0):
    """Return gains, p_max, serving and weights. Stations may have no users, and serving is unsorted."""
    rng = np.random.default_rng(seed)
    serving = rng.integers(station_count, size=user_count)
    gains = 10 ** (spread_db / 10 * rng.normal(size=(band_count, station_count, user_count)))
    gains[:, serving, np.arange(user_count)] *= 10
    return gains, rng.uniform(0.5, 3, station_count), serving, rng.uniform(0.2, 3, user_count)


@st.composite
def draw_network(draw):
    sizes = draw(st.integers(1, 4)), draw(st.integers(1, 11)), draw(st.integers(1, 40))
    return generate_network(draw(st.integers(0, 10**6)), *sizes, draw(st.sampled_from([3.0, 10.0, 30.0])))


def compute_weighted_sum_rate(gains, power, serving, noise, weights=1.0, cap=np.inf):
    return (weights * oracles.compute_cell_se(gains, power, serving, noise, cap)).sum(axis=(-1, -2))


def list_budget_groups(access, serving):
    """Return a mask [user] for each group of users that share a power budget."""
    group_indices = serving if access == "scheduled" else np.arange(len(serving))
    return [group_indices == group_index for group_index in np.unique(group_indices)]


def keep_largest_powers(power, access, serving):
    if access == "one-band":
        return power * (np.arange(len(power))[:, None] == power.argmax(axis=0))
    if access == "scheduled":
        in_cell = np.where(serving[:, None] == serving, power[:, None], -1)
        return power * (in_cell.argmax(axis=-1) == np.arange(len(serving)))
    return power


def solve_wmmse_with_budgets(gains, p_max, serving, noise, weights, access, iteration_count):
    """Run WMMSE (Shi et al.) on amplitudes, and solve for each Lagrange multiplier with SciPy."""
    square, limit = gains[:, serving], p_max[serving]
    h, v = np.sqrt(np.diagonal(square, 0, 1, 2)), np.zeros(gains[:, 0].shape)
    for group in list_budget_groups(access, serving):
        v[:, group] = np.sqrt(limit[group] / v[:, group].size)
    for _ in range(iteration_count):
        u = h * v / (np.einsum("btr,bt->br", square, v**2) + noise)
        w = weights / (1 - u * h * v)
        numerator, denominator = w * u * h, np.einsum("btr,br->bt", square, w * u**2)
        for group in list_budget_groups(access, serving):
            arguments = numerator[:, group], denominator[:, group], limit[group][0]
            is_over_budget = compute_budget_excess(0, *arguments) > 0
            v[:, group] = arguments[0] / (
                arguments[1]
                + (brentq(compute_budget_excess, 0, 1e6, arguments, 1e-15) if is_over_budget else 0)
            )
    return v**2


def compute_budget_excess(multiplier, numerator, denominator, limit):
    return ((numerator / (denominator + multiplier)) ** 2).sum() - limit


@pytest.mark.parametrize("access", ACCESS_RULES)
@pytest.mark.parametrize("sizes", [(1, 3, 37), (3, 5, 12), (2, 19, 30)])
def test_fp_equals_wmmse_with_budget_multipliers(simd_level, access, sizes):
    gains, p_max, serving, weights = generate_network(1, *sizes, spread_db=5)
    power_w = rc.fp(gains, p_max, 0.5, weights, max_iter=12, tol=0, serving=serving, access=access)
    expected = solve_wmmse_with_budgets(gains, p_max, serving, 0.5, weights, access, 12)
    assert_allclose(power_w, keep_largest_powers(expected, access, serving), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("solve", [rc.fp, rc.search])
def test_single_link_gets_water_filling_powers(solve):
    gains = np.array([4.0, 1.0, 0.5, 0.1])
    level = brentq(lambda level: np.maximum(level - 1 / gains, 0).sum() - 3, 0, 10)
    options = {"max_iter": 2000, "tol": 0} if solve is rc.fp else {}
    power_w = solve(gains[:, None, None], 3.0, 1.0, serving=[0], **options)
    assert_allclose(power_w[:, 0], np.maximum(level - 1 / gains, 0), atol=0.03)


@given(
    draw_network(),
    st.sampled_from(ACCESS_RULES),
    st.sampled_from(SOLVERS),
    st.sampled_from([np.float32, float]),
)
def test_powers_are_feasible_and_zero_for_zero_weights(problem, access, solve, dtype):
    gains, p_max, serving, weights = problem
    weights[::3] = 0
    power = solve(gains.astype(dtype), p_max, 0.1, weights, serving=serving, access=access)
    assert power.dtype == dtype
    assert (power >= 0).all()
    assert not power[:, ::3].any()
    assert_array_equal(power, keep_largest_powers(power, access, serving))
    for group in list_budget_groups(access, serving):
        assert power[:, group].sum(dtype=float) <= p_max[serving[group][0]] * (1 + 1e-14)


@pytest.mark.parametrize("solve", SOLVERS)
@pytest.mark.parametrize("link_count", [7, 40])
def test_one_band_with_one_user_per_cell_equals_square_problem(solve, link_count):
    gains = oracles.generate_paper_gains(3, link_count)
    power_w = solve(gains[:, None], 1.0, NOISE_W, serving=np.arange(link_count))
    assert_array_equal(power_w[:, 0], solve(gains, 1.0, NOISE_W))


@pytest.mark.parametrize("solve", SOLVERS)
@pytest.mark.parametrize("access", ["simultaneous", "scheduled"])
def test_result_is_independent_of_weight_scale(solve, access):
    gains, p_max, serving, weights = generate_network(2, 1, 8, 16)
    scaled_w, unscaled_w = (
        solve(gains, p_max, 0.1, scale * weights, serving=serving, access=access) for scale in (2**-12, 1)
    )
    assert_array_equal(scaled_w, unscaled_w)


@pytest.mark.parametrize("solve", SOLVERS)
def test_result_is_bitwise_independent_of_batch_and_thread_count(solve, set_threads):
    gains, _, serving, weights = map(
        np.array, zip(*(generate_network(k, 2, 9, 20) for k in range(6)), strict=True)
    )
    weights[0] = 0
    set_threads(3)
    batched_w = solve(gains, 1.0, 0.1, weights, serving=serving, access="scheduled")
    set_threads(1)
    for k, expected in enumerate(batched_w):
        assert_array_equal(
            solve(gains[k], 1.0, 0.1, weights[k], serving=serving[k], access="scheduled"), expected
        )
    assert not batched_w[0].any()


def test_large_network_is_bitwise_independent_of_thread_count(simd_level, set_threads):
    gains, _, serving, weights = generate_network(0, 1, 601, 5003)
    power_w = []
    for count in (1, 3):
        set_threads(count)
        power_w.append(rc.fp(gains, 1.0, 0.1, weights, max_iter=5, serving=serving, access="scheduled"))
    batched_w = rc.fp([gains, gains], 1.0, 0.1, weights, max_iter=5, serving=serving, access="scheduled")
    assert power_w[0].any()
    assert_array_equal(power_w[1], power_w[0])
    assert_array_equal(batched_w[0], power_w[0])


def enumerate_feasible_powers(access, band_count, serving):
    """Return all feasible powers [choice, band, user] on a grid, for p_max = 1."""
    user_count, levels = len(serving), [0, 0.03, 0.25, 0.5, 1]
    power = np.array(list(product(levels, repeat=band_count * user_count))).reshape(
        -1, band_count, user_count
    )
    is_feasible = np.all(
        [power[:, :, group].sum(axis=(1, 2)) <= 1 for group in list_budget_groups(access, serving)], axis=0
    )
    if access == "one-band":
        is_feasible &= ((power > 0).sum(axis=1) <= 1).all(axis=1)
    if access == "scheduled":
        is_feasible &= (((power > 0) @ (serving[:, None] == serving).astype(int)) <= 1).all(axis=(1, 2))
    return power[is_feasible]


@pytest.mark.parametrize("access", ACCESS_RULES)
@pytest.mark.parametrize(("band_count", "serving"), [(1, [0, 0, 1, 1, 2, 2]), (2, [0, 1, 1])])
@pytest.mark.parametrize("cap_db", [None, 10])
def test_search_matches_brute_force(access, band_count, serving, cap_db):
    serving, cap = np.array(serving), np.inf if cap_db is None else 10 ** (cap_db / 10)
    choices, ratios = enumerate_feasible_powers(access, band_count, serving), []
    for seed in range(8):
        gains, _, _, weights = generate_network(seed, band_count, serving.max() + 1, len(serving))
        power_w = rc.search(gains, 1.0, 0.3, weights, sinr_cap_db=cap_db, serving=serving, access=access)
        best = compute_weighted_sum_rate(gains, choices, serving, 0.3, weights, cap).max()
        ratios.append(compute_weighted_sum_rate(gains, power_w, serving, 0.3, weights, cap) / best)
    assert min(ratios) > 0.98
    assert np.mean(ratios) > 0.999


@pytest.mark.parametrize(
    ("link_count", "cap_db", "min_ratio"),
    [(4, None, 0.99999), (16, None, 1), (16, 10, 1.07), (64, None, 1.004)],
)
def test_search_outperforms_multistart(simd_level, link_count, cap_db, min_ratio):
    gains = rc.Fading(rc.hex_drops(link_count, 1000 // link_count).large_scale, 0.0).step()[0]
    search_reward, multistart_reward = (
        rc.reward(gains, solve(gains, 1.0, NOISE_W, sinr_cap_db=cap_db), NOISE_W, sinr_cap_db=cap_db).mean()
        for solve in (rc.search, rc.multistart)
    )
    assert search_reward >= min_ratio * multistart_reward


@pytest.mark.parametrize("access", ACCESS_RULES)
@pytest.mark.parametrize("cap_db", [None, 10, -10])
def test_search_matches_other_optimisers_at_extreme_snr(access, cap_db):
    for seed, noise in enumerate([1e-18, 1e-3, 1, 1e3, 1e9]):
        gains, p_max, serving, weights = generate_network(seed, 1 + seed % 3, 3, 7)
        problem, options = (gains, p_max, noise, weights**4), {"serving": serving, "access": access}
        powers = [
            solve(*problem, sinr_cap_db=cap_db, **options) for solve in (rc.search, rc.multistart, rc.greedy)
        ]
        rewards = rc.reward(gains, powers, noise, weights**4, serving=serving, sinr_cap_db=cap_db)
        assert rewards[0] >= 0.99 * rewards.max() > 0


def test_search_limits_power_to_sinr_cap():
    assert_allclose(rc.search(np.diag([1e3, 2.0]), 1.0, 1.0, sinr_cap_db=10), [0.01, 1], rtol=1e-5)


@pytest.mark.parametrize("access", ACCESS_RULES)
def test_multistart_outperforms_fp_on_several_bands(access):
    gains, p_max, serving, weights = generate_network(3, 3, 6, 18)
    fp_rate, multistart_rate = (
        compute_weighted_sum_rate(
            gains, solve(gains, p_max, 0.1, weights, serving=serving, access=access), serving, 0.1, weights
        )
        for solve in (rc.fp, rc.multistart)
    )
    assert multistart_rate > 1.005 * fp_rate


def schedule_links_sequentially(gains, p_max, serving, weights, access, is_admissible):
    """Admit links by decreasing weighted rate in isolation, with a noise of 1."""
    full = p_max[serving] / (1 if access == "one-band" else len(gains))
    isolated_rates = weights * np.log1p(gains[:, serving, np.arange(len(serving))] * full)
    power = np.zeros(isolated_rates.shape)
    for band, user in zip(
        *np.unravel_index(np.argsort(-isolated_rates, axis=None), isolated_rates.shape), strict=True
    ):
        candidate = power.copy()
        candidate[band, user] = full[user]
        is_feasible = np.array_equal(candidate, keep_largest_powers(candidate, access, serving))
        if is_feasible and is_admissible(power, candidate, band, user):
            power = candidate
    return power


@pytest.mark.parametrize("access", ACCESS_RULES)
def test_link_schedulers_match_numpy_reference(simd_level, access):
    gains, p_max, serving, weights = generate_network(4, 3, 12, 30, spread_db=20)
    options = {"serving": serving, "access": access}

    def increases_sum_rate(power, candidate, band, user):
        return compute_weighted_sum_rate(
            gains, candidate, serving, 1, weights, 100
        ) > compute_weighted_sum_rate(gains, power, serving, 1, weights, 100)

    def satisfies_itlinq_condition(power, candidate, band, user):
        inr, on = gains[band, serving] * candidate[band, :, None], power[band] > 0
        return max([0, *inr[user, on], *inr[on, user]]) <= 10**2.5 * inr[user, user] ** 0.7

    expected = schedule_links_sequentially(gains, p_max, serving, weights, access, satisfies_itlinq_condition)
    assert_allclose(rc.itlinq(gains, p_max, 1, weights, **options), expected)
    gains = np.minimum(gains, 30)  # Keeps every SNR below the cap, so the cap cannot reorder links.
    expected = schedule_links_sequentially(gains, p_max, serving, weights, access, increases_sum_rate)
    assert_allclose(rc.greedy(gains, p_max, 1, weights, sinr_cap_db=20, **options), expected)
    full = p_max[serving] / (1 if access == "one-band" else 3)
    expected = full * (rc.fp(gains, p_max, 1, weights, tol=0, **options) > full / 4)
    assert_allclose(rc.fplinq(gains, p_max, 1, weights, **options), expected)


@pytest.mark.parametrize("solve", SOLVERS)
def test_invalid_input_is_named_and_zero_input_gives_zero_rate(solve):
    gains, p_max, serving, _ = generate_network(5, 2, 3, 6)
    with pytest.raises(ValueError, match="access must be"):
        solve(gains, p_max, 1, serving=serving, access="tdma")
    for degenerate in ((0 * gains, p_max), (gains, 0)):
        power = solve(*degenerate, 1, serving=serving)
        assert compute_weighted_sum_rate(degenerate[0], power, serving, 1) == 0
    gains[1, serving[0], 4] = np.nan
    with pytest.raises(ValueError, match="gains must be finite"):
        solve(gains, p_max, 1, serving=serving)
