import copy
import pickle
from dataclasses import replace

import distributed
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import NOISE_W, generate_paper_gains

import popa_tf
import rust_channel as rc

pytestmark = pytest.mark.filterwarnings("ignore::popa_tf.OutsideTrainingWarning")
CASES = [("simultaneous", 1, 1), ("simultaneous", 1, 3), ("scheduled", 2, 3), ("one-band", 3, 2)]
STATION_COUNT, CAP_DB, MACRO_NOISE_W = 7, 30, 1e-13


def generate_cell_trace(band_count, users_per_cell, slot_count, drops=None):
    drop = rc.hex_drops(STATION_COUNT, drops or 1, 3, users_per_cell=users_per_cell, site_distance_m=300)
    large_scale = drop.large_scale[:, ::users_per_cell] if drops else drop.large_scale[0, ::users_per_cell]
    return rc.Fading(large_scale, 0.8, bands=band_count).step(slot_count), drop.station


def create_session(policy, access, band_count, serving, **overrides):
    network = {"stations": STATION_COUNT, "bands": band_count, "serving": serving, "access": access}
    limits = {"p_max_w": 2.0, "noise_w": MACRO_NOISE_W, "objective": "fair", "sinr_cap_db": CAP_DB}
    return policy.session(**network | limits | overrides)


@pytest.mark.parametrize(("access", "band_count", "users_per_cell"), CASES)
def test_distributed_stations_match_the_simulator(simd_level, access, band_count, users_per_cell):
    policy = popa_tf.load_policy("pretrained")
    policy = replace(policy, observation=replace(policy.observation, report_neighbours=4, start_share=None))
    trace, serving = generate_cell_trace(band_count, users_per_cell, 8)
    step_count = policy.observation.turns * policy.observation.passes
    session = create_session(policy, access, band_count, serving)
    limit_w = 2.0 / (1 if access == "one-band" else band_count)
    users = [distributed.User(station, neighbour_count=4) for station in serving]
    parameters = access, band_count, limit_w, MACRO_NOISE_W, 10 ** (CAP_DB / 10)
    stations = [
        distributed.Station(index, users_per_cell, policy, *parameters) for index in range(STATION_COUNT)
    ]
    for gains in trace.astype(float):
        last_power_w = session.decide().astype(float)
        se = session.observe(gains).reshape(STATION_COUNT, users_per_cell)
        station_w, reports = last_power_w.reshape(band_count, STATION_COUNT, users_per_cell).sum(axis=2), []
        for index, user in enumerate(users):
            own_w, is_own = last_power_w[:, index], np.arange(len(users)) == index
            intracell_w = last_power_w[:, (serving == user.station) & ~is_own].sum(axis=1)
            if access == "scheduled":
                own_w, is_own, intracell_w = station_w[:, user.station], serving == user.station, 0
            interference_w = (gains[:, serving, index] * last_power_w)[:, ~is_own]
            reports.append(
                user.create_report(gains[..., index], interference_w, station_w, own_w, intracell_w)
            )
        for station, own_se in zip(stations, se, strict=True):
            station.update_weights(own_se)
        by_station = [
            reports[first : first + users_per_cell] for first in range(0, len(users), users_per_cell)
        ]
        power_w = distributed.decide_powers(
            stations, by_station, last_power_w, session.network.groups, step_count
        )
        states = np.concatenate([station.states for station in stations], axis=1)
        for name, actual, expected in zip(policy.inputs, session.state.T, states.T, strict=True):
            atol = 1e-3 * MACRO_NOISE_W if name.endswith(("_w", "_gain")) else 1e-3
            assert_allclose(
                actual, expected, rtol=1e-2, atol=1e-6 if name == "intended_w" else atol, err_msg=name
            )
        assert_allclose(power_w, session.decide(), rtol=5e-3, atol=1e-6)


