import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import popa_tf
import rust_channel as rc

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

POPA_EXECUTABLE = str(Path(sys.executable).with_name("popa"))
SAVED_RUNS_DIRECTORY = Path(__file__).parent / "saved"
SHORT_TRAININGS = {
    "paper": {"updates": 3, "actor_steps": 3, "critic_steps": 3},
    "ddpg": {"updates": 3, "actor_steps": 3, "replay_slots": 250},
    "site": {"updates": 150},
    "shared": {"updates": 150},
    "cooperative": {"updates": 200, "report_neighbours": 6, "streams": 16, "batch_rows": 512},
}

# A shell's background job starts with SIGINT ignored, so the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def get_trained_run(tmp_path_factory):
    """A function that returns a briefly trained run of a preset, cached for the session."""
    directory = tmp_path_factory.mktemp("runs")
    return cache(
        lambda name: popa_tf.train(popa_tf.Config.preset(name, **SHORT_TRAININGS[name]), directory / name)
    )


@pytest.fixture(params=list(SHORT_TRAININGS))
def trained_run(request, get_trained_run):
    return get_trained_run(request.param)


@pytest.fixture(params=rc.simd_levels())
def simd_level(request):
    rc.set_simd_level(request.param)
    yield request.param
    rc.set_simd_level(rc.simd_levels()[0])


@pytest.fixture
def set_threads():
    thread_count = rc.get_threads()
    yield rc.set_threads
    rc.set_threads(thread_count)


@pytest.fixture
def run_popa(tmp_path):
    """Run the installed command in a temporary directory, and check its exit status."""

    def run_command(*arguments, status=0):
        process = subprocess.run(
            [POPA_EXECUTABLE, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True
        )
        assert process.returncode == status, process.stderr
        assert "Traceback" not in process.stderr
        return process

    return run_command


@pytest.fixture
def save_gains_file(tmp_path):
    """A function that saves gains to an .npy file, and returns the config keys that read it."""

    def save_file(gains, axes, name="gains", unit="linear"):
        np.save(path := tmp_path / f"{name}.npy", gains)
        return {"channels": path, "axes": axes, "unit": unit, "p_max_dbm": 30, "noise_dbm": -90}

    return save_file


@pytest.fixture
def save_paper_file(save_gains_file):
    """As `save_gains_file`, with the paper's noise, and by default a trace."""
    return lambda gains, axes="slot,tx,rx": save_gains_file(gains, axes) | {"noise_dbm": -144}
