import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from conftest import SAVED_RUNS_DIRECTORY
from numpy.testing import assert_allclose, assert_array_equal
from oracles import generate_paper_gains

import popa_tf
import rust_channel as rc

pytestmark = pytest.mark.filterwarnings("ignore::popa_tf.OutsideTrainingWarning")
SUFFIXES = [".onnx", ".tflite"]


def load_model(path):
    """Return the model as a function from a state to its named outputs."""
    if path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        names = [output.name for output in session.get_outputs()]
        return lambda state: dict(zip(names, session.run(None, {"state": state}), strict=True))
    runner = Interpreter(str(path)).get_signature_runner()
    return lambda state: runner(state=state)


def read_metadata(path):
    if path.suffix == ".onnx":
        return onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    return {entry.name.decode(): bytes(model.buffers[entry.buffer].data) for entry in model.metadata}


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("name", ["format1/site", "format1/cooperative", "format2/shared", "pretrained"])
def test_exported_models_match_policy_act(tmp_path, name, suffix):
    run = name if name == "pretrained" else SAVED_RUNS_DIRECTORY / name
    policy = popa_tf.load_policy(run)
    states = (
        policy.session(4).network.run(policy.actor, generate_paper_gains(40, 4), keep_state=True).state[1:]
    )
    popa_tf.export(run, tmp_path / f"all{suffix}")
    popa_tf.export(run, tmp_path / f"one{suffix}", link=2)
    full_model, link_model = load_model(tmp_path / f"all{suffix}"), load_model(tmp_path / f"one{suffix}")
    expected = policy.act(states)
    assert_allclose([full_model(state)["power_w"] for state in states], expected, rtol=0, atol=1e-5)
    assert_allclose(
        [link_model(state[2:3])["power_w"][0] for state in states], expected[:, 2], rtol=0, atol=1e-5
    )
    if policy.link_count is None:
        assert_allclose(full_model(states[9, :3])["power_w"], expected[9, :3], rtol=0, atol=1e-5)
    inputs = json.loads(read_metadata(tmp_path / f"all{suffix}")["inputs"])
    assert [entry["name"] for entry in inputs] == policy.inputs
    assert inputs[0] == {"name": "power_w", "unit": "W"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_exported_scores_select_the_same_users_as_a_session(tmp_path, suffix):
    drop = rc.hex_drops(5, users_per_cell=3)
    gains = rc.Fading(drop.large_scale[0, ::3], 0.8, bands=2).step(20)
    network = {"stations": 5, "bands": 2, "serving": drop.station, "access": "scheduled", "objective": "fair"}
    session = popa_tf.load_policy("pretrained").session(p_max_w=[40, 1, 1, 1, 2], noise_w=1e-9, **network)
    popa_tf.export("pretrained", tmp_path / f"model{suffix}")
    model = load_model(tmp_path / f"model{suffix}")
    for slot_gains in gains:
        session.observe(slot_gains)
        outputs = {name: value.reshape(10, 3) for name, value in model(session.state.reshape(30, -1)).items()}
        is_served = outputs["score"].argmax(axis=1)[:, None] == np.arange(3)
        assert_array_equal(is_served | (session.decide().reshape(10, 3) == 0), True)
        assert_allclose(is_served * outputs["power_w"], session.decide().reshape(10, 3), rtol=1e-3, atol=1e-6)


def test_exported_model_keeps_per_link_power_limits(tmp_path):
    shared = popa_tf.load_policy(SAVED_RUNS_DIRECTORY / "format2/shared")
    policy = replace(shared, defaults=replace(shared.defaults, p_max_w=(40.0, 1.0, 1.0, 2.0)))
    policy.save(tmp_path / "policy.npz")
    popa_tf.export(tmp_path / "policy.npz", tmp_path / "model.onnx")
    state = (10 ** np.random.default_rng(0).uniform(-12, -9, (4, 8))).astype(np.float32)
    assert_allclose(load_model(tmp_path / "model.onnx")(state)["power_w"], policy.act(state), rtol=1e-4)
    with pytest.raises(popa_tf.PopaError, match="link must be a whole number from 0 to 3"):
        popa_tf.export(tmp_path / "policy.npz", tmp_path / "other.onnx", link=4)


def test_pretrained_is_scored_and_exported_with_no_tensorflow(tmp_path):
    program = (
        "import sys, popa_tf; popa_tf.export('pretrained', 'model.onnx');"
        "print(*popa_tf.compare(schemes=['pretrained'], drops=2).schemes, 'tensorflow' in sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert process.stdout.split() == ["pretrained", "False"], process.stderr
