import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import POPA_EXECUTABLE, SAVED_RUNS_DIRECTORY
from numpy.testing import assert_allclose, assert_array_equal
from oracles import generate_paper_gains

import popa_tf
from popa_tf import Config, PopaError
from popa_tf.io import atomic
from popa_tf.policy.conditions import CsiTiming
from popa_tf.runs.preparation import create_run_setup
from popa_tf.sources.source import GainBatch
from popa_tf.training.initialisation import compute_initial_actions
from popa_tf.training.validation import Validator

TINY_CONFIG = {
    "cells": 3,
    "hidden": [8],
    "updates": 12,
    "actor_steps": 2,
    "critic_steps": 2,
    "validate_every": 4,
}


def read_run_contents(run_directory):
    arrays = {
        f"{path.stem}/{name}": array.tobytes()
        for path in run_directory.glob("[a-z]*.npz")
        for name, array in np.load(path).items()
    }
    return arrays | {name: (run_directory / name).read_text() for name in ("metrics.csv", "config.toml")}


def send_sigterm_at_update_5(row):
    if row["update"] == 5:
        signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(("preset", "min_pct_fp"), [("site", 90), ("shared", 80), ("cooperative", 90)])
def test_short_training_approaches_fp(get_trained_run, preset, min_pct_fp):
    assert popa_tf.compare(get_trained_run(preset), [], drops=30).schemes[preset]["pct_fp"] > min_pct_fp


@pytest.mark.parametrize("preset", ["paper", "ddpg"])
def test_team_reward_training_silences_a_harmful_link(tmp_path, preset):
    np.save(tmp_path / "toy.npy", [[1e-4, 1e-9], [1e-4, 1e-9]])
    two_links = {"channels": tmp_path / "toy.npy", "axes": "tx,rx", "unit": "linear"}
    config = Config.preset(preset, **two_links, p_max_dbm=30, noise_dbm=-70, updates=25)
    schemes = popa_tf.compare(popa_tf.train(config, tmp_path / "toy"), ["max"], drops=10).schemes
    assert schemes["toy"]["mean_se"] > 2 * schemes["max"]["mean_se"]


@pytest.mark.parametrize(("objective", "expected"), [("sum", [0.82, 0.42]), ("fair", [0.7, 0.7])])
def test_initial_actions_move_toward_the_best_fixed_powers(objective, expected):
    setup = create_run_setup(Config.preset("site", cells=2, objective=objective, noise_dbm=-70))
    gains = np.float32([[1e-4, 1e-4], [1e-4, 1e-9]]) * np.ones((5, 1, 1, 1, 1), np.float32)
    # The best plan silences link 1. The initial action 0.7 moves plan_share=0.4 of the way to 1 and to 0.
    assert_allclose(
        compute_initial_actions(setup, GainBatch(gains, np.tile([0, 1], (5, 1, 1)))), expected, atol=1e-3
    )


SHORT_COOPERATIVE_CONFIG = {"preset": "cooperative", "updates": 300, "batch_rows": 512, "validation_drops": 8}
MACRO_CONFIG = {"scenario": "macro", "cells": 4, "users_per_cell": 3}


@pytest.mark.parametrize(
    ("network", "baseline", "column"),
    [
        ({"objective": "fair", "sinr_cap_db": 30, "streams": 16}, "fp-delayed", "geomean_se"),
        (MACRO_CONFIG | {"access": "one-band", "bands": 3, "streams": 8}, "fp", "mean_se"),
        (
            MACRO_CONFIG | {"access": "scheduled", "objective": "fair", "bandwidth_hz": 1e7, "load_mbps": 25},
            "scheduled",
            "user_mbps",
        ),
        ({"scenario": "gaussian", "streams": 32}, "max", "mean_se"),
    ],
    ids=["fair", "bands", "traffic", "draws"],
)
def test_cooperative_policy_outperforms_the_baseline(tmp_path, network, baseline, column):
    run = popa_tf.train(SHORT_COOPERATIVE_CONFIG | network, tmp_path / "run")
    schemes = popa_tf.compare(run, [baseline], drops=10).schemes
    assert schemes["run"][column] > schemes[baseline][column]


