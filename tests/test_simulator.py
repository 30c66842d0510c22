import copy
import pickle
import warnings
from dataclasses import replace

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import NOISE_W, generate_paper_gains

import popa_tf
import rust_channel as rc


@pytest.mark.parametrize(("link_count", "interferer_count"), [(1, 5), (3, 5), (16, 5), (21, 0), (70, 3)])
def test_state_is_eq_14(simd_level, link_count, interferer_count):
    gains, power = generate_paper_gains(1, link_count)[0], np.random.default_rng(0).random(link_count)
    network = rc.Network(link_count, 1.0, NOISE_W, interferers=interferer_count)
    assert_allclose(network.step(gains, power), oracles.compute_se(gains, power, NOISE_W), rtol=1e-5)
    assert_allclose(network.state, oracles.compute_state(gains, power, interferer_count), rtol=1e-5)


@pytest.mark.parametrize("link_count", [3, 16, 19])
def test_reported_inputs_match_numpy(simd_level, link_count):
    gains = generate_paper_gains(6, link_count).astype(float)
    power = np.random.default_rng(0).random(link_count)
    network = rc.Network(link_count, 2.0, NOISE_W, report_neighbours=4, rho=0.8)
    for slot_gains in gains:
        network.step(slot_gains, power)
    actual = dict(zip([name for name, _ in network.inputs], network.state.T, strict=True))
    mean = gains.mean(axis=0)
    predicted = 0.64 * gains[-1] + 0.36 * mean
    is_cross = ~np.eye(link_count, dtype=bool)
    reports = (np.argsort(np.argsort(-mean * is_cross, axis=0), axis=0) < 4) & is_cross
    signal, interference = oracles.compute_received_powers(predicted, power)
    interference_plus_noise = interference.sum(0) + NOISE_W
    assert_allclose(actual["mean_signal_w"], 2 * np.diag(mean), rtol=1e-5)
    assert_allclose(
        actual["price"],
        2 * (reports * predicted) @ (signal / interference_plus_noise / (signal + interference_plus_noise)),
        rtol=1e-4,
    )
    assert_allclose(
        actual["mean_interference_w"], oracles.compute_received_powers(mean, power)[1].sum(0), rtol=1e-5
    )
    assert_allclose(actual["predicted_signal_w"], 2 * np.diag(predicted), rtol=1e-5)
    assert_allclose(actual["predicted_interference_w"], interference.sum(0), rtol=1e-5)
    full, cleared = 2 * np.diag(predicted), np.sort(interference, axis=0)[:-1].sum(0) + NOISE_W
    assert_allclose(actual["cleared_rate"], np.log2(1 + full / cleared), rtol=1e-5)
    for link in range(link_count):
        residual, added = np.delete(interference, link, axis=0).sum(0) + NOISE_W, 2 * predicted[link]
        blocked, rival_losses = (
            reports[link] * np.log2((1 + full / others) / (1 + full / (others + added))).astype(float)
            for others in (residual, cleared)
        )
        silent, planned, at_full_power = (
            oracles.compute_se(predicted, np.where(np.arange(link_count) == link, p, power), NOISE_W)
            for p in (0, power, 2)
        )
        losses = reports[link] * (silent - at_full_power)
        expected = {
            "own_rate": at_full_power[link],
            "loss_now": reports[link] @ (silent - planned),
            "loss_at_p_max": losses.sum(),
            "largest_loss_at_p_max": losses.max(),
            "blocked_rate": blocked.sum(),
            "largest_blocked_rate": blocked.max(),
            "largest_rival_rate": (rival_losses * (1 - power / 2)).max(),
        }
        assert {name: actual[name][link] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-5)


def test_soft_update_is_applied_after_every_slot():
    def create_constant_actor(logit):
        return rc.Actor([np.zeros((1, 8, 1)), [[logit]]], np.zeros((3, 8)), 1.0)

    power = (
        rc.Network(2, 1.0, NOISE_W)
        .run(create_constant_actor(0), generate_paper_gains(5, 2), target=create_constant_actor(2), tau=0.1)
        .power_w
    )
    assert_allclose(power[1:, 0], 1 / (1 + np.exp(-2 * (1 - 0.9 ** np.arange(1, 5)))), rtol=1e-6)


def test_actor_with_other_inputs_is_refused_even_if_their_count_matches():
    actor = rc.Actor([np.zeros((1, 8, 1)), [[0.0]]], np.zeros((3, 8)), 1.0)
    network = rc.Network(2, 1.0, NOISE_W, interferers=4, objective="fair")
    for call in (lambda: network.decide(actor), lambda: network.run(actor, generate_paper_gains(3, 2))):
        with pytest.raises(ValueError, match=r"interferer_5_w.*weight|weight.*interferer_5_w"):
            call()


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copy_ignores_later_changes_to_constructor_arguments(clone):
    p_max_w, noise_w, min_rate, serving = (
        np.array([1.0, 2.0]),
        np.ones(3),
        [1.0, 2.0, 3.0],
        np.array([0, 1, 1]),
    )
    network = rc.Network(
        3, p_max_w, noise_w, stations=2, serving=serving, objective="min-rate", min_rate=min_rate
    )
    p_max_w[:], noise_w[:], min_rate[:], serving[:] = 5, 7, [9.0] * 3, 2
    gains = np.random.default_rng(0).random((5, 1, 2, 3))
    actual, expected = clone(network).run_scheduled(gains), network.run_scheduled(gains)
    assert_array_equal(actual.power_w.max(axis=(0, 1))[0], 1)
    for name in ("power_w", "se", "weights"):
        assert_array_equal(getattr(actual, name), getattr(expected, name))


