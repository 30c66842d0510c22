"""Conversion of policies in earlier formats to the current one."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from popa_tf.policy.observation import list_local_inputs, list_report_inputs
from popa_tf.policy.storage import list_weight_names, validate_format_version

FORMAT_1_REPORT_INPUT_COUNT = 13
FORMAT_1_MARGIN_DB = 15.0
"""How far a level's median may lie from the training median, which is all that format 1 stores."""
FORMAT_1_HIGH_SNR_DB = 60.0


def list_format_1_inputs(interferers: int, objective: str, reports: bool) -> tuple[str, ...]:
    """Return the input names of a format 1 policy, which stores only the config that implies them."""
    report_inputs = list_report_inputs()[:FORMAT_1_REPORT_INPUT_COUNT] if reports else ()
    return list_local_inputs(interferers, has_weight=objective != "sum") + report_inputs


def migrate_policy(
    path: Path, arrays: Mapping[str, np.ndarray], users_per_cell: int
) -> Mapping[str, np.ndarray]:
    """Return the `arrays` of the policy at `path` in the current format.

    A format 1 policy has one turn and a fixed ρ. It does not store `users_per_cell`.
    """
    details = json.loads(str(arrays["details"]))
    if validate_format_version(path, details["format_version"]) > 1:
        return arrays
    stations, listener_count = details["stations"], details["stations"]["report_neighbours"]
    ranges_db = {
        name: [median_db - FORMAT_1_MARGIN_DB, median_db + FORMAT_1_MARGIN_DB]
        for name, median_db in details["conditions"].items()
    }
    ranges_db["sinr_db"][1] = np.inf
    if ranges_db["snr_db"][1] >= FORMAT_1_HIGH_SNR_DB:
        ranges_db["snr_db"][1] = np.inf
    details |= {
        "scale_free": False,
        "observation": {
            "inputs": list_format_1_inputs(
                stations["interferers"], stations["objective"], listener_count > 0
            ),
            # Format 1 counts the links that receive a report, and format 2 their stations.
            "report_neighbours": max(0, (listener_count + 1) // users_per_cell - 1),
            "rho": stations["rho"],
        },
        "defaults": {
            "p_max_w": arrays["p_max_w"].tolist(),
            "noise_w": details["noise_w"],
            "users_per_cell": users_per_cell,
            **{name: stations[name] for name in ("sinr_cap_db", "objective", "min_rate")},
        },
        "conditions": {
            "ranges_db": ranges_db,
            "traits": [f"objective {stations['objective']}", "access simultaneous", "late gains"],
        },
    }
    names = list_weight_names(sum(name.startswith("weights_") for name in arrays))
    weights = {name: arrays[f"weights_{index}"] for index, name in enumerate(names)}
    return weights | {"scaling": arrays["scaling"], "details": np.array(json.dumps(details))}
