import re
import subprocess
import sys
from pathlib import Path

import pytest

import popa_tf

ROOT = Path(__file__).parents[1]


def test_train_options_override_the_config_file_and_output_is_plain_text(run_popa, tmp_path):
    (tmp_path / "a.toml").write_text(
        'preset = "site"\ncells = 9\nupdates = 9\ndoppler_hz = 4\nnoise_dbm = -100\n'
    )
    process = run_popa(
        "train", "--config", "a.toml", "--set", "doppler_hz=5", "--cells", "4", "--updates", "2"
    )
    config = popa_tf.Run(tmp_path / "runs/site").config
    assert (config.cells, config.updates, config.doppler_hz, config.noise_dbm) == (4, 2, 5, -100)
    assert process.stderr == ""
    assert all(
        part in process.stdout for part in ("noise -100 dBm", "mean SE", "Saved to runs/site", "cooperative")
    )
    assert max(map(len, process.stdout.splitlines())) <= 80 and "\x1b" not in process.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --set clipp=1", "Did you mean clip?"),
        ("train --set clip", "KEY=VALUE"),
        ("train --resume", "--out"),
        ("train --config nowhere.toml", "nowhere.toml: No such file"),
        ("compare nowhere", "nowhere is not a run"),
        ("compare --scheme wmse", "unknown scheme"),
        ("compare --scheme no.such:thing", "cannot load scheme"),
        ("compare --drops 0", "drops must be"),
        ("compare --cells 5000", "from 1 to 4,096"),
        ("compare --set clip=0.1", "setting of training"),
        ("simulate --out trace.txt", ".npz"),
        ("sweep --vary clip=-1", "clip must be"),
    ],
)
def test_invalid_input_prints_only_to_stderr(run_popa, tmp_path, arguments, message):
    process = run_popa(*arguments.split(), status=1)
    assert message in process.stderr
    assert process.stdout == ""
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("channel_only", "fp"),
        ("own_scheme", "greedy"),
        ("own_trace", "last 20%"),
    ],
)
def test_example_prints_its_result(name, expected):
    assert expected in " ".join(run_example(name))


def test_exported_policy_example_matches_the_session():
    (difference_w,) = re.findall(r"largest difference: (\S+) W", " ".join(run_example("exported_policy")))
    assert float(difference_w) < 1e-5


def run_example(name, *arguments):
    program = [sys.executable, ROOT / "examples" / f"{name}.py", *arguments]
    process = subprocess.run(program, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


def test_own_model_example_outperforms_full_power():
    pct_fp = {
        name: float(percentage[:-1]) for name, percentage, *_ in map(str.split, run_example("own_model", "6"))
    }
    assert pct_fp["own_model"] > pct_fp["max"] + 10


def test_model_alone_example_outperforms_full_power(tmp_path, get_trained_run):
    popa_tf.export(get_trained_run("shared"), tmp_path / "shared.onnx")
    se = [float(line.split()[2]) for line in run_example("model_alone", tmp_path / "shared.onnx")]
    assert se[-1] > se[0]
