"""Stable-Baselines3's PPO on the batched environment, one actor for all links. Needs stable-baselines3."""

import sys
import time
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv

import popa_tf
from popa_tf.envs import VectorEnv

NETWORK = {"deployment_seed": 0}


class PerLinkVecEnv(VecEnv):
    """Present each link of each network as one SB3 environment, with actions in SB3's range of [-1, 1]."""

    render_mode = None

    def __init__(self, env: VectorEnv) -> None:
        self.env = env
        super().__init__(env.num_envs * env.batch.links, env.batch.spaces()[0], Box(-1, 1, (1,)))

    def reset(self) -> np.ndarray:
        return self.env.reset(seed=self._seeds[0])[0].reshape(self.num_envs, -1)

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = (actions + 1) / 2

    def step_wait(self) -> Any:
        observations, _, _, truncations, info = self.env.step(self.actions)
        observations, is_truncated = observations.reshape(self.num_envs, -1), truncations.any()
        infos = [
            {"terminal_observation": row, "TimeLimit.truncated": True} if is_truncated else {}
            for row in observations
        ]
        observations = self.env.reset()[0].reshape(observations.shape) if is_truncated else observations
        return observations, info["link_rewards"].ravel(), np.full(self.num_envs, is_truncated), infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list:
        return [getattr(self, attr_name)] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = lambda *_: None


env = VectorEnv(16, NETWORK, reward="difference")
model = PPO(
    "MlpPolicy",
    PerLinkVecEnv(env),
    n_steps=16,
    batch_size=1024,
    n_epochs=4,
    gamma=0.0,
    learning_rate=1e-3,
    seed=0,
)
start = time.perf_counter()
model.learn(int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000)
training_s = time.perf_counter() - start


@popa_tf.scheme(sees="local", name="sb3")
def run_sb3_policy(view: popa_tf.View) -> np.ndarray:
    observations = env.batch.observe(view.state)
    actions = model.predict(observations.reshape(-1, observations.shape[-1]), deterministic=True)[0]
    return env.batch.watts((actions.reshape(observations.shape[:2]) + 1) / 2)


scores = popa_tf.compare(schemes=[run_sb3_policy], config=NETWORK).schemes["sb3"]
print(f"{scores['mean_se']:.3f} bit/s/Hz per link, {scores['pct_fp']:.1f}% of FP")
print(f"Training took {training_s:.0f} s")
