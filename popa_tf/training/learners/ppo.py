"""PPO (section 4.2), with the team reward and critics, or with counterfactual rewards and no critic."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from popa_tf.config import Config
from popa_tf.io.arrays import add_key_prefix
from popa_tf.network import Network
from popa_tf.policy import Policy
from popa_tf.training.backend import compile_with_xla, distributions, tf
from popa_tf.training.initialisation import create_initial_weights
from popa_tf.training.learners import equations
from popa_tf.training.learners.learner import UpdateResult, UpdateTensors, draw_seeds, validate_finite
from popa_tf.training.learners.minibatch import sample_minibatch
from popa_tf.training.learners.mlp import AdamOptimiser, StackedMlp, group_by_agent, group_by_link
from popa_tf.training.learners.team_reward import run_team_update
from popa_tf.training.rollouts import RolloutBatch

MIN_IMPORTANCE = 0.1
"""A row's weight in the power loss is its selection probability plus this, so unselected links learn too."""
CHOICE_ENTROPY_WEIGHT = 0.1
"""The weight of the entropy of the user or band selection, relative to advantages of unit deviation."""


class Ppo:
    """What both variants share: the actors, their exploration, and their steps on the clipped objective."""

    metric_names: tuple[str, ...] = ("kl", "clip_fraction", "entropy", "explained_variance")

    def __init__(self, config: Config, policy: Policy) -> None:
        self._config, self._policy, self._agent_count = config, policy, policy.agent_count
        self.actor = StackedMlp(policy.weights)
        self._actor_optimiser = AdamOptimiser(self.actor, config.actor_lr, config.actor_steps, config)
        self.variables = add_key_prefix("actor", self._actor_optimiser.variables)

    def _create_distribution(self, outputs: tf.Tensor) -> distributions.TruncatedNormal:
        return equations.create_action_distribution(outputs, self._config.spread, self._config.min_deviation)

    def _sample_actions(self, features: tf.Tensor, seed: tf.Tensor, count: int) -> tuple[tf.Tensor, ...]:
        """Return actions [..., link, count] for features [..., link, input], and the actors' outputs."""
        outputs = self.actor(group_by_agent(features, self._agent_count))
        actions = self._create_distribution(outputs).sample(count, seed=seed)
        return group_by_link(tf.transpose(actions[..., 0], (1, 2, 0)), features.shape[:-1]), outputs

    def _optimise_actors(
        self,
        states: tf.Tensor,
        actions: tf.Tensor,
        old_log_prob: tf.Tensor,
        advantage: tf.Tensor,
        compute_extra_objective: Callable[[tf.Tensor], tf.Tensor | float] = lambda outputs: 0.0,
    ) -> tf.Tensor:
        """Take one update's steps on tensors [agent, sample, ...]. Return KL, clip fraction and entropy."""
        clip = self._config.clip

        def compute_losses() -> tf.Tensor:
            outputs = self.actor(states)
            ratio = tf.exp(self._create_distribution(outputs).log_prob(actions) - old_log_prob)  # eq. 11
            objective = equations.compute_clipped_objective(ratio, advantage, clip)
            return -objective - compute_extra_objective(outputs)

        self._actor_optimiser.minimise_losses(compute_losses)
        distribution = self._create_distribution(self.actor(states))
        log_ratio = distribution.log_prob(actions) - old_log_prob
        kl = tf.reduce_mean(tf.math.expm1(log_ratio) - log_ratio)
        clip_fraction = tf.reduce_mean(tf.cast(tf.abs(tf.math.expm1(log_ratio)) > clip, tf.float32))
        return tf.stack([kl, clip_fraction, tf.reduce_mean(distribution.entropy())])


