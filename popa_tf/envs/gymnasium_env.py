"""Gymnasium environments, in which one agent sets the power of every link."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode

from popa_tf.config import ConfigLike, validate_integer
from popa_tf.envs.definition import EnvDefinition, Reward, validate_actions, validate_seed
from popa_tf.envs.episode import Episode, StepResult
from popa_tf.errors import PopaError
from popa_tf.policy.arguments import convert_to_array


class Env(gymnasium.Env):
    """Observations are [link, input] and actions [link], after a band axis unless the network is square.

    The reward is the mean of the links' rewards. `info` holds `link_rewards` and `se`, each [link].

    Args:
        config: The keys of the network and of the observation.
        reward: "team" or "difference". See `EnvDefinition`.
        episode_slots: The steps in an episode. The default is the key of that name, or 100.
    """

    def __init__(
        self,
        config: ConfigLike = None,
        reward: Reward = "team",
        episode_slots: int | None = None,
        render_mode: None = None,
    ) -> None:
        self.batch = EnvDefinition(config, reward, episode_slots, render_mode)
        self.observation_space, self.action_space = self.batch.spaces(*self.batch.action_shape)
        self._episode: Episode | None = None

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        """Begin an episode, and return its first observation and an empty info."""
        super().reset(seed=validate_seed(seed))
        self._episode = Episode(self.batch, 1, self.np_random)
        return self._episode.compute_observations()[0], {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        """Transmit one slot. Return the observation, reward, terminated (never), truncated and info."""
        if self._episode is None:
            raise PopaError("call reset before step")
        result = self._episode.step(validate_actions(action, self.batch.action_shape))
        info = {"se": result.se[0], "link_rewards": result.link_rewards[0]}
        return result.observations[0], float(result.rewards[0]), False, self._episode.is_truncated, info


@dataclass
class _EnvGroup:
    """Environments that were reset together, and are therefore stepped by one Rust call."""

    episode: Episode
    env_indices: np.ndarray
    """The environment of each of the episode's networks."""
    is_active: np.ndarray
    """False for a network whose environment has since been reset separately."""


class VectorEnv(gymnasium.vector.VectorEnv):
    """`num_envs` of `Env`, batched on a leading axis. The step after a truncation resets that environment."""

    def __init__(
        self,
        num_envs: int,
        config: ConfigLike = None,
        reward: Reward = "team",
        episode_slots: int | None = None,
        render_mode: None = None,
    ) -> None:
        validate_integer("num_envs", num_envs, 1, 10**7)
        self.batch = batch = EnvDefinition(config, reward, episode_slots, render_mode)
        self.metadata, self.num_envs = {"autoreset_mode": AutoresetMode.NEXT_STEP}, num_envs
        self.single_observation_space, self.single_action_space = batch.spaces(*batch.action_shape)
        self._action_shape = (num_envs, *batch.action_shape)
        self.observation_space, self.action_space = batch.spaces(*self._action_shape)
        self._groups: list[_EnvGroup] = []

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        """Reset all environments, or those in options["reset_mask"], and return all observations.

        With a list of seeds, each environment starts as an `Env` with its seed would.
        """
        env_indices = self._parse_reset_mask(options)
        if not isinstance(seed, Sequence | np.ndarray):
            super().reset(seed=validate_seed(seed))
            self._start_episode(env_indices, self.np_random)
            return self._compute_observations(), {}
        if len(seeds := list(map(validate_seed, seed))) != self.num_envs:
            raise PopaError(f"seed must be one integer or a list of {self.num_envs}; got {len(seed)}")
        if explicit_seeds := [value for value in seeds if value is not None]:
            self.np_random = np.random.default_rng([*explicit_seeds, len(explicit_seeds)])
        for index in env_indices:
            rng = self.np_random if seeds[index] is None else np_random(seeds[index])[0]
            self._start_episode(np.array([index]), rng)
        return self._compute_observations(), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        """Transmit one slot in each environment. Return the results of `Env.step` as arrays [env, ...]."""
        if not self._groups:
            raise PopaError("call reset before step")
        episode, terminated = self._groups[0].episode, np.zeros(self.num_envs, bool)
        if len(self._groups) == 1 and not episode.is_truncated:
            result = episode.step(validate_actions(actions, self._action_shape))
            stepped, truncated = ~terminated, terminated | episode.is_truncated
        else:
            result, stepped, truncated = self._step_groups(actions)
        info = dict(se=result.se, _se=stepped, link_rewards=result.link_rewards, _link_rewards=stepped)
        return result.observations, result.rewards, terminated, truncated, info

    def _step_groups(self, actions: Any) -> tuple[StepResult, np.ndarray, np.ndarray]:
        """Step the running groups and reset the others. Also return the masks `stepped` and `truncated`."""
        rewards = np.zeros(self.num_envs, np.float32)
        link_rewards, se = np.zeros((2, self.num_envs, self.batch.links), np.float32)
        stepped, truncated = np.zeros((2, self.num_envs), bool)
        if running_groups := [group for group in self._groups if not group.episode.is_truncated]:
            actions = validate_actions(actions, self._action_shape)
        for group in running_groups:
            result = group.episode.step(actions[group.env_indices])
            indices = group.env_indices[group.is_active]
            rewards[indices], se[indices] = result.rewards[group.is_active], result.se[group.is_active]
            link_rewards[indices] = result.link_rewards[group.is_active]
            stepped[indices], truncated[indices] = True, group.episode.is_truncated
        self._start_episode(np.flatnonzero(~stepped), self.np_random)
        return StepResult(self._compute_observations(), rewards, link_rewards, se), stepped, truncated

    def _parse_reset_mask(self, options: dict | None) -> np.ndarray:
        """Return the indices of the environments to reset."""
        if not isinstance(options, Mapping | None):
            raise PopaError(f"options must be a dict or None; got {options!r}")
        mask = convert_to_array("reset_mask", (options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise PopaError(f"reset_mask must be {self.num_envs} booleans; got {mask.dtype} {mask.shape}")
        if not (self._groups or mask.all()):
            raise PopaError("reset all environments once before using reset_mask")
        return np.flatnonzero(mask)

    def _start_episode(self, env_indices: np.ndarray, rng: np.random.Generator) -> None:
        """Move the environments at `env_indices` into a new group."""
        if not (env_count := len(env_indices)):
            return
        is_restarting = np.zeros(self.num_envs, bool)
        is_restarting[env_indices] = True
        for group in self._groups:
            group.is_active &= ~is_restarting[group.env_indices]
        self._groups = [group for group in self._groups if group.is_active.any()]
        episode = Episode(self.batch, env_count, rng)
        self._groups.append(_EnvGroup(episode, env_indices, np.ones(env_count, bool)))

    def _compute_observations(self) -> np.ndarray:
        if len(self._groups) == 1:
            return self._groups[0].episode.compute_observations()
        observations = np.empty((*self._action_shape, self.batch.input_count), np.float32)
        for group in self._groups:
            indices = group.env_indices[group.is_active]
            observations[indices] = group.episode.compute_observations()[group.is_active]
        return observations