@pytest.mark.parametrize("preset", ["paper", "site"])
def test_per_link_actors_set_powers_under_the_pf_scheduler(tmp_path, preset):
    network = {"users_per_cell": 2, "access": "scheduled", "bands": 2, "bandwidth_hz": 1e7, "load_mbps": 20}
    policy = popa_tf.train(TINY_CONFIG | network | {"preset": preset}, tmp_path).policy
    gains = np.random.default_rng(0).exponential(1e-5, (30, 2, 3, 6))
    power_w = policy.run(gains, serving=np.arange(6) // 2).reshape(30, 2, 3, 2)
    assert_array_equal(np.count_nonzero(power_w, axis=3), 1)
    assert 0 < power_w[1:].max() < 0.5


def test_fine_tuning_keeps_the_parent_policy_if_no_update_improves_it(tmp_path):
    pretrained = popa_tf.load_policy("pretrained")
    unstable_config = {
        "start_from": "pretrained",
        "cells": 5,
        "updates": 20,
        "actor_lr": 0.3,
        "tensorboard": True,
    }
    run = popa_tf.train(unstable_config | {"streams": 8, "batch_rows": 64, "validate_every": 10}, tmp_path)
    assert_array_equal(run.policy.actor.memory, pretrained.actor.memory)
    # Every later policy scored lower on the validation channels.
    saved_se = Validator.from_setup(create_run_setup(run.config)).evaluate_policy(run.policy).mean_se
    assert saved_se > run.metrics["validation_se"][run.metrics["validated"] == 1].max()

    from tensorflow.python.summary.summary_iterator import summary_iterator

    (events_path,) = (tmp_path / "tensorboard").iterdir()
    logged_rewards = [
        value.simple_value
        for event in summary_iterator(str(events_path))
        for value in event.summary.value
        if value.tag == "reward"
    ]
    assert_allclose(logged_rewards, run.metrics["reward"], rtol=1e-6)


def test_fine_tuning_improves_a_format_1_run_on_its_own_network(tmp_path):
    parent = SAVED_RUNS_DIRECTORY / "format1" / "site"
    run = popa_tf.train({"start_from": parent, "updates": 100, "actor_lr": 0.01}, tmp_path / "tuned")
    assert popa_tf.compare([run, parent], [], drops=20).difference("tuned", "site")[0] > 0
    for overrides, message in (({"hidden": [5]}, "cannot change to"), ({"cells": 9}, "each of 4 links")):
        with pytest.raises(PopaError, match=message):
            popa_tf.train({"start_from": parent} | overrides, tmp_path / "refused")


def test_inputs_key_selects_from_the_catalogue(tmp_path):
    inputs = ["net_rate", "interferer_2_w", "price"]
    run = popa_tf.train(
        TINY_CONFIG | {"preset": "cooperative", "inputs": inputs, "streams": 2}, tmp_path / "run"
    )
    assert run.policy.inputs == inputs and run.policy.session(5).state.shape == (5, 3)
    with pytest.raises(PopaError, match="Did you mean net_rate"):
        popa_tf.train({"preset": "cooperative", "inputs": ["net_rat"]}, tmp_path / "other")
    with pytest.raises(PopaError, match="turns must be 1"):
        popa_tf.train({"turns": 2}, tmp_path / "other")


def test_mixture_trains_on_every_network_in_round_robin_order(tmp_path):
    config = {
        "preset": "cooperative",
        "mixture": True,
        "updates": 5,
        "batch_rows": 128,
        "validation_drops": 1,
    }
    run = popa_tf.train(TINY_CONFIG | config | {"validate_every": 5}, tmp_path)
    checkpoint = np.load(tmp_path / "checkpoint.npz")
    # Updates of 6 of the 24 networks start at index 6, so the fifth repeats the first.
    slot_counts = [checkpoint[f"network_{index}/stations/slot"].max() for index in range(24)]
    assert slot_counts == [1] * 6 + [2] * 6 + [1] * 12
    assert len({checkpoint[f"network_{index}/stations/weights"].shape for index in range(24)}) > 10
    assert run.metrics["kl"][-1] > 0
    conditions = run.policy.conditions
    assert conditions.objectives == {"sum", "fair", "min-rate"}
    assert conditions.access_rules == {"simultaneous", "scheduled", "one-band"}
    assert conditions.csi_timings == set(CsiTiming)


def test_policy_file_carries_the_fingerprint_of_its_training_data(tmp_path, save_paper_file):
    config = save_paper_file(generate_paper_gains(100, 3))
    run = popa_tf.train(
        TINY_CONFIG | config | {"preset": "shared", "updates": 1, "streams": 2}, tmp_path / "run"
    )
    (fingerprint,) = popa_tf.load_policy(shutil.copy(run.path / "policy.npz", tmp_path)).training_data
    assert fingerprint.slot_count == 80  # The training and validation splits
    assert_array_equal(fingerprint.probes, run.training_data[0].probes)


def test_metrics_have_a_finite_row_for_each_update(get_trained_run):
    metrics = get_trained_run("paper").metrics
    assert {"reward", "validation_se", "kl", "clip_fraction", "entropy", "explained_variance"} <= set(metrics)
    assert_array_equal(metrics["update"], [1, 2, 3])
    assert np.isfinite(list(metrics.values())).all()


def test_the_saved_policy_is_the_best_on_validation(get_trained_run):
    run = get_trained_run("site")
    se = Validator.from_setup(create_run_setup(run.config)).evaluate_policy(run.policy).mean_se
    assert se == pytest.approx(run.metrics["validation_se"].max(), rel=1e-6)


@pytest.mark.parametrize(
    "overrides",
    [
        {"preset": "paper"},
        {"preset": "ddpg", "replay_slots": 450},
        {"preset": "cooperative", "objective": "fair", "episode_slots": 4, "streams": 5, "batch_rows": 40}
        | {
            "users_per_cell": 2,
            "access": "scheduled",
            "bandwidth_hz": 1e7,
            "load_mbps": 90,
            "delay_slots": 2,
        },
    ],
)
def test_resumed_run_is_bit_identical_to_an_uninterrupted_one(tmp_path, overrides):
    popa_tf.train(TINY_CONFIG | overrides, tmp_path / "uninterrupted")
    with pytest.raises(KeyboardInterrupt, match="stopped after update 5 of 12"):
        popa_tf.train(TINY_CONFIG | overrides, tmp_path / "resumed", progress=send_sigterm_at_update_5)
    assert "unfinished" in " ".join(popa_tf.compare(tmp_path / "resumed", [], drops=2, slots=2).notes)
    popa_tf.train(out=tmp_path / "resumed", resume=True)
    assert read_run_contents(tmp_path / "resumed") == read_run_contents(tmp_path / "uninterrupted")


def test_run_is_locked_while_training_and_resumes_after_sigkill(tmp_path, get_trained_run, run_popa):
    run_directory = tmp_path / "killed"
    process = subprocess.Popen(
        [POPA_EXECUTABLE, "train", "--preset", "site", "--updates", "150", "--out", run_directory],
        stdout=subprocess.DEVNULL,
    )
    while not (run_directory / "checkpoint.npz").exists() and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal.SIGSTOP)
    assert (
        "another process is writing" in run_popa("train", "--out", run_directory, "--resume", status=1).stderr
    )
    process.kill()
    process.wait()
    assert run_popa("train", "--out", run_directory, "--resume").stderr == ""
    assert read_run_contents(run_directory) == read_run_contents(get_trained_run("site").path)


