"""One episode of a batch of environments that step together."""

import math
from dataclasses import dataclass

import numpy as np

import rust_channel as rc
from popa_tf.config import MAX_SEED
from popa_tf.envs.definition import EnvDefinition, validate_finite_actions

MAX_BUFFERED_GAINS, MAX_BUFFERED_SLOTS = 1 << 19, 32
"""Gains do not depend on actions, so several slots are generated in one call, which can use threads."""
_ZERO_POWER_W = np.zeros((1, 1, 1), np.float32)


@dataclass(slots=True)
class StepResult:
    """Arrays [env, ...]. `link_rewards` and `se` are [env, link]."""

    observations: np.ndarray
    rewards: np.ndarray
    link_rewards: np.ndarray
    se: np.ndarray


class Episode:
    """One episode of `env_count` environments, which begin and end together."""

    def __init__(self, definition: EnvDefinition, env_count: int, rng: np.random.Generator) -> None:
        seed, network = int(rng.integers(MAX_SEED)), definition.network
        self._definition, self._network, self._has_weights = definition, network, network.has_feedback
        self._remaining_slots, self.is_truncated = definition.episode_slots, False
        self._stream = definition.setup.source.create_stream("train", seed, env_count)
        keywords = definition.observation_keywords
        self._simulator = network.create_simulator(range(env_count), seed, "train", **keywords)
        # A dot product with these is faster than `mean`.
        self._mean_weights = np.full(network.user_count, 1 / network.user_count, np.float32)
        gains_per_slot = env_count * math.prod(network.gain_shape)
        self._buffer_capacity = min(max(1, MAX_BUFFERED_GAINS // gains_per_slot), MAX_BUFFERED_SLOTS)
        self._buffer, self._buffer_index = self._stream.step(min(2, self._buffer_capacity)), -1
        self._advance_slot()
        while not self._simulator.ready:
            self._simulator.step(self._gains, self._simulator.decide(definition.codec))
            self._advance_slot()

    def compute_observations(self) -> np.ndarray:
        """Return the observations [env, *action_shape, input] for the coming slot."""
        observations = self._definition.codec.features(self._simulator.state)
        return observations[:, 0] if self._network.is_square else observations

    def step(self, actions: np.ndarray) -> StepResult:
        """Transmit one slot with `actions` [env, *action_shape]."""
        definition, network, simulator = self._definition, self._network, self._simulator
        actions = actions.reshape(-1, network.band_count, network.user_count, 1)
        weights = simulator.weights if self._has_weights else None
        try:
            if network.is_square and network.traffic is None:
                power_w = definition.codec.watts(actions)[..., 0]
            else:
                power_w = definition.project_actions(
                    actions, self._buffer.serving[self._buffer_index], weights
                )
        except ValueError:
            # Rust validates the actions. Checking them here beforehand would slow every step.
            validate_finite_actions(actions)
            raise
        se = simulator.step(self._gains, power_w)
        if definition.reward == "difference":
            link_rewards = self._compute_difference_rewards(power_w, weights, se)
            rewards = np.vecdot(link_rewards, self._mean_weights)
        else:
            rewards = self._compute_team_reward(se, weights)
            link_rewards = rewards[:, None].repeat(network.user_count, axis=1)
        self._remaining_slots -= 1
        self.is_truncated = self._remaining_slots <= 0
        self._advance_slot()
        return StepResult(self.compute_observations(), rewards, link_rewards, se)

    def _advance_slot(self) -> None:
        """Load the next slot, and give the simulator its association and, with delay_slots=0, its gains."""
        self._buffer_index += 1
        if self._buffer_index == len(self._buffer.gains):
            slot_count = min(max(self._remaining_slots, 0) + 1, self._buffer_capacity)
            self._buffer, self._buffer_index = self._stream.step(slot_count), 0
        self._gains = self._buffer.gains[self._buffer_index]
        if self._network.fixed_serving is None:
            self._simulator.serving = self._buffer.serving[self._buffer_index]
        self._simulator.measure(self._gains)

    def _compute_team_reward(self, se: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return np.vecdot(se if weights is None else weights * se, self._mean_weights)

    def _compute_difference_rewards(
        self, power_w: np.ndarray, weights: np.ndarray | None, se: np.ndarray
    ) -> np.ndarray:
        """Return each link's contribution to the weighted sum of the expected rates, [env, user]."""
        network, serving = self._network, self._network.fixed_serving
        if serving is None:
            serving = self._buffer.serving[self._buffer_index]
        options: dict = dict(network.rate_model.get_options(), noise_w=network.noise_w, serving=serving)
        if network.traffic:  # In a file's last slot, the delivered rate is below the expected rate.
            se = rc.spectral_efficiency(self._gains, power_w, **options).sum(axis=1)
        # Each is one band's term of eq. 16, which is a mean over users, with one link silent.
        by_band = rc.counterfactual_rewards(self._gains, power_w, _ZERO_POWER_W, weights=weights, **options)
        silent_rewards = by_band[:, 0, :, 0] if network.band_count == 1 else by_band.sum(axis=(1, 3))
        return network.user_count * (self._compute_team_reward(se, weights)[:, None] - silent_rewards)
