"""Time each public function as users call it, from 2 links to 1,000."""

import warnings
from argparse import Namespace
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from problems import PAPER_NOISE_W, generate_square_gains
from timing import Workload, format_duration, print_header, print_row, run_command, time_call

import popa_tf
import rust_channel as rc
from popa_tf.envs import Env, ParallelEnv, VectorEnv

BATCH_SIZES = {2: 4099, 16: 1021, 100: 67, 1000: 3}
"""Networks in a batch, by link count. None is a multiple of the SIMD width."""
PRESETS = "shared", "cooperative"


def create_rust_workloads(gains: np.ndarray) -> dict[str, Workload]:
    """Return `rust_channel`'s calls on `gains` [network, tx, rx], by label."""
    batch_size, link_count, _ = gains.shape
    large_scale = rc.hex_drops(link_count, batch_size).large_scale
    power_w = np.random.default_rng(0).random(gains.shape[:-1], np.float32)
    candidates_w = np.repeat(power_w[..., None], 8, axis=-1)
    layouts = {
        "": gains,
        ", float64": gains.astype(float),
        ", transposed": np.ascontiguousarray(gains.swapaxes(1, 2)).swapaxes(1, 2),
        ", batch last": np.moveaxis(np.ascontiguousarray(np.moveaxis(gains, 0, -1)), -1, 0),
    }
    network = rc.Network(link_count, 1.0, PAPER_NOISE_W, drops=batch_size)
    return {
        "`hex_drops`": partial(rc.hex_drops, link_count, batch_size),
        "`Fading`": partial(rc.Fading, large_scale, 0.64),
        "`Fading.step`": rc.Fading(large_scale, 0.64).step,
        **{
            f"`sinr`{name}": partial(rc.sinr, array, power_w, PAPER_NOISE_W)
            for name, array in layouts.items()
        },
        "`spectral_efficiency`": partial(rc.spectral_efficiency, gains, power_w, PAPER_NOISE_W),
        "`reward`": partial(rc.reward, gains, power_w, PAPER_NOISE_W),
        "`counterfactual_rewards`, K = 8": partial(
            rc.counterfactual_rewards, gains, power_w, candidates_w, PAPER_NOISE_W
        ),
        **{f"`fp`{name}": partial(rc.fp, array, 1.0, PAPER_NOISE_W) for name, array in layouts.items()},
        "`multistart`": partial(rc.multistart, gains, 1.0, PAPER_NOISE_W),
        "`Network.step`": partial(network.step, gains, power_w),
    }


def create_python_workloads(gains: np.ndarray, runs_directory: Path) -> dict[str, Workload]:
    """Return the calls of policies, sessions and environments on `gains` [slot, tx, rx], by label."""
    batch_size, link_count, _ = gains.shape
    policies = {preset: popa_tf.load_policy(runs_directory / preset) for preset in PRESETS}
    session = policies["cooperative"].session(link_count)
    session.observe(gains[0])
    states = np.repeat([session.state], batch_size, axis=0)
    env_options = {"config": {"cells": link_count}, "episode_slots": 10**9}
    vector_env, single_env = VectorEnv(batch_size, **env_options), Env(**env_options)
    parallel_env = ParallelEnv(**env_options)
    for env in (vector_env, single_env, parallel_env):
        env.reset(seed=0)
    agent_actions = {agent: parallel_env.action_space(agent).sample() for agent in parallel_env.agents}
    return {
        **{f"`Policy.run`, `{preset}`": partial(policy.run, gains) for preset, policy in policies.items()},
        "`Policy.act`, `cooperative`": partial(policies["cooperative"].act, states),
        "`Session.observe`, one network": partial(session.observe, gains[0]),
        "`VectorEnv.step`": partial(vector_env.step, vector_env.action_space.sample()),
        "`Env.step`, one network": partial(single_env.step, single_env.action_space.sample()),
        "`ParallelEnv.step`, one network": partial(parallel_env.step, agent_actions),
    }


def create_function_workloads(link_count: int, runs_directory: Path) -> dict[str, Workload]:
    gains = generate_square_gains(link_count, BATCH_SIZES[link_count])
    return create_rust_workloads(gains) | create_python_workloads(gains, runs_directory)


def format_batch_label(link_count: int) -> str:
    return f"{BATCH_SIZES[link_count]:,} × {link_count:,} links"


def benchmark_functions(options: Namespace) -> None:
    warnings.simplefilter("ignore", popa_tf.OutsideTrainingWarning)
    runs_directory = options.scratch_directory / "functions"
    for preset in PRESETS:
        run_command("train", "--preset", preset, "--updates", 50, "--out", runs_directory / preset)
    rows = defaultdict[str, list[str]](list)
    for link_count in BATCH_SIZES:
        for label, workload in create_function_workloads(link_count, runs_directory).items():
            rows[label].append(format_duration(time_call(workload, 0.2)))
    print_header("One call", *map(format_batch_label, BATCH_SIZES))
    for label, cells in rows.items():
        print_row(label, *cells)