@pytest.mark.parametrize(("access", "band_count", "users_per_cell"), CASES)
def test_counterfactual_reward_equals_weighted_sum_rate_difference(access, band_count, users_per_cell):
    policy = popa_tf.load_policy("pretrained")
    policy = replace(policy, observation=replace(policy.observation, turns=1, passes=1))
    trace, serving = generate_cell_trace(band_count, users_per_cell, 30)
    network = create_session(policy, access, band_count, serving).network
    network.run(policy.actor, trace[:-1])
    rollout = network.run(policy.actor, trace[-1:], record_decisions=True)
    decision_log = rollout.decision_log
    weights = rollout.weights[0] / rollout.weights.mean()
    user_count = len(serving)
    assert_array_equal(decision_log.user, np.tile(np.arange(user_count), band_count))
    candidates_w = decision_log.limit_w[:, None] * [0.003, 0.7]
    actual = decision_log.compute_counterfactual_rewards(trace[-1:], candidates_w)
    for row, user in enumerate(decision_log.user):
        band, own = row // user_count, np.arange(user_count) == user
        other_w = np.where(
            serving == serving[user] if access == "scheduled" else own, 0, rollout.power_w[0, band]
        )
        plans_w = other_w + np.outer([0, *candidates_w[row]], own)
        sums = oracles.compute_cell_se(trace[-1, band], plans_w, serving, MACRO_NOISE_W, 1e3) @ weights
        assert_allclose(actual[row], sums[1:] - sums[0], rtol=1e-3, atol=1e-4)
    choice_size = {"scheduled": users_per_cell, "one-band": band_count}.get(access, 1)
    assert_array_equal(np.bincount(decision_log.choice), choice_size)
    assert_array_equal(
        decision_log.compute_counterfactual_rewards(trace[-1:], candidates_w[[2, 5]], [2, 5]), actual[[2, 5]]
    )


def compute_sum_rates(gains, plans_w, serving, weights):
    return oracles.compute_cell_se(gains, plans_w, serving, MACRO_NOISE_W, 1e3) @ weights


@pytest.mark.parametrize(("access", "band_count", "users_per_cell"), CASES)
def test_counterfactual_rewards_use_the_plan_of_each_turn(access, band_count, users_per_cell):
    """Replay the turns of a linear actor in NumPy, with proposals evaluated as `DecisionLog` documents."""
    trace, serving = generate_cell_trace(band_count, users_per_cell, 12)
    inputs, kernel = ["own_rate", "loss_now", "progress"], np.array([[0.3, 0, 1], [-0.5, 0, 0], [-1, 0, 0]])
    actor = rc.Actor([kernel[None], np.zeros((1, 3))], [[1] * 3, [0] * 3, [0] * 3], 2.0, inputs=inputs)
    cells = {"stations": STATION_COUNT, "bands": band_count, "serving": serving, "access": access}
    turns = {"inputs": inputs, "report_neighbours": 4, "rho": None, "turns": 3, "passes": 2, "start_share": 1}
    network = rc.Network(len(serving), 2.0, MACRO_NOISE_W, objective="fair", sinr_cap_db=30, **cells | turns)
    network.run(actor, trace[:-1])
    predicted, weights = network.predicted, network.weights / network.weights.mean()
    plan_w = np.full((band_count, len(serving)), 2.0) if access == "simultaneous" else network.schedule()
    offsets = np.arange(len(serving)) % users_per_cell * (access != "scheduled")
    user_turns = (network.groups[serving] + offsets) % 3
    rollout = network.run(actor, trace[-1:], record_decisions=True)
    log, first_row, swap_count = rollout.decision_log, 0, 0
    candidates_w = log.limit_w[:, None] * [0.003, 0.7]
    actual, outputs = log.compute_counterfactual_rewards(trace[-1:], candidates_w), log.features @ kernel
    for step in range(6):
        bands, users = np.nonzero(np.tile(user_turns == step % 3, (band_count, 1)))
        rows, first_row = first_row + np.arange(len(users)), first_row + len(users)
        assert_array_equal(log.user[rows], users)
        wins = [row == np.where(log.choice == log.choice[row], outputs[:, 2], -1).argmax() for row in rows]
        plan_w[bands, users] = wins * log.limit_w[rows] / (1 + np.exp(-outputs[rows, 0]))
        for row, band, user in zip(rows, bands, users, strict=True):
            is_own = np.arange(len(serving)) == user
            other_w = np.where(serving == serving[user] if access == "scheduled" else is_own, 0, plan_w[band])
            plans_w = other_w + np.outer([0, *candidates_w[row]], is_own)
            sums = compute_sum_rates(trace[-1, band], plans_w, serving, weights)
            if access == "simultaneous" and step < 3:
                swapped_w = plans_w.copy()
                # Links of one station can tie as the strongest interferer, and the last one is silenced.
                swapped_w[:, np.argsort(predicted[band, serving, user] * other_w, stable=True)[-1]] = 0
                kept, swapped = compute_sum_rates(predicted[band], [plans_w, swapped_w], serving, weights)
                true_swapped = compute_sum_rates(trace[-1, band], swapped_w, serving, weights)
                sums = np.where(swapped > kept, true_swapped, sums)
                swap_count += sum(swapped > kept)
            assert_allclose(actual[row], sums[1:] - sums[0], rtol=1e-3, atol=1e-4)
    assert first_row == len(log)
    assert (swap_count > 0) == (access == "simultaneous")
    assert_allclose(rollout.power_w[0], plan_w, rtol=1e-5)


