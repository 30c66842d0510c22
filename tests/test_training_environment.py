"""Training leaves the Keras backend, the devices and the environment variables of its process unchanged."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

import popa_tf

PROGRAM = """
import gc, os, tensorflow as tf, popa_tf

def fail(*arguments):
    raise AssertionError("the visible devices were changed")

def print_devices(row):
    print(*{value.device[-5:] for value in gc.get_objects() if isinstance(value, tf.Variable)})
    print(tf.constant(0).device[-5:])

# A second logical CPU stands in for a GPU that the program has made its default device.
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
tf.config.set_visible_devices = fail
environment = dict(os.environ)
with tf.device("/CPU:1"):
    config = {"preset": "site", "cells": 2, "hidden": [2], "updates": 1, "streams": 2}
    popa_tf.train(config, "run", progress=print_devices)
print(dict(os.environ) == environment)
"""


def test_training_uses_the_cpu_and_preserves_the_process(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("KERAS", "TF_"))}
    environment["KERAS_HOME"] = str(tmp_path)
    process = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert process.stdout.split() == ["CPU:0", "CPU:1", "True"], process.stderr


@pytest.mark.parametrize("origin", ["imported", "variable", "keras.json"])
def test_another_keras_backend_is_refused_before_anything_is_written(tmp_path, monkeypatch, origin):
    monkeypatch.delitem(sys.modules, "keras", raising=False)
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setenv("KERAS_BACKEND", variable := "jax" if origin == "variable" else "")
    if origin == "imported":
        monkeypatch.setitem(
            sys.modules, "keras", SimpleNamespace(backend=SimpleNamespace(backend=lambda: "jax"))
        )
    elif origin == "keras.json":
        (tmp_path / "keras.json").write_text('{"backend": "jax"}')
    with pytest.raises(popa_tf.PopaError, match=r"has 'jax'\. Set KERAS_BACKEND=tensorflow"):
        popa_tf.train(out=tmp_path / "run")
    assert os.environ["KERAS_BACKEND"] == variable
    assert not (tmp_path / "run").exists()
