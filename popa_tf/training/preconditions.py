"""The checks that precede a training run. None of them imports TensorFlow, which takes seconds."""

import json
import math
import os
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import rust_channel as rc
from popa_tf.errors import Argument, PopaError
from popa_tf.io.atomic import LOCK_FILE_NAME, TEMPORARY_PREFIX
from popa_tf.policy.observation import ObservationConfig
from popa_tf.runs.run import CONFIG_FILE_NAME, DEPLOYMENT_FILE_NAME, FINGERPRINTS_FILE_NAME
from popa_tf.sources.network_setup import NetworkSetup


def validate_keras_backend() -> None:
    """Raise `PopaError` unless Keras uses the TensorFlow backend, or will once it is imported."""
    backend = sys.modules["keras"].backend.backend() if "keras" in sys.modules else os.getenv("KERAS_BACKEND")
    if not backend:
        config_path = Path(os.getenv("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
        with suppress(OSError, ValueError):
            backend = json.loads(config_path.read_bytes()).get("backend")
    if backend and backend != "tensorflow":
        raise PopaError(
            f"training requires Keras's tensorflow backend, but this process has {backend!r}. Set "
            "KERAS_BACKEND=tensorflow before Keras is imported, or run `popa train` as a separate process."
        )


def check_training_memory(setup: NetworkSetup) -> None:
    """Raise `MemoryError` if the estimated memory of training on `setup` is not available."""
    config, network = setup.config, setup.network
    observation, stream_count = ObservationConfig.from_config(config), config.streams or 1
    input_count, link_count, slot_count = len(observation.inputs), network.user_count, config.rollout_slots
    decision_count = (slot_count + 1) * stream_count * network.band_count * link_count * observation.passes
    weight_count = sum(map(math.prod, pairwise((input_count, *config.hidden, 3))))
    size_bytes = (
        stream_count
        * math.prod(network.gain_shape)
        * (4 * slot_count + (80 if observation.has_reports else 24))
        + decision_count * 24 * (sum(config.hidden) + 2 * config.samples)
        + weight_count * 100 * (1 if config.shared_actor else link_count)  # Including Adam's moments
        + (24 * config.replay_slots * link_count * (input_count + 1) if config.algorithm == "ddpg" else 0)
    )
    rc.check_available_memory(
        size_bytes, f"training {link_count} links with streams={stream_count} and rollout_slots={slot_count}"
    )


def validate_new_run_directory(directory: Path) -> None:
    """Raise `PopaError` unless a new run can be written to `directory` without overwriting anything."""
    out = Argument("out")
    if (directory / CONFIG_FILE_NAME).exists():
        raise PopaError(
            t"{directory} already holds a run. Choose another {out}, "
            t"or continue it with {Argument('resume', True)}."
        )
    if directory.is_file():
        raise PopaError(t"{directory} is a file; {out} must be a new or empty directory")
    leftovers: tuple[str, ...] = (LOCK_FILE_NAME, TEMPORARY_PREFIX)
    if (directory / LOCK_FILE_NAME).exists():
        # A run that was killed before it wrote its config may have written these.
        leftovers += (DEPLOYMENT_FILE_NAME, FINGERPRINTS_FILE_NAME)
    if directory.exists() and any(not path.name.startswith(leftovers) for path in directory.iterdir()):
        raise PopaError(t"{directory} is not empty; {out} must be a new or empty directory")