def test_full_disk_leaves_the_run_directory_unchanged(tmp_path, get_trained_run, monkeypatch):
    run_directory = Path(shutil.copytree(get_trained_run("paper").path, tmp_path / "run"))
    before, paths_before = read_run_contents(run_directory), set(run_directory.iterdir())

    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(atomic.os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        popa_tf.train(out=run_directory, resume=True)
    assert read_run_contents(run_directory) == before
    assert set(run_directory.iterdir()) == paths_before


def test_resuming_can_only_increase_updates(tmp_path, get_trained_run):
    run_directory = shutil.copytree(get_trained_run("paper").path, tmp_path / "run")
    for overrides, message in (
        ({"clip": 0.3}, "clip=0.2"),
        ({"updates": 2}, "at least .*3"),
        ({"start_from": "pretrained"}, "start_from"),
    ):
        with pytest.raises(PopaError, match=message):
            popa_tf.train(overrides, run_directory, resume=True)
    extended_run = popa_tf.train({"updates": 5}, run_directory, resume=True)
    assert extended_run.config.updates == len(extended_run.metrics["reward"]) == 5
    assert_array_equal(extended_run.metrics["reward"][:3], get_trained_run("paper").metrics["reward"])


def test_non_empty_output_directory_is_refused(tmp_path, get_trained_run):
    (tmp_path / "thesis.tex").write_text("mine")
    for out, message in ((get_trained_run("paper").path, "already holds a run"), (tmp_path, "not empty")):
        with pytest.raises(PopaError, match=message):
            popa_tf.train(out=out)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_divergence_stops_and_keeps_the_best_policy(tmp_path):
    with pytest.raises(PopaError, match=r"NaN or infinity at update \d+ \(actor_lr=1e\+30"):
        popa_tf.train(TINY_CONFIG | {"actor_lr": 1e30, "hidden": [8, 8]}, tmp_path)
    assert 0 < popa_tf.load_policy(tmp_path).act(np.ones(8), link=0) < 1


def test_insufficient_memory_is_reported_before_anything_is_written(tmp_path):
    with pytest.raises(MemoryError, match="training 4096 links"):
        popa_tf.train({"cells": 4096, "streams": 10**5}, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "run_directory",
    sorted(SAVED_RUNS_DIRECTORY.glob("format*/*/")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_saved_runs_of_every_format_give_the_same_powers_and_resume(tmp_path, run_directory):
    expected = np.load(run_directory.with_suffix(".npz"))
    assert_allclose(popa_tf.load_policy(run_directory).run(expected["gains"]), expected["power_w"], atol=1e-4)
    assert run_directory.name in popa_tf.compare(run_directory, [], drops=2, slots=2).schemes
    updates = popa_tf.Run(run_directory).config.updates + 1
    extended_run = popa_tf.train(
        {"updates": updates}, shutil.copytree(run_directory, tmp_path / "run"), resume=True
    )
    assert len(extended_run.metrics["reward"]) == updates
    assert_array_equal(extended_run.metrics["reward"][:-1], popa_tf.Run(run_directory).metrics["reward"])
    # The actors continued from the saved weights, and Adam from the saved step count.
    before, after = np.load(run_directory / "checkpoint.npz"), np.load(extended_run.path / "checkpoint.npz")
    kernel = before.get("learner/actor/kernel_0", before.get("learner_0"))
    max_change = np.abs(after["learner/actor/kernel_0"] - kernel).max()
    assert 0 < max_change < 3 * extended_run.config.actor_steps * extended_run.config.actor_lr
    assert after["learner/actor/steps"] == updates * extended_run.config.actor_steps


@pytest.mark.parametrize("name", ["config.toml", "policy.npz", "deployment.npz", "metrics.csv"])
@pytest.mark.parametrize("kept_fraction", [None, 0, 0.55])
def test_error_names_the_damaged_file(tmp_path, name, kept_fraction):
    path = Path(shutil.copytree(SAVED_RUNS_DIRECTORY / "format1" / "site", tmp_path / "run"), name)
    content = path.read_bytes()
    path.unlink()
    if kept_fraction is not None:
        path.write_bytes(content[: int(kept_fraction * len(content))] + b"x" * (name == "metrics.csv"))
    with pytest.raises(PopaError, match=name):
        popa_tf.compare(path.parent, [], drops=2, slots=2)


def test_newer_format_is_refused(tmp_path):
    (tmp_path / "config.toml").write_text("format_version = 99\nnovelty = 1\n")
    with pytest.raises(PopaError, match="format 99, newer"):
        popa_tf.load_policy(tmp_path)
