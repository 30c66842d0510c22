"""Time an environment's step against the same step in NumPy."""

from argparse import Namespace
from functools import partial

import numpy as np
from problems import PAPER_NOISE_W
from timing import format_duration, print_header, print_row, time_call

import popa_tf
import rust_channel as rc
from popa_tf.envs import Env, VectorEnv

SIZES = (1, 16), (256, 16), (1021, 7), (16, 100)
"""(env_count, link_count)."""


class NumpyEnv:
    """The paper's fading, rates, team reward and scaled state (eq. 14), batched in float32."""

    def __init__(self, env_count: int, link_count: int) -> None:
        config = popa_tf.Config()
        self.half_gains = (rc.hex_drops(link_count).large_scale[0] / 2).astype(np.float32)
        self.rho, self.interferer_count = rc.jakes_rho(config.doppler_hz, config.slot_s), config.interferers
        self.p_max_w = np.ones(link_count, np.float32)
        self.off_diagonal = 1 - np.eye(link_count, dtype=np.float32)
        self.rng = np.random.Generator(np.random.SFC64(0))
        self.h = self.rng.standard_normal((2, env_count, link_count, link_count), np.float32)
        input_count = 3 + self.interferer_count
        self.state = np.empty((env_count, link_count, input_count), np.float32)
        # The values of the scaling constants do not affect the duration.
        self.gain, self.offset, self.log_scale = np.ones((3, input_count), np.float32)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self.h *= self.rho
        self.h += (1 - self.rho**2) ** 0.5 * self.rng.standard_normal(self.h.shape, np.float32)
        gains = self.half_gains * (self.h[0] ** 2 + self.h[1] ** 2)  # [drop, rx, tx], which sorts fastest
        power_w = actions.clip(0, 1) * self.p_max_w
        direct, interferers_w = np.diagonal(gains, 0, 1, 2), gains * power_w[:, None] * self.off_diagonal
        interference_w = interferers_w @ np.ones_like(self.p_max_w)
        se = np.log2(1 + direct * power_w / (interference_w + PAPER_NOISE_W))
        interferers_w.sort()
        state = self.state
        state[..., 0], state[..., 1], state[..., 2] = power_w, direct, interference_w
        state[..., 3:] = interferers_w[..., : -self.interferer_count - 1 : -1]
        return (np.log2(state * self.gain + self.offset) * self.log_scale).clip(-5, 5), se.mean(axis=1), se


def create_environment(env_count: int, link_count: int) -> tuple[Env | VectorEnv, np.ndarray]:
    """Return a reset environment on the paper's network, and random actions for it."""
    env_options = {"config": {"cells": link_count}, "episode_slots": 10**9}
    env = Env(**env_options) if env_count == 1 else VectorEnv(env_count, **env_options)
    env.reset(seed=0)
    actions = np.random.default_rng(0).random((env_count, link_count), np.float32)
    return env, actions[0] if env_count == 1 else actions


def format_label(env_count: int, link_count: int) -> str:
    return (
        f"`Env`, {link_count} links" if env_count == 1 else f"`VectorEnv`, {env_count:,} × {link_count} links"
    )


def benchmark_environments(options: Namespace) -> None:
    print_header("Step", "popa", "against NumPy")
    for env_count, link_count in SIZES:
        env, actions = create_environment(env_count, link_count)
        popa_s = time_call(partial(env.step, actions))
        numpy_s = time_call(partial(NumpyEnv(env_count, link_count).step, np.atleast_2d(actions)))
        print_row(format_label(env_count, link_count), format_duration(popa_s), f"{numpy_s / popa_s:.1f}×")
