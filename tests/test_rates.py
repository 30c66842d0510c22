import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import rust_channel as rc


@st.composite
def draw_network(draw):
    link_count, rng = draw(st.integers(1, 40)), np.random.default_rng(draw(st.integers(0, 10**6)))
    return (
        10 ** rng.uniform(-12, -2, (link_count, link_count)),
        rng.random(link_count),
        10 ** rng.uniform(-18, -6),
        rng,
    )


@given(draw_network())
def test_sinr_is_invariant_to_scaling_gains_and_noise(network):
    gains, power, noise, _ = network
    assert_allclose(rc.sinr(gains * 1e7, power, noise * 1e7), rc.sinr(gains, power, noise), rtol=1e-12)


@given(draw_network())
def test_sinr_is_equivariant_to_link_permutations(network):
    gains, power, noise, rng = network
    order = rng.permutation(len(power))
    assert_allclose(rc.sinr(gains[order][:, order], power[order], noise), rc.sinr(gains, power, noise)[order])


@given(draw_network())
def test_more_power_raises_own_sinr_and_lowers_the_others(network):
    gains, power, noise, _ = network
    before, after = rc.sinr(gains, power, noise), rc.sinr(gains, np.r_[2 * power[0], power[1:]], noise)
    assert after[0] > before[0]
    assert (after[1:] <= before[1:]).all()


@given(draw_network())
def test_rates_and_reward_match_numpy(network):
    gains, power, noise, rng = network
    weights = rng.random(len(power))
    assert_allclose(
        rc.spectral_efficiency(gains, power, noise), oracles.compute_se(gains, power, noise), rtol=1e-12
    )
    capped = np.mean(weights * oracles.compute_se(gains, power, noise, cap=100))
    assert_allclose(rc.reward(gains, power, noise, weights, sinr_cap_db=20), capped, rtol=1e-12)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("link_count", [1, 2, 7, 16, 17, 100, 1001])
def test_sinr_is_accurate_up_to_160_db(simd_level, dtype, rtol, link_count):
    rng = np.random.default_rng(link_count)
    gains = (10 ** rng.uniform(-20, -14, (3, link_count, link_count)) + np.eye(link_count)).astype(dtype)
    power = rng.random((3, link_count)).astype(dtype)
    result = rc.sinr(gains, power, 1e-16)
    assert result.dtype == dtype
    assert_allclose(result, oracles.compute_sinr(gains, power, 1e-16), rtol=rtol)


def test_zeros_give_no_nan():
    for gains, power in ((np.zeros((3, 3)), 1.0), (np.ones((3, 3)), 0.0)):
        assert_array_equal(rc.spectral_efficiency(gains, power, 1e-18), 0)
        assert_array_equal(rc.fp(gains, power, 1e-18), 0)
        assert np.isfinite(rc.multistart(gains, power, 1e-18)).all()


def test_any_memory_layout_or_dtype_is_accepted():
    gains = np.random.default_rng(0).integers(1, 99, (4, 6, 5, 5))
    expected = oracles.compute_sinr(gains, np.arange(5), 2)
    padded = np.full((4, 6, 5, 10), np.nan)
    padded[..., ::2] = gains
    gapped = np.full((4, 12, 5, 5), np.nan)
    gapped[:, ::2] = gains
    reversed_copy = gains[::-1, :, ::-1].astype(float)
    variants = [
        gains,
        gains.tolist(),
        gains.astype(">f8"),
        gains.astype(np.float16),
        np.asfortranarray(gains * 1.0),
    ]
    for variant in [*variants, padded[..., ::2], gapped[:, ::2], reversed_copy[::-1, :, ::-1]]:
        result = rc.sinr(variant, range(5), 2)
        assert result.dtype == np.float64
        assert_allclose(result, expected, rtol=1e-12)


def test_leading_axes_broadcast():
    rng = np.random.default_rng(0)
    gains, power, noise = rng.random((3, 1, 4, 4)), rng.random((5, 4)), rng.random((2, 1, 1, 1))
    assert_allclose(rc.sinr(gains, power, noise), oracles.compute_sinr(gains, power, noise))
    assert rc.sinr(np.empty((0, 4, 4)), 1, 1).shape == rc.fp(np.empty((0, 4, 4)), 1, 1).shape == (0, 4)


@pytest.mark.parametrize("function", [rc.sinr, rc.spectral_efficiency, rc.fp, rc.multistart])
@pytest.mark.parametrize("value", [np.nan, -1.0, np.inf])
@pytest.mark.parametrize("link_count", [3, 35])
def test_invalid_value_error_names_the_argument_and_index(function, value, link_count):
    for index in ((1, 0, 2), (1, 2, 2), (1, link_count - 1, link_count - 2)):
        gains = np.ones((2, link_count, link_count))
        gains[index] = value
        with pytest.raises(ValueError, match=rf"gains must .* at \[{index[0]}, {index[1]}, {index[2]}\]"):
            function(gains, 0.0, 1.0)
    with pytest.raises(ValueError, match=r"power_w|p_max_w"):
        function(np.ones((link_count, link_count)), value, 1.0)
    with pytest.raises(ValueError, match="noise_w"):
        function(np.ones((link_count, link_count)), 1.0, value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((16, 16, 100)), 1, 1), r"gains must be \[..., n, n\].*\(16, 16, 100\)"),
        ((np.ones((3, 3)), np.ones(4), 1), "power_w"),
        ((np.ones((2, 3, 3)), np.ones((5, 3)), 1), "power_w"),
        ((np.ones((3, 3), complex), 1, 1), "gains must be real"),
        (("text", 1, 1), "gains"),
        ((np.broadcast_to(1.0, (4097, 4097)), 1, 1), "limit is 4096"),
        ((np.float32([[1e30]]), 1, 1e-30), "too large for float32"),
    ],
)
def test_invalid_arguments_raise_value_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        rc.sinr(*arguments)


@pytest.mark.parametrize("link_count", [1, 5, 16, 19])
def test_counterfactual_rewards_match_brute_force(simd_level, link_count):
    rng = np.random.default_rng(link_count)
    gains = oracles.generate_paper_gains(3, link_count).astype(float)
    power = rng.random((3, link_count)) ** 9
    candidates_w = rng.random((3, link_count, 4))
    weights = rng.random((3, link_count))
    candidates_w[..., 0] = 0
    expected = np.empty_like(candidates_w)
    for slot, link, k in np.ndindex(candidates_w.shape):
        changed = np.where(np.arange(link_count) == link, candidates_w[slot, link, k], power[slot])
        expected[slot, link, k] = np.mean(
            weights[slot] * oracles.compute_se(gains[slot], changed, oracles.NOISE_W, 1e9)
        )
    for dtype, rtol in ((float, 1e-12), (np.float32, 1e-5)):
        actual = rc.counterfactual_rewards(
            gains.astype(dtype), power, candidates_w, oracles.NOISE_W, weights, sinr_cap_db=90
        )
        assert_allclose(actual, expected, rtol=rtol)
