"""How rust_channel interacts with its process: forks, signals, memory and the GIL."""

import ast
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import rust_channel as rc


def run_python(code):
    return subprocess.run([sys.executable, "-I", "-c", code], capture_output=True, text=True, timeout=120)


def test_forked_child_can_use_threads():
    code = """
import os, rust_channel as rc
rc.set_threads(2)
gains = rc.hex_drops(16, 2000).large_scale
power = rc.fp(gains, 1, 1e-15)
if os.fork() == 0:
    os._exit(7 if (rc.fp(gains, 1, 1e-15) == power).all() else 1)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python(code).stdout == "7\n"


@pytest.mark.parametrize("shape", [(4, 4), (64, 16, 16), (3, 200, 200), (600, 600)])
def test_sigint_interrupts_a_long_call(shape):
    # The timer's thread runs only if the call has released the GIL.
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        rc.fp(np.ones(shape), 1, 1, max_iter=10**9, tol=0)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rc.hex_drops(4096, 10**6),
        lambda: rc.Fading(np.ones((99, 99)), 0.5).step(10**11),
        lambda: rc.Fading(np.broadcast_to(np.float32(1), (10**10, 99, 99)), 0.5),
        lambda: rc.sinr(np.broadcast_to(1.0, (10**13, 9, 9)), 1, 1),
        lambda: rc.Network(4096, 1, 1, drops=10**9),
    ],
)
def test_oversized_request_raises_memory_error(call):
    with pytest.raises(MemoryError, match="GB"):
        call()


def test_only_training_and_export_import_tensorflow():
    run = Path(__file__).parent / "saved" / "format1" / "site"
    code = f"""
import sys, popa_tf, popa_cli.main, popa_tf.envs
popa_tf.compare([{str(run)!r}], drops=2, slots=4), popa_tf.load_policy({str(run)!r}), popa_tf.sweep
print("tensorflow" in sys.modules)
"""
    assert run_python(code).stdout == "False\n"


def test_stubs_declare_exactly_the_public_names():
    stubs = ast.parse((Path(__file__).parents[1] / "rust_channel" / "__init__.pyi").read_text())
    names = {node.name for node in stubs.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    assert all(getattr(rc, name).__doc__ for name in names if not name.startswith("_"))
    names |= {node.target.id for node in stubs.body if isinstance(node, ast.AnnAssign)}
    assert {name for name in names if not name.startswith("_")} == set(rc.__all__)
