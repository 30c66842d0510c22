import copy
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import oracles
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose, assert_array_equal
from pettingzoo.test import parallel_api_test, parallel_seed_test

import popa_tf
from popa_tf import PopaError, envs

TRAFFIC_CONFIG = {"load_mbps": 50, "file_mb": 0.01}
CONFIGS = [
    None,
    {"scenario": "hetnet", "redraw": True},
    {"preset": "cooperative", "scenario": "macro", "cells": 3, "users_per_cell": 2, "objective": "fair"},
    {"scenario": "umi", "cells": 3, "users_per_cell": 2, "bands": 2, "speed_kmh": 100} | TRAFFIC_CONFIG,
    {"cells": 3, "bands": 3, "access": "one-band", "delay_slots": 2, "measurement_error_db": 2},
    {"scenario": "gaussian", "cells": 3},
]
RELEASE_0_1_ARRAYS = np.load(Path(__file__).parent / "saved/channels_0.1.0.npz")
NOISE_W = 1e-12


def send_full_power(observations):
    return np.ones(observations.shape[:-1])


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("reward", ["team", "difference"])
@pytest.mark.parametrize("config", CONFIGS)
def test_gymnasium_and_pettingzoo_api_checks(config, reward):
    check_env(envs.Env(config, reward), skip_render_check=True)
    parallel_api_test(envs.ParallelEnv(config, reward, episode_slots=7), num_cycles=20)
    parallel_seed_test(lambda: envs.ParallelEnv(config, reward, episode_slots=7), num_cycles=20)


def test_square_network_step_matches_release_0_1():
    env = envs.Env({"seed": 7, "scenario": "macro", "cells": 2, "users_per_cell": 2}, "difference")
    env.reset(seed=1)
    observation, _, _, _, info = env.step(np.linspace(0.2, 1, 4))
    assert_allclose(observation, RELEASE_0_1_ARRAYS["macro_observation"], atol=2e-3)
    assert_allclose(info["link_rewards"], RELEASE_0_1_ARRAYS["macro_rewards"], atol=1e-3)


def test_rewards_match_numpy(save_gains_file):
    gains, action = oracles.generate_paper_gains(1, 4)[0], np.array([0.2, 1.0, 0.0, 0.7])
    config = save_gains_file([gains] * 10, "slot,tx,rx")
    se = oracles.compute_se(gains, action, NOISE_W)
    silent_sum_se = oracles.compute_se(gains, action * (1 - np.eye(4)), NOISE_W).sum(axis=1)
    for reward, expected in (("team", np.full(4, se.mean())), ("difference", se.sum() - silent_sum_se)):
        env = envs.ParallelEnv(config, reward)
        env.reset(seed=0)
        rewards = env.step(dict(zip(env.agents, action[:, None], strict=True)))[1]
        assert_allclose(list(rewards.values()), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("access", "sent_w"),
    [
        ("simultaneous", [[0.6, 0.2, 0.5], [0.4, 0.7, 0.1]]),
        ("scheduled", [[0.9 / 1.6, 0, 0.5], [0, 0.7 / 1.6, 0.1]]),
        ("one-band", [[0.9, 0, 0.5], [0, 0.7, 0]]),
    ],
)
def test_actions_are_projected_onto_the_access_rule(save_gains_file, access, sent_w):
    gains, serving = 1e-9 * np.array([[[9, 7, 1], [2, 1, 8]], [[5, 8, 2], [1, 3, 6]]]), np.array([0, 0, 1])
    config = save_gains_file([gains] * 10, "slot,band,station,user") | {"access": access}
    actions = np.array([[0.9, 0.2, 0.5], [0.6, 0.7, 0.1]])
    se = oracles.compute_cell_se(gains, np.array(sent_w), serving, NOISE_W).sum(axis=0)
    silent_sum_se = [
        oracles.compute_cell_se(gains, sent_w * mask, serving, NOISE_W).sum() for mask in 1 - np.eye(3)
    ]
    env = envs.ParallelEnv(config, "difference")
    initial_observations = env.reset(seed=0)[0]
    assert_array_equal(env.state()[:, 2], initial_observations["link_2"])
    _, rewards, _, _, infos = env.step(dict(zip(env.agents, actions.T, strict=True)))
    assert_allclose([info["se"] for info in infos.values()], se, atol=1e-4)
    assert_allclose(list(rewards.values()), se.sum() - silent_sum_se, atol=1e-4)


@pytest.mark.parametrize("delay", [0, 1, 3])
def test_observations_lag_by_delay_slots(save_gains_file, delay):
    gains = 1e-9 * np.random.default_rng(0).exponential(size=(500, 1, 1))
    env = envs.Env(save_gains_file(gains, "slot,tx,rx") | {"delay_slots": delay})
    observations, se = [env.reset(seed=0)[0]], []
    for _ in range(30):
        observation, _, _, _, info = env.step([1.0])
        observations.append(observation)
        se.append(info["se"][0])
    direct_gain = np.array(observations)[delay:30, 0, 1]
    assert_array_equal(direct_gain.argsort(), np.argsort(se[: 30 - delay]))


