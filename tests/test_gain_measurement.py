import copy

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import NOISE_W, generate_paper_gains
from scipy import stats

import rust_channel as rc


@pytest.mark.parametrize("delay", [0, 1, 2, 5])
def test_known_gains_lag_by_delay_slots(delay):
    gains, power = generate_paper_gains(12, 5), np.random.default_rng(0).random((12, 5))
    network = rc.Network(5, 1.0, NOISE_W, delay_slots=delay, keep_gains=True)
    for slot, slot_gains in enumerate(gains):
        network.measure(slot_gains)
        assert network.ready == (slot >= delay)
        if slot >= max(delay, 1):
            assert_array_equal(network.known, gains[slot - delay])
            last_power = power[slot - max(delay, 1)]
            assert_allclose(
                network.state, oracles.compute_state(gains[slot - delay], last_power, 5), rtol=1e-5
            )
        assert_allclose(
            network.step(slot_gains, power[slot]),
            oracles.compute_se(slot_gains, power[slot], NOISE_W),
            rtol=1e-5,
        )


@pytest.mark.parametrize("measure_count", [0, 1, 3])
def test_zero_delay_slot_is_measured_once_however_often_measure_is_called(measure_count):
    network, last_power = rc.Network(5, 1.0, NOISE_W, delay_slots=0), np.ones(5)
    for slot, gains in enumerate(generate_paper_gains(4, 5)):
        assert network.needs_measurement
        for scale in range(measure_count, 0, -1):
            network.measure(scale * gains)
        network, power = copy.copy(network), np.random.default_rng(slot).random(5)
        assert network.needs_measurement == (measure_count == 0)
        network.step(gains, power)
        assert_allclose(network.state, oracles.compute_state(gains, last_power, 5), rtol=1e-5)
        assert network.memory["taken"] == slot + 1
        last_power = power


def test_errors_are_log_normal_and_affect_the_state_but_not_the_rates(simd_level):
    gains = generate_paper_gains(1, 100)[0]
    gains[3, 4] = 0
    network = rc.Network(100, 1.0, NOISE_W, measurement_error_db=3, keep_gains=True)
    assert_allclose(network.step(gains, 1.0), oracles.compute_se(gains, np.ones(100), NOISE_W), rtol=1e-5)
    known = network.known
    assert known[3, 4] == 0
    assert (
        stats.kstest(10 * np.log10(known[gains > 0] / gains[gains > 0]), stats.norm(0, 3).cdf).pvalue > 0.01
    )
    assert_allclose(network.state, oracles.compute_state(known, np.ones(100), 5), rtol=1e-5)
    network.step(gains, 1.0)
    assert np.mean(network.known == known) < 0.01


def test_measurements_are_quantised_to_report_step_db(simd_level):
    gains = generate_paper_gains(1)[0]
    network = rc.Network(16, 1.0, NOISE_W, report_step_db=2, keep_gains=True)
    network.step(gains, 1.0)
    assert_allclose(10 * np.log10(network.known), 2 * np.round(5 * np.log10(gains)), atol=1e-4)


def compute_prediction_errors(fading, delay=1):
    """Return the mean square prediction error of each of 4 users, whose mean gains are 1."""
    network, errors = rc.Network(4, 1.0, 1.0, stations=16, rho=None, delay_slots=delay), []
    for gains in fading.step(1500):
        errors.append((network.predicted - gains) ** 2)
        network.step(gains, 1.0)
    return np.mean(errors[300:], axis=(0, 1, 2))


@pytest.mark.parametrize("delay", [1, 3])
def test_learned_predictor_reaches_the_error_of_the_true_correlation(simd_level, delay):
    doppler_hz = np.array([2, 5, 10, 19.1])
    fading = rc.Fading(np.ones((16, 4)), doppler_hz=doppler_hz, slot_s=0.02, bands=1)
    min_errors = 1 - np.array([rc.jakes_rho(hz, 0.02) for hz in doppler_hz]) ** (4 * delay)
    assert_allclose(compute_prediction_errors(fading, delay), min_errors, rtol=0.12)


def test_several_taps_outperform_one_on_clarke_fading():
    fading = rc.Fading(np.ones((16, 4)), model="clarke", doppler_hz=5, slot_s=0.02, bands=1)
    assert (compute_prediction_errors(fading) < 0.15 * (1 - rc.jakes_rho(5, 0.02) ** 4)).all()