class TeamPpo(Ppo):
    """The paper's PPO: each agent has a critic of the team reward. Shapes are as in `run_team_update`."""

    needs_decision_log = False

    def __init__(
        self, config: Config, policy: Policy, _: Sequence[Network], rng: np.random.Generator
    ) -> None:
        super().__init__(config, policy)
        sizes = (len(policy.inputs), *config.hidden)
        self._critic = StackedMlp(create_initial_weights(rng, sizes, np.zeros((policy.agent_count, 1))))
        self._critic_optimiser = AdamOptimiser(self._critic, config.critic_lr, config.critic_steps, config)
        self.variables |= add_key_prefix("critic", self._critic_optimiser.variables)
        self._explore = compile_with_xla(lambda features, seed: self._sample_actions(features, seed, 1)[0])
        self._learn = tf.function(self._update_networks, autograph=False)

    def update(self, batches: Sequence[RolloutBatch], rng: np.random.Generator) -> UpdateResult:
        return run_team_update(batches[0], self._policy.actor, self._explore, self._learn, rng)

    def _update_networks(
        self, features: tf.Tensor, actions: tf.Tensor, rewards: tf.Tensor, seed: tf.Tensor
    ) -> UpdateTensors:
        # Actors and critics are compiled separately, so that they train on two cores in parallel.
        advantage, returns, explained_variance = compile_with_xla(self._compute_advantages)(features, rewards)
        compile_with_xla(self._update_critics)(features, returns)
        metrics, weights = compile_with_xla(self._update_actors)(features, actions, advantage)
        return tf.concat([metrics, [explained_variance]], axis=0), weights

    def _compute_advantages(self, features: tf.Tensor, rewards: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Return standardised GAE and returns, each [agent, sample, 1], and the explained variance."""
        config, agent_count = self._config, self._agent_count
        # Uncentred returns are about 250, which is much larger than their differences.
        rewards -= tf.reduce_mean(rewards)
        values = group_by_link(self._critic(group_by_agent(features, agent_count)), features.shape[:-1])
        returns = equations.compute_returns(rewards, values[-1], config.gamma)
        gae = equations.compute_gae(rewards, values, config.gamma, config.gae_lambda)
        advantage = group_by_agent(gae, agent_count)
        mean, variance = tf.nn.moments(advantage, axes=(1, 2), keepdims=True)
        explained_variance = equations.compute_explained_variance(returns - values[:-1], returns)
        advantage = (advantage - mean) / (tf.sqrt(variance) + 1e-8)
        return advantage, group_by_agent(returns, agent_count), explained_variance

    def _update_critics(self, features: tf.Tensor, returns: tf.Tensor) -> None:
        states = group_by_agent(features[:-1], self._agent_count)
        self._critic_optimiser.minimise_losses(
            lambda: tf.reduce_mean((self._critic(states) - returns) ** 2, axis=(1, 2))
        )

    def _update_actors(self, features: tf.Tensor, actions: tf.Tensor, advantage: tf.Tensor) -> UpdateTensors:
        states, actions = (group_by_agent(values, self._agent_count) for values in (features[:-1], actions))
        old_log_prob = self._create_distribution(self.actor(states)).log_prob(actions)
        return self._optimise_actors(states, actions, old_log_prob, advantage), self.actor.export_weights()


class CounterfactualPpo(Ppo):
    """PPO on each decision's own effect on the weighted sum rate, with the other links' powers held fixed."""

    needs_decision_log = True

    def __init__(self, config: Config, policy: Policy, networks: Sequence[Network], _: object) -> None:
        super().__init__(config, policy)
        has_choices = any(network.access != "simultaneous" for network in networks)
        self._learns_scores = policy.has_score and has_choices
        self._explore = compile_with_xla(partial(self._sample_actions, count=config.samples))
        self._learn = compile_with_xla(self._update_actors)

    def update(self, batches: Sequence[RolloutBatch], rng: np.random.Generator) -> UpdateResult:
        rollout, seed = batches[0].rollout, draw_seeds(rng)[0]
        row_count = rollout.power_w.size * self._policy.observation.passes
        if self._agent_count == 1 and self._config.batch_rows:
            row_count = self._config.batch_rows
        rows = sample_minibatch(batches, row_count, self._agent_count, rng)
        actions, outputs = self._explore(rows.features, seed)
        validate_finite(actions.numpy())
        rewards = rows.compute_rewards(self._policy.actor.shares(actions.numpy()))
        tensors = self._learn(rows.features, actions, outputs, rewards, rows.mask, rows.choice, rows.prior)
        weighted_mean_se = (rollout.se * rollout.weights).sum() / max(rollout.weights.sum(), 1e-30)
        return UpdateResult.from_tensors(weighted_mean_se, *tensors)

    def _update_actors(
        self,
        features: tf.Tensor,
        actions: tf.Tensor,
        old_outputs: tf.Tensor,
        rewards: tf.Tensor,
        mask: tf.Tensor,
        choice: tf.Tensor,
        prior: tf.Tensor,
    ) -> UpdateTensors:
        """Train powers on the clipped objective, and scores on the expected reward under their softmax.

        `actions` and `rewards` are [row, K], and `old_outputs` [agent, sample, output]. See `Minibatch`.
        """
        agent_count = self._agent_count

        def compute_log_probabilities(outputs: tf.Tensor) -> tf.Tensor:
            scores = group_by_link(outputs, prior.shape)[:, 2] + prior
            return equations.compute_log_choice_probabilities(scores, choice)

        importance = mask
        if self._learns_scores:
            importance *= tf.exp(compute_log_probabilities(old_outputs)) + MIN_IMPORTANCE
        normaliser = tf.math.divide_no_nan(1.0, tf.reduce_mean(importance))
        advantage = equations.subtract_mean_baseline(rewards)
        deviation = tf.sqrt(tf.reduce_mean(importance[:, None] * advantage**2) * normaliser) + 1e-12

        def compute_score_objective(outputs: tf.Tensor) -> tf.Tensor | float:
            if not self._learns_scores:
                return 0.0
            log_probability = compute_log_probabilities(outputs)
            utility = tf.reduce_mean(rewards, axis=1) / deviation - CHOICE_ENTROPY_WEIGHT * log_probability
            return tf.reduce_mean(mask * tf.exp(log_probability) * utility) * normaliser

        states, actions = group_by_agent(features, agent_count), group_by_agent(actions, agent_count)
        old_log_prob = self._create_distribution(old_outputs).log_prob(actions)
        # The entropy bonus enters the advantage as each action's negative log-probability.
        entropy_bonus = -self._config.entropy_bonus * equations.subtract_mean_baseline(old_log_prob)
        row_weights = group_by_agent(importance[:, None] * normaliser, agent_count)
        row_advantage = row_weights * (group_by_agent(advantage / deviation, agent_count) + entropy_bonus)
        metrics = self._optimise_actors(states, actions, old_log_prob, row_advantage, compute_score_objective)
        explained_variance = equations.compute_explained_variance(advantage, rewards)
        return tf.concat([metrics, [explained_variance]], axis=0), self.actor.export_weights()
