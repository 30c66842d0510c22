import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import generate_paper_gains
from scipy import special, stats

import popa_tf
import rust_channel as rc
from popa_tf.training.backend import tf
from popa_tf.training.initialisation import create_initial_weights
from popa_tf.training.learners import equations
from popa_tf.training.learners.mlp import StackedMlp, group_by_agent, group_by_link


@pytest.mark.parametrize("outputs", [(0.0, 0.0), (-30.0, -30.0), (30.0, -3.0), (1.0, 30.0)])
@pytest.mark.parametrize("spread", ["variance", "deviation"])
def test_truncated_normal_matches_scipy(outputs, spread):
    mean, width = special.expit(outputs)
    scale = np.sqrt(1e-4 + width) if spread == "variance" else 0.01 + width / 2
    reference = stats.truncnorm(-mean / scale, (1 - mean) / scale, mean, scale)

    @tf.function(jit_compile=True)
    def sample_actions():
        distribution = equations.create_action_distribution(tf.constant(outputs), spread, 0.01)
        actions = distribution.sample(3000, seed=(1, 2))
        return actions, distribution.log_prob(actions), distribution.entropy()

    actions, log_prob, entropy = (tensor.numpy().ravel() for tensor in sample_actions())
    assert stats.kstest(actions, reference.cdf).pvalue > 1e-3
    assert_allclose(log_prob, reference.logpdf(actions), atol=1e-4)
    assert entropy[0] == pytest.approx(reference.entropy(), abs=1e-4)


def test_returns_and_gae_match_worked_example():
    rewards, values = tf.constant([1.0, 2.0]), tf.constant([0.5, 1.0, 4.0])
    assert_allclose(
        equations.compute_returns(rewards, values[-1], 0.5), [1 + 0.5 * 2 + 0.25 * 4, 2 + 0.5 * 4]
    )
    # The TD errors are 1 + 0.5 - 0.5 and 2 + 2 - 1.
    assert_allclose(equations.compute_gae(rewards, values, 0.5, 0.8), [1 + 0.4 * 3, 3])
    assert_allclose(
        equations.compute_gae(rewards, values, 0.5, 1.0),
        equations.compute_returns(rewards, values[-1], 0.5) - values[:-1],
    )


def test_clipped_objective_matches_worked_example():
    ratio, advantage = tf.constant([1.5, 1.5, 0.5, 0.5]), tf.constant([1.0, -1.0, 1.0, -1.0])
    actual = equations.compute_clipped_objective(ratio[:, None, None], advantage[:, None, None], 0.2)
    assert_allclose(actual, [1.2, -1.5, 0.5, -0.8])


@pytest.mark.parametrize("preset", ["paper", "site"])
def test_ratio_is_one_before_the_first_step(tmp_path, preset):
    """With a learning rate too small to change a weight, the KL divergence and clip fraction are zero."""
    config = {
        "cells": 3,
        "hidden": [8],
        "updates": 1,
        "actor_steps": 1,
        "critic_steps": 1,
        "rollout_slots": 5,
    }
    metrics = popa_tf.train(config | {"preset": preset, "actor_lr": 1e-9, "clip": 0.001}, tmp_path).metrics
    assert_allclose([metrics["kl"], metrics["clip_fraction"]], 0, atol=1e-7)


@pytest.mark.parametrize(("agent_count", "hidden"), [(16, (64, 64)), (1, (100, 7, 33)), (16, ())])
def test_rust_actor_equals_keras(simd_level, agent_count, hidden):
    rng = np.random.default_rng(0)
    weights = [
        array + rng.normal(0, 0.1, array.shape).astype(np.float32)
        for array in create_initial_weights(rng, (8, *hidden), np.zeros((agent_count, 2)))
    ]
    scaling, p_max_w = np.array([[1e5] * 8, [1e-3] * 8, [0.1] * 8]), rng.uniform(1, 2, 16)
    network = rc.Network(16, p_max_w, 1e-15)
    network.step(generate_paper_gains(1)[0], p_max_w * rng.random(16))
    actor, state = rc.Actor(weights, scaling, p_max_w, decades=3), network.state.astype(float)
    state[:, 0], state[:, 1] = state[:, 0] / p_max_w, state[:, 1] * p_max_w
    inputs = 0.1 * np.log2(1e5 * state + 1e-3)
    assert_allclose(actor.features(network.state), inputs, atol=1e-6)
    outputs = group_by_link(
        StackedMlp(weights)(group_by_agent(tf.constant(inputs, tf.float32), agent_count)), [16]
    ).numpy()
    assert_allclose(
        actor.act(network.state), p_max_w * (1000 ** special.expit(outputs[:, 0]) - 1) / 999, rtol=2e-5
    )


def test_initial_weights_are_independent_between_agents():
    kernel = create_initial_weights(np.random.default_rng(0), (8, 64, 64), np.zeros((16, 2)))[2]
    assert abs(np.corrcoef(kernel[0].ravel(), kernel[1].ravel())[0, 1]) < 0.05
    assert kernel.std() == pytest.approx(1 / 8, rel=0.02)


def test_choice_probabilities_are_a_softmax_within_each_group():
    scores, choice = np.float32([1, 300, -2, 298, 0.5]), np.int32([0, 3, 0, 3, 4])
    actual = np.exp(equations.compute_log_choice_probabilities(tf.constant(scores), choice))
    for group in set(choice):
        assert_allclose(actual[choice == group], special.softmax(scores[choice == group]), rtol=1e-5)