def test_carried_traffic_equals_a_light_offered_load():
    config = {"cells": 2, "load_mbps": 2, "file_mb": 0.01, "bandwidth_hz": 1e7, "site_distance_m": 1e3}
    env = envs.VectorEnv(50, config, episode_slots=200)
    env.reset(seed=0)
    se = [env.step(np.ones((50, 2)))[4]["se"] for _ in range(200)]
    assert np.mean(se) == pytest.approx(0.2, rel=0.05)


@pytest.mark.parametrize("config", CONFIGS)
def test_vector_env_matches_single_env(config):
    vector_env, single_env = envs.VectorEnv(3, config, episode_slots=2), envs.Env(config, episode_slots=2)
    initial_observations = vector_env.reset(seed=4)[0]
    assert_array_equal(initial_observations[0], single_env.reset(seed=4)[0])
    assert (initial_observations[0] != initial_observations[1]).any()
    for is_last in (False, True):
        actions = vector_env.action_space.sample()
        observations, rewards, terminated, truncated, _ = vector_env.step(actions)
        single_result = single_env.step(actions[0])
        assert vector_env.observation_space.contains(observations)
        assert_array_equal(observations[0], single_result[0])
        assert (rewards[0], terminated[0], truncated[0]) == single_result[1:4] == (rewards[0], False, is_last)
    observations, rewards, _, truncated, _ = vector_env.step(actions)
    assert_array_equal(observations[0], single_env.reset()[0])
    assert not rewards.any() and not truncated.any()


def test_vector_env_resets_with_a_seed_list_and_a_mask():
    vector_env, actions = envs.VectorEnv(3, episode_slots=3, render_mode=None), np.full((3, 16), 0.5)
    single_envs = [envs.Env(episode_slots=3) for _ in range(3)]
    assert_array_equal(
        vector_env.reset(seed=[5, 6, 7])[0],
        [env.reset(seed=5 + index)[0] for index, env in enumerate(single_envs)],
    )
    assert_array_equal(vector_env.step(actions)[0], [env.step(actions[0])[0] for env in single_envs])

    before = (vector_env.reset(seed=1), vector_env.step(actions)[0])[1]
    unreset_copy = copy.deepcopy(vector_env)
    after = vector_env.reset(options={"reset_mask": np.array([False, True, False])})[0]
    assert_array_equal(after[::2], before[::2])
    assert (after[1] != before[1]).any()
    assert_array_equal(vector_env.step(actions)[0][::2], unreset_copy.step(actions)[0][::2])
    assert vector_env.step(actions)[3].tolist() == [True, False, True]
    _, rewards, _, truncated, info = vector_env.step(actions)
    assert truncated.tolist() == info["_se"].tolist() == (rewards > 0).tolist() == [False, True, False]


@pytest.mark.parametrize("config", [*CONFIGS, "file"])
def test_unpickled_environment_continues_identically(save_gains_file, config):
    if config == "file":
        config = save_gains_file(oracles.generate_paper_gains(20, 3), "slot,tx,rx")
    env = envs.VectorEnv(2, config, episode_slots=3)
    env.reset(seed=0)
    env.step(actions := env.action_space.sample())
    unpickled = pickle.loads(pickle.dumps(env))
    for _ in range(5):
        assert_array_equal(unpickled.step(actions)[0], env.step(actions)[0])


def test_episode_slots_sets_the_episode_length():
    for env, length in ((envs.Env({"episode_slots": 3}), 3), (envs.Env({"episode_slots": 3}, "team", 2), 2)):
        env.reset(seed=0)
        assert [env.step(np.ones(16))[3] for _ in range(length)] == [False] * (length - 1) + [True]


@pytest.mark.parametrize("axes", ["drop,tx,rx", "slot,drop,tx,rx"])
def test_episodes_cover_every_training_drop_of_a_file(save_gains_file, axes):
    snr = 2.0 ** np.arange(1, 11) - 1  # Each drop's SE is then its index plus 1.
    gains = (NOISE_W * snr).reshape(10, 1, 1)
    env = envs.Env(save_gains_file([gains] * 50 if "slot" in axes else gains, axes) | {"fading": "none"})
    drop_numbers = {round((env.reset(seed=seed), env.step([1.0])[1])[1]) for seed in range(60)}
    assert drop_numbers == set(range(1, 11 if "slot" in axes else 7))


@pytest.mark.parametrize(
    "keys", [{"objective": "fair"}, {"access": "scheduled", "users_per_cell": 2, "bands": 2}]
)
def test_observe_and_watts_wrap_an_agent_as_a_scheme(keys):
    network = {"cells": 3} | keys
    env = envs.Env(network)

    @popa_tf.scheme(sees="local")
    def agent(view):
        return env.batch.watts(np.ones(env.batch.observe(view.state).shape[:-1]), view)

    schemes = popa_tf.compare(schemes=[agent, "max"], config=network, drops=2, slots=6).schemes
    assert schemes["agent"]["mean_power_w"] == pytest.approx(1.0)
    if env.batch.network.is_square:
        assert schemes["agent"]["mean_se"] == pytest.approx(schemes["max"]["mean_se"])


