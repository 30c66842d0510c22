"""A PettingZoo environment, in which each link is an agent."""

from typing import Any

import numpy as np
import pettingzoo
from gymnasium.spaces import Box

from popa_tf.config import ConfigLike
from popa_tf.envs.definition import EnvDefinition, Reward, validate_actions, validate_seed
from popa_tf.envs.episode import Episode
from popa_tf.errors import PopaError


class ParallelEnv(pettingzoo.ParallelEnv):
    """The agents are link_0, link_1, ..., and each has `se` in its info. The arguments are those of `Env`.

    An agent's observation is [input] and its action [1] on a square network, and otherwise [band, input]
    and [band].
    """

    def __init__(
        self,
        config: ConfigLike = None,
        reward: Reward = "team",
        episode_slots: int | None = None,
        render_mode: None = None,
    ) -> None:
        self.batch = batch = EnvDefinition(config, reward, episode_slots, render_mode)
        self.metadata, self.render_mode = {"name": "popa_v0", "render_modes": []}, None
        self.possible_agents = [f"link_{link}" for link in range(batch.links)]
        self.agents: list[str] = []
        self.state_space = batch.spaces(*batch.action_shape)[0]
        self._spaces = {agent: batch.spaces(*batch.action_shape[:-1]) for agent in self.possible_agents}
        self._rng = np.random.default_rng()
        self._episode: Episode | None = None

    def observation_space(self, agent: str) -> Box:
        return self._get_spaces(agent)[0]

    def action_space(self, agent: str) -> Box:
        return self._get_spaces(agent)[1]

    def state(self) -> np.ndarray:
        """Return all agents' observations in the shape of `Env`'s, for a centralised critic."""
        if self._episode is None:
            raise PopaError("call reset before state")
        return self._episode.compute_observations()[0]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        """Begin an episode, and return the first observations and empty infos, by agent."""
        if seed is not None:
            self._rng = np.random.default_rng(validate_seed(seed))
        self.agents = list(self.possible_agents)
        self._episode = Episode(self.batch, 1, self._rng)
        return self._key_by_agent(self.state().swapaxes(0, -2)), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        """Transmit one slot. Return observations, rewards, terminations, truncations and infos, by agent."""
        if self._episode is None or not self.agents:
            raise PopaError("call reset before step")
        try:
            by_link = [actions[agent] for agent in self.agents]
        except (LookupError, TypeError) as error:
            raise PopaError(f"actions must be a dict with an entry for every agent: {error!r}") from None
        result = self._episode.step(validate_actions(by_link, self.batch.action_shape[::-1]).T)
        observations = self._key_by_agent(result.observations[0].swapaxes(0, -2))
        rewards = self._key_by_agent(result.link_rewards[0].tolist())
        terminations = dict.fromkeys(self.agents, False)
        truncations = dict.fromkeys(self.agents, self._episode.is_truncated)
        infos = self._key_by_agent({"se": se} for se in result.se[0].tolist())
        if self._episode.is_truncated:
            self.agents = []
        return observations, rewards, terminations, truncations, infos

    def _get_spaces(self, agent: str) -> tuple[Box, Box]:
        if agent not in self._spaces:
            raise PopaError(f"agent must be link_0 to {self.possible_agents[-1]}; got {agent!r}")
        return self._spaces[agent]

    def _key_by_agent(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))
