"""DDPG, the paper's baseline, with the same state, action, reward and network sizes as its PPO."""

from collections.abc import Sequence

import numpy as np

from popa_tf.config import Config
from popa_tf.io.arrays import add_key_prefix
from popa_tf.network import Network
from popa_tf.policy import Policy
from popa_tf.training.backend import compile_with_xla, keras, tf
from popa_tf.training.initialisation import create_initial_weights
from popa_tf.training.learners.learner import UpdateResult, UpdateTensors
from popa_tf.training.learners.mlp import AdamOptimiser, StackedMlp, group_by_agent, group_by_link
from popa_tf.training.learners.team_reward import run_team_update
from popa_tf.training.rollouts import RolloutBatch


class Ddpg:
    """Each agent has a critic of the team reward. Shapes are as in `run_team_update`."""

    metric_names: tuple[str, ...] = ("critic_loss", "q_value")
    needs_decision_log = False

    def __init__(
        self, config: Config, policy: Policy, networks: Sequence[Network], rng: np.random.Generator
    ) -> None:
        self._config, self._policy, self._input_count = config, policy, len(policy.inputs)
        critic_sizes = (self._input_count + 1, *config.hidden)
        critic_weights = create_initial_weights(rng, critic_sizes, np.zeros((policy.agent_count, 1)))
        self.actor, self._critic = StackedMlp(policy.weights), StackedMlp(critic_weights)
        self._target_actor, self._target_critic = StackedMlp(policy.weights), StackedMlp(critic_weights)
        self._actor_optimiser = AdamOptimiser(self.actor, config.actor_lr, config.actor_steps, config)
        self._critic_optimiser = AdamOptimiser(self._critic, config.critic_lr, config.actor_steps, config)
        # Each row is one slot's transition: the state, action, reward and next state of every link.
        replay_shape = config.replay_slots, networks[0].user_count, 2 * self._input_count + 2
        self._replay = keras.Variable("zeros", replay_shape, "float32", False)
        self._transition_count = keras.Variable("zeros", (), "int64", False)
        self.variables = {
            **add_key_prefix("actor", self._actor_optimiser.variables),
            **add_key_prefix("critic", self._critic_optimiser.variables),
            **add_key_prefix("target_actor", self._target_actor.get_named_variables()),
            **add_key_prefix("target_critic", self._target_critic.get_named_variables()),
            "replay": self._replay,
            "replay_stored": self._transition_count,
        }
        self._explore = compile_with_xla(self._sample_actions)
        self._learn = compile_with_xla(self._update_networks)

    def update(self, batches: Sequence[RolloutBatch], rng: np.random.Generator) -> UpdateResult:
        return run_team_update(batches[0], self._policy.actor, self._explore, self._learn, rng)

    def _sample_actions(self, features: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Return the actors' actions plus Gaussian noise, clipped to [0, 1]."""
        actions = tf.sigmoid(self.actor(group_by_agent(features, self._policy.agent_count)))
        noise = tf.random.stateless_normal(actions.shape, seed, stddev=self._config.exploration)
        return group_by_link(tf.clip_by_value(actions + noise, 0, 1), features.shape[:-1])

    def _update_networks(
        self, features: tf.Tensor, actions: tf.Tensor, rewards: tf.Tensor, seed: tf.Tensor
    ) -> UpdateTensors:
        """Append the transitions to the replay buffer, and train on `actor_steps` minibatches of it."""
        config = self._config
        rows = tf.concat([features[:-1], actions, rewards, features[1:]], axis=-1)
        rows = tf.reshape(rows, (-1, *self._replay.shape[1:]))[-config.replay_slots :]
        indices = (self._transition_count + tf.range(rows.shape[0], dtype=tf.int64)) % config.replay_slots
        self._replay.assign(replay := tf.tensor_scatter_nd_update(self._replay.value, indices[:, None], rows))
        self._transition_count.assign_add(rows.shape[0])
        size = tf.minimum(self._transition_count, config.replay_slots)
        sample_shape = config.actor_steps, config.replay_batch
        sampled = tf.random.stateless_uniform(sample_shape, seed, 0, size, tf.int64)
        # As in PPO, the critics learn the returns of centred rewards.
        mean_reward = tf.reduce_sum(replay[:, 0, self._input_count + 1]) / tf.cast(size, tf.float32)
        _, metrics = tf.while_loop(
            lambda step, _: step < config.actor_steps,
            lambda step, _: (step + 1, self._apply_step(tf.gather(replay, sampled[step]), mean_reward)),
            (0, tf.zeros(2)),
        )
        return metrics, self.actor.export_weights()

    def _apply_step(self, rows: tf.Tensor, mean_reward: tf.Tensor) -> tf.Tensor:
        """Update the critics, the actors and the target networks on one minibatch. Return the metrics."""
        rows = group_by_agent(rows, self._policy.agent_count)
        states, actions, rewards, next_states = tf.split(rows, [self._input_count, 1, 1, -1], axis=-1)
        next_q = _compute_q(self._target_critic, next_states, tf.sigmoid(self._target_actor(next_states)))
        targets = rewards - mean_reward + self._config.gamma * next_q
        critic_loss = self._critic_optimiser.apply_step(
            lambda: tf.reduce_mean((_compute_q(self._critic, states, actions) - targets) ** 2, axis=(1, 2))
        )
        actor_loss = self._actor_optimiser.apply_step(
            lambda: -tf.reduce_mean(_compute_q(self._critic, states, tf.sigmoid(self.actor(states))), (1, 2))
        )
        target_weights = self._target_actor.weights + self._target_critic.weights
        for target, online in zip(target_weights, self.actor.weights + self._critic.weights, strict=True):
            target.assign_add(self._config.target_tau * (online - target))
        return tf.stack([critic_loss, -actor_loss])


def _compute_q(critic: StackedMlp, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    """Return Q(s, a). The action is centred, like the other inputs."""
    return critic(tf.concat([states, 2 * actions - 1], axis=-1))