@pytest.mark.parametrize("config", CONFIGS[2:])
def test_agent_scheme_uses_the_observation_of_its_environment(config):
    env = envs.Env(config | {"interferers": 2})
    network = {name: value for name, value in config.items() if name != "preset"}
    agents = [
        env.batch.scheme(
            lambda observations, level=level: np.full(observations.shape[:-1], level), f"at {level}"
        )
        for level in (0, 1)
    ]
    schemes = popa_tf.compare(schemes=agents, config=network, drops=2, slots=20).schemes
    assert schemes["at 0"]["mean_se"] == 0 < schemes["at 1"]["mean_se"]


def test_agent_scheme_carries_its_training_data_into_a_copy_of_the_file(save_gains_file):
    gains = oracles.generate_paper_gains(50, 4)
    config = save_gains_file(gains, "slot,tx,rx")
    agent = pickle.loads(pickle.dumps(envs.Env(config).batch.scheme(send_full_power)))
    rescaled_copy = save_gains_file(2 * gains, "slot,tx,rx", "copy")
    for keys, scale in ((config, 1), (rescaled_copy, 2)):
        result = popa_tf.compare(schemes=[agent], config=keys)
        scored_gains = scale * gains[-result.config["slots"] :]
        assert 0 < len(scored_gains) <= 10
        expected_se = oracles.compute_se(scored_gains, np.ones(4), NOISE_W).mean()
        assert result.schemes["agent"]["mean_se"] == pytest.approx(expected_se, rel=1e-4)


@pytest.mark.parametrize(
    ("env_class", "call", "message"),
    [
        (envs.Env, lambda env: env.step(np.ones(3)), r"shape \(16,\)"),
        (envs.Env, lambda env: env.step(np.ones((4, 4))), r"shape \(16,\)"),
        (envs.Env, lambda env: env.step([np.nan] * 16), "NaN"),
        (envs.Env, lambda env: env.reset(seed=-1), "seed must be"),
        (envs.Env, lambda env: env.batch.observe(-np.ones((16, 8))), "state must be finite"),
        (envs.Env, lambda env: env.batch.watts(np.ones((2, 3))), r"shape \(2, 16\)"),
        (envs.Env, lambda env: env.batch.watts(np.full((2, 16), np.inf)), "infinity"),
        (envs.Env, lambda env: env.batch.scheme(3), "act must be a function"),
        (partial(envs.VectorEnv, 2), lambda env: env.step(np.ones((16, 2))), r"shape \(2, 16\)"),
        (partial(envs.VectorEnv, 2), lambda env: env.reset(seed=1.5), "seed must be"),
        (partial(envs.VectorEnv, 2), lambda env: env.reset(seed=[1, "2"]), "seed must be"),
        (partial(envs.VectorEnv, 2), lambda env: env.reset(options=3), "options must be"),
        (envs.ParallelEnv, lambda env: env.step(None), "actions must be a dict"),
        (envs.ParallelEnv, lambda env: env.step({"link_0": 1}), "link_1"),
        (envs.ParallelEnv, lambda env: env.reset(seed=-1), "seed must be"),
        (envs.ParallelEnv, lambda env: env.action_space("link_16"), "link_0 to link_15"),
    ],
)
def test_invalid_argument_raises_popa_error(env_class, call, message):
    env = env_class()
    env.reset()
    with pytest.raises(PopaError, match=message):
        call(env)


@pytest.mark.parametrize("config", [{"interferers": 4, "objective": "fair"}, {"interferers": 6}])
def test_observe_refuses_a_view_state_with_other_inputs_of_equal_count(config):
    batch = envs.Env(config | {"cells": 3}).batch
    with pytest.raises(PopaError, match=r"those of view\.state are .*interferer_5_w"):
        batch.observe(np.ones((1, 3, batch.input_count)))
    schemes = [batch.scheme(send_full_power), "max"]
    scores = popa_tf.compare(schemes=schemes, config={"cells": 3}, drops=2, slots=4).schemes
    assert scores["agent"]["mean_se"] == pytest.approx(scores["max"]["mean_se"])


def test_flat_actions_equal_shaped_actions():
    actions, env = np.random.default_rng(0).random((2, 16)), envs.VectorEnv(2)
    env.reset(seed=0)
    assert_array_equal(copy.deepcopy(env).step(actions.reshape(32, 1))[0], env.step(actions)[0])


@pytest.mark.parametrize("interferers", [0, 5, 14])
def test_contiguous_and_strided_states_give_equal_observations(simd_level, interferers):
    batch = envs.Env({"scenario": "hetnet", "cells": 5, "interferers": interferers}).batch
    padded_state = 10 ** np.random.default_rng(0).uniform(-13, -7, (3, 5, batch.input_count + 1)).astype(
        np.float32
    )
    padded_state[..., 0] = np.linspace(0, 1, 5)
    assert_allclose(
        batch.observe(padded_state[..., :-1].copy()), batch.observe(padded_state[..., :-1]), atol=1e-5
    )