def test_decision_log_gives_the_slot_drop_and_user_of_each_link_with_data(set_threads):
    set_threads(3)
    actor = rc.Actor([np.zeros((1, 8, 1)), [[0.0]]], np.zeros((3, 8)), 1.0)
    network = rc.Network(4, 1.0, NOISE_W, drops=3, files_per_slot=0.2, file_size=5)
    rollout = network.run(actor, generate_paper_gains(60, 4).reshape(20, 3, 4, 4), record_decisions=True)
    log = rollout.decision_log
    assert 0 < len(log) < rollout.weights.size
    assert_array_equal([log.slot, log.drop, log.user], np.nonzero(rollout.weights))


@pytest.mark.parametrize(("access", "band_count", "users_per_cell"), CASES)
def test_results_are_bit_identical_across_threads_batches_and_copies(
    set_threads, access, band_count, users_per_cell
):
    policy = popa_tf.load_policy("pretrained")
    trace, serving = generate_cell_trace(band_count, users_per_cell, 40, drops=9)
    noisy = {"files_per_slot": 0.05, "file_size": 20, "delay_slots": 2, "measurement_error_db": 2}
    set_threads(3)
    batched = create_session(policy, access, band_count, serving, drops=9, **noisy).network.run(
        policy.actor, trace
    )
    set_threads(1)
    session = create_session(policy, access, band_count, serving, first_drop=7, **noisy)
    for slot, gains in enumerate(trace[:, 7]):
        session = pickle.loads(pickle.dumps(session)) if slot % 2 else copy.deepcopy(session)
        assert_array_equal(session.decide(), batched.power_w[slot, 7])
        assert_array_equal(session.observe(gains), batched.se[slot, 7])


@pytest.mark.parametrize("scale", [2.0**-17, 2.0**20])
def test_powers_are_invariant_to_scaling_gains_and_noise(get_trained_run, scale):
    gains = generate_paper_gains(30)
    for policy in (popa_tf.load_policy("pretrained"), get_trained_run("shared").policy):
        scaled = policy.run(gains * np.float32(scale), noise_w=NOISE_W * scale)
        assert_allclose(scaled, policy.run(gains), rtol=1e-6)


def test_strongly_coupled_stations_take_different_turns():
    pairs = np.kron(np.eye(2), np.ones((4, 4)))[np.ix_(*2 * [[0, 4, 1, 5, 6, 2, 7, 3]])]
    session = popa_tf.load_policy("pretrained").session(8)
    session.observe(1e-9 + 1e-4 * pairs)
    groups = session.network.groups
    assert all(sorted(groups[row > 0]) == [0, 1, 2, 3] for row in pairs)


def test_zero_delay_decisions_use_the_current_gains():
    policy, gains = popa_tf.load_policy("pretrained"), generate_paper_gains(6)
    session, expected = policy.session(16, delay_slots=0), policy.run(gains, delay_slots=0)
    with pytest.raises(popa_tf.PopaError, match=r"decide\(gains\)"):
        session.decide()
    for slot_gains, power_w in zip(gains, expected, strict=True):
        assert_array_equal(session.decide(slot_gains), power_w)
        assert_array_equal(session.state[:, 1], np.diag(slot_gains))
        session.observe(slot_gains)
