"""Exploration under the team reward (eq. 16), which the paper's PPO and DDPG share."""

from collections.abc import Callable

import numpy as np

import rust_channel as rc
from popa_tf.training.learners.learner import UpdateResult, draw_seeds, validate_finite
from popa_tf.training.rollouts import RolloutBatch


def run_team_update(
    batch: RolloutBatch, codec: rc.Actor, explore: Callable, learn: Callable, rng: np.random.Generator
) -> UpdateResult:
    """Sample an action for every link, evaluate them jointly on the rollout's gains, and learn from them.

    Stations never transmit these actions. Each band counts as a stream of its own.

    Args:
        codec: Scales states, and maps actions to fractions of full power.
        explore: Maps (features [T, stream, link, input], seed) to actions [T, stream, link, 1].
        learn: Maps (features [T + 1, ...], actions, rewards [T, stream, link, 1], seed) to `UpdateTensors`.
    """
    network, rollout, (exploration_seed, learning_seed) = batch.network, batch.rollout, draw_seeds(rng)
    assert batch.final_state is not None
    states = np.concatenate([rollout.state, batch.final_state[None]])
    features = codec.features(states.reshape(len(states), -1, *states.shape[-2:]))
    actions = explore(features[:-1], exploration_seed).numpy()
    validate_finite(actions)
    # Links that had no data, or were not scheduled, stay silent.
    is_active = rollout.weights[:, :, None] > 0 if network.access == "simultaneous" else rollout.power_w > 0
    limits_w = network.band_limits_w[batch.serving][:, :, None]
    power_w = codec.shares(actions).reshape(rollout.power_w.shape) * limits_w * is_active
    options: dict = dict(network.rate_model.get_options(), serving=batch.serving)
    reward = rc.reward(batch.gains, power_w, network.noise_w, rollout.weights, **options)
    link_rewards = np.broadcast_to(reward.repeat(network.band_count, axis=1)[..., None, None], actions.shape)
    return UpdateResult.from_tensors(reward.mean(), *learn(features, actions, link_rewards, learning_seed))
