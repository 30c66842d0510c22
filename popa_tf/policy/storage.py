"""The current format of policy.npz: weights, input scaling, JSON metadata and training data fingerprints."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from popa_tf.errors import PopaError
from popa_tf.io.arrays import add_key_prefix, select_key_prefix
from popa_tf.policy.conditions import CsiTiming, Level, TrainingConditions
from popa_tf.policy.defaults import NetworkDefaults
from popa_tf.policy.observation import ObservationConfig
from popa_tf.splits import pack_fingerprints, unpack_fingerprints
from popa_tf.version import VERSION

FORMAT_VERSION = 2
"""The format of policies and of run directories."""

LEVEL_KEYS = {Level.RECEIVED_POWER: "signal_dbw", Level.SINR: "sinr_db", Level.SNR: "snr_db"}
CSI_TIMING_KEYS = {CsiTiming.DELAYED: "late gains", CsiTiming.CURRENT: "current gains"}


def validate_format_version(path: Path, version: object) -> int:
    """Return `version`, read from the file at `path`, or raise `PopaError` if it is unsupported."""
    if not isinstance(version, int) or version < 1:
        raise PopaError(f"{path} is damaged: format_version must be a positive integer; got {version!r}")
    if version > FORMAT_VERSION:
        raise PopaError(
            f"{path} has format {version}, newer than this popa's {FORMAT_VERSION}. Upgrade popa."
        )
    return version


def list_weight_names(array_count: int) -> list[str]:
    """Return the names kernel_0, bias_0, kernel_1, ... of `array_count` weight arrays."""
    return [f"{part}_{layer}" for layer in range(array_count // 2) for part in ("kernel", "bias")]


def encode_fields(fields: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Return the named arrays of policy.npz for the fields of a `Policy`."""
    details = {
        "format_version": FORMAT_VERSION,
        "popa_version": VERSION,
        "decades": fields["power_decades"],
        "scale_free": fields["scale_free"],
        "observation": vars(fields["observation"]),
        "defaults": vars(fields["defaults"]),
        "conditions": _encode_conditions(fields["conditions"]),
    }
    weights = dict(zip(list_weight_names(len(fields["weights"])), fields["weights"], strict=True))
    fingerprints = add_key_prefix("training_data", pack_fingerprints(fields["training_data"]))
    return weights | fingerprints | {"scaling": fields["scaling"], "details": np.array(json.dumps(details))}


def decode_fields(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Return the fields of a `Policy` from named arrays in the current format."""
    details = json.loads(str(arrays["details"]), object_hook=_convert_lists_to_tuples)
    layer_count = sum(name.startswith("kernel_") for name in arrays)
    return {
        "weights": tuple(arrays[name] for name in list_weight_names(2 * layer_count)),
        "scaling": arrays["scaling"],
        "power_decades": details["decades"],
        "scale_free": details["scale_free"],
        "observation": ObservationConfig(**details["observation"]),
        "defaults": NetworkDefaults(**details["defaults"]),
        "conditions": _decode_conditions(**details["conditions"]),
        "training_data": unpack_fingerprints(select_key_prefix("training_data", arrays)),
    }


def _encode_conditions(conditions: TrainingConditions) -> dict[str, Any]:
    return {
        "ranges_db": {LEVEL_KEYS[level]: bounds for level, bounds in conditions.ranges_db.items()},
        "traits": [
            *(f"objective {name}" for name in sorted(conditions.objectives)),
            *(f"access {name}" for name in sorted(conditions.access_rules)),
            *(key for timing, key in CSI_TIMING_KEYS.items() if timing in conditions.csi_timings),
        ],
    }


def _decode_conditions(ranges_db: Mapping[str, Any], traits: tuple[str, ...]) -> TrainingConditions:
    def select_names(prefix: str) -> frozenset[str]:
        return frozenset(trait.removeprefix(prefix) for trait in traits if trait.startswith(prefix))

    return TrainingConditions(
        {level: ranges_db[key] for level, key in LEVEL_KEYS.items() if key in ranges_db},
        select_names("objective "),
        select_names("access "),
        frozenset(timing for timing, key in CSI_TIMING_KEYS.items() if key in traits),
    )


def _convert_lists_to_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
