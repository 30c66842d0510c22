"""Time decisions against a central planner, and inference and training updates against Keras."""

from argparse import Namespace
from functools import partial

import numpy as np
from timing import format_duration, print_header, print_row, time_call

import popa_tf
import rust_channel as rc
from popa_tf.network import Network
from popa_tf.runs.preparation import create_run_setup
from popa_tf.sources.network_setup import create_network_setup
from popa_tf.training.backend import compile_with_xla, tf
from popa_tf.training.controller import Controller
from popa_tf.training.initialisation import create_initial_policy
from popa_tf.training.learners.mlp import StackedMlp
from popa_tf.training.validation import Validator


def create_controller(preset: str) -> Controller:
    setup, rng = create_run_setup({"preset": preset, "validate_every": 10**7}), np.random.default_rng(0)
    return Controller([Validator.from_setup(setup)], create_initial_policy([setup], rng), rng)


def print_speedup(label: str, popa_s: float, baseline: str, baseline_s: float) -> None:
    baseline_cell = f"{baseline}, {format_duration(baseline_s)}"
    print_row(label, format_duration(popa_s), baseline_cell, f"{baseline_s / popa_s:.0f}×")


def run_planner(network: Network, simulator: rc.Network) -> np.ndarray:
    problem = simulator.predicted, network.p_max_w, network.noise_w, simulator.weights
    return rc.search(
        *problem, serving=simulator.serving, access="scheduled", **network.rate_model.get_options()
    )


def benchmark_decisions() -> None:
    """Time one decision for a whole network with full buffers. Both times include predicting the gains."""
    policy = popa_tf.load_policy("pretrained")
    print_header("One decision on `umi`", "`pretrained`", "`planner`", "Ratio")
    for users_per_cell in (6, 10, 60):
        setup = create_network_setup(popa_tf.Config(scenario="umi", users_per_cell=users_per_cell))
        network, slots = setup.network, setup.source.create_stream("test", 0, 1).step(200)
        simulator = policy.create_simulator(network, range(1), 0, "test")
        simulator.run(policy.actor, slots.gains, slots.serving)
        policy_s = time_call(partial(simulator.decide, policy.actor))
        planner_s = time_call(partial(run_planner, network, simulator))
        durations = map(format_duration, (policy_s, planner_s))
        print_row(f"{network.user_count:,} users", *durations, f"{planner_s / policy_s:.1f}×")


def benchmark_learning(options: Namespace) -> None:
    benchmark_decisions()
    print_header("Work", "popa", "Baseline", "Ratio")
    policy = create_controller("paper").best_policy
    state = np.full(len(policy.inputs), 1e-6, np.float32)
    actor, state_tensor = StackedMlp([array[:1] for array in policy.weights]), tf.constant(state[None, None])
    run_keras_actor = compile_with_xla(lambda state: tf.sigmoid(actor(state))).get_concrete_function(
        state_tensor
    )
    popa_s = time_call(partial(policy.act, state, 0))
    keras_s = time_call(lambda: run_keras_actor(state_tensor).numpy())
    print_speedup("One station's `policy.act`", popa_s, "XLA-compiled Keras", keras_s)
    for preset in ("paper", "ddpg", "site", "cooperative"):
        durations_s = []
        for is_eager in (False, True):
            tf.config.run_functions_eagerly(is_eager)
            durations_s.append(time_call(create_controller(preset).run_update, 1.0))
        print_speedup(
            f"One `{preset}` update, with its simulation", durations_s[0], "eager Keras", durations_s[1]
        )
    tf.config.run_functions_eagerly(False)
