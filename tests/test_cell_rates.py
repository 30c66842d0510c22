import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rust_channel as rc


def generate_problem(band_count, station_count, user_count, dtype=np.float64):
    rng = np.random.default_rng(user_count)
    gains = (10 ** rng.uniform(-12, -4, (3, band_count, station_count, user_count))).astype(dtype)
    power = rng.random((3, band_count, user_count)) * (rng.random((3, band_count, user_count)) < 0.7)
    return (
        gains,
        power.astype(dtype),
        rng.integers(station_count, size=(3, user_count)),
        rng.random((3, user_count)),
    )


SIZES = [(1, 1, 1), (1, 1, 3), (2, 3, 7), (3, 19, 41), (1, 33, 5)]


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("size", SIZES)
def test_cellular_rates_and_reward_match_numpy(simd_level, size, dtype, rtol):
    gains, power, serving, weights = generate_problem(*size, dtype)
    expected = np.array(
        [oracles.compute_cell_se(*network, 1e-18, 1e3) for network in zip(gains, power, serving, strict=True)]
    )
    actual = rc.spectral_efficiency(gains, power, 1e-18, sinr_cap_db=30, serving=serving)
    assert_allclose(actual, expected, rtol=rtol, atol=1e-14)
    reward = rc.reward(gains, power, 1e-18, weights, sinr_cap_db=30, serving=serving)
    assert_allclose(reward, (weights * expected.sum(axis=1)).mean(axis=1), rtol=rtol)


@pytest.mark.parametrize("size", SIZES)
def test_counterfactual_reward_equals_band_reward_with_one_power_changed(simd_level, size):
    gains, power, serving, weights = generate_problem(*size)
    candidates_w = np.random.default_rng(0).random((*power.shape, 3)) * [0, 1, 1]
    actual = rc.counterfactual_rewards(gains, power, candidates_w, 1e-18, weights, serving=serving)
    for user, k in np.ndindex(size[2], 3):
        changed = np.where(np.arange(size[2]) == user, candidates_w[1, ..., k], power[1])
        expected = (weights[1] * oracles.compute_cell_se(gains[1], changed, serving[1], 1e-18)).mean(axis=1)
        assert_allclose(actual[1, :, user, k], expected, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("serving", [[0, 2, 1], [0, -1, 1], [0, 0.5, 1], [0, 1]])
def test_invalid_serving_raises_value_error(serving):
    with pytest.raises(ValueError, match="serving must be"):
        rc.sinr(np.ones((1, 2, 3)), 1.0, 1.0, serving=serving)


@pytest.mark.parametrize("size", [*SIZES, (1, 5, 5), (3, 19, 19)])
@pytest.mark.parametrize("has_handovers", [False, True])
def test_delivered_rates_match_numpy_and_run_given(simd_level, size, has_handovers):
    gains, power, serving, _ = generate_problem(*size, np.float32)
    band_count, station_count, user_count = size
    network = rc.Network(user_count, 1.0, 1e-18, stations=station_count, bands=band_count, sinr_cap_db=30)
    serving = serving if has_handovers else np.tile(network.serving, (3, 1))
    actual = network.compute_delivered_rates(gains, power, serving if has_handovers else None)
    expected = [
        oracles.compute_cell_se(*slot, 1e-18, 1e3) for slot in zip(gains, power, serving, strict=True)
    ]
    assert_allclose(actual, np.sum(expected, axis=1), rtol=1e-5, atol=1e-14)
    assert not network.ready
    assert_array_equal(actual, network.run_given(gains, power, serving).se)


def test_delivered_rates_take_the_square_form_with_any_leading_axes():
    gains = oracles.generate_paper_gains(6, 4).reshape(2, 3, 4, 4)
    actual = rc.Network(4, 1.0, oracles.NOISE_W).compute_delivered_rates(gains, 0.5)
    assert_allclose(actual, oracles.compute_se(gains, np.full(4, 0.5), oracles.NOISE_W), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"files_per_slot": 1}, (np.eye(2), 1.0), "use run_given"),
        ({}, (np.eye(3), 1.0), r"ends in \(2, 2\)"),
        ({}, (np.eye(2), -1.0), "power_w must be"),
        ({}, (np.eye(2), 1.0, [1, 0]), "stations="),
    ],
)
def test_delivered_rates_refuse_invalid_arguments(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        rc.Network(2, 1.0, 1.0, **options).compute_delivered_rates(*arguments)