def test_copy_keeps_the_state_of_the_last_turn():
    policy = popa_tf.load_policy("pretrained")
    network = policy.session(16).network
    network.run(policy.actor, generate_paper_gains(3))
    network.decide(policy.actor)
    assert_array_equal(copy.copy(network).state, network.state)


def test_gains_affect_only_later_decisions(trained_run):
    gains = generate_paper_gains(12)
    changed = gains.copy()
    changed[7] = generate_paper_gains(1, seed=9)[0]
    before, after = trained_run.policy.run(gains), trained_run.policy.run(changed)
    assert_array_equal(before[0], 1)
    assert_array_equal(before[:8], after[:8])
    assert (before[8] != after[8]).any()


def test_measurement_affects_only_the_stations_that_receive_its_report(trained_run):
    gains = generate_paper_gains(12)
    changed = gains.copy()
    changed[10, :, 5] *= np.where(np.arange(16) == 5, 30, 1.01)
    # Each further turn would propagate the change by one more hop.
    policy = replace(
        trained_run.policy, observation=replace(trained_run.policy.observation, turns=1, passes=1)
    )
    changed_links = set(np.flatnonzero(policy.run(gains)[11] != policy.run(changed)[11]))
    neighbours = [tx for tx in np.argsort(-gains[:11, :, 5].mean(axis=0)) if tx != 5]
    assert 5 in changed_links
    assert changed_links <= {5, *neighbours[: policy.observation.report_neighbours]}
    assert (len(changed_links) > 1) == (trained_run.config.observation == "reports")


def test_every_interface_gives_the_same_powers(trained_run, set_threads):
    policy, gains = pickle.loads(pickle.dumps(trained_run.policy)), generate_paper_gains(30)
    expected, session = trained_run.policy.run(gains), policy.session(16)
    for slot, power in enumerate(expected):
        assert_array_equal(session.decide(), power)
        if slot:
            assert_array_equal(policy.act(session.state), power)
            assert policy.act(session.state[3].astype(float), link=3) == power[3]
        session.observe(gains[slot])
    set_threads(3)
    assert_array_equal(policy.run(np.stack([gains] * 9, axis=1))[:, 8], expected)
    assert policy.run(gains.astype(float)).dtype == np.float64


@pytest.mark.filterwarnings("ignore::popa_tf.OutsideTrainingWarning")
@pytest.mark.parametrize("link_count", [1, 2, 100])
def test_shared_actors_serve_any_number_of_links(get_trained_run, link_count):
    for preset in ("shared", "cooperative"):
        power = get_trained_run(preset).policy.run(generate_paper_gains(5, link_count), p_max_w=0.5)
        assert power.shape == (5, link_count)
        assert ((power >= 0) & (power <= 0.5)).all()


def test_invalid_policy_arguments_are_named(get_trained_run):
    policy = get_trained_run("site").policy
    with pytest.raises(ValueError, match="16 links; got 9"):
        policy.run(generate_paper_gains(2, 9))
    with pytest.raises(ValueError, match="link must be from 0 to 15"):
        policy.act(np.ones(8), link=16)
    with pytest.raises(ValueError, match="pass link="):
        policy.act(np.ones(8))
    with pytest.raises(ValueError, match="state must be finite"):
        policy.act(np.full((16, 8), np.nan))
    with pytest.raises(popa_tf.PopaError, match="has no score"):
        policy.score(np.ones((16, 8)))


def collect_warning(policy, gains, **network):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        session = policy.session(gains.shape[-1], **network)
        for slot_gains in gains:
            session.observe(slot_gains)
    assert all(warning.category is popa_tf.OutsideTrainingWarning for warning in caught) and len(caught) <= 1
    return str(caught[0].message) if caught else ""


def test_outside_training_warning_requires_an_observable_mismatch(get_trained_run):
    site = get_trained_run("site").policy
    cooperative = get_trained_run("cooperative").policy
    low_noise_w = NOISE_W * 1e-5
    assert "received power is" in collect_warning(site, generate_paper_gains(9) * 1e-5, noise_w=low_noise_w)
    assert collect_warning(cooperative, generate_paper_gains(9) * 1e-5, noise_w=low_noise_w) == ""
    assert "not trained with objective fair" in collect_warning(
        cooperative, generate_paper_gains(9), objective="fair"
    )
    for link_count in (1, 2, 3, 16, 100):
        assert collect_warning(cooperative, generate_paper_gains(20, link_count)) == ""
        assert "SNR is" in collect_warning(cooperative, generate_paper_gains(20, link_count), noise_w=1e-2)
