"""Validation of integers and names, with a suggestion for a misspelled name or config key."""

import difflib
import re
from collections.abc import Iterable, Mapping
from numbers import Integral

from popa_tf.errors import PopaError

KEY_SYNONYMS = {
    "access": "scheduler scheduling tdma ofdma multiple_access",
    "actor_lr": "lr learning_rate step_size",
    "bands": "subbands subcarriers subchannels carriers rbs prbs resource_blocks",
    "bandwidth_hz": "bw",
    "batch_rows": "batch_size minibatch",
    "carrier_hz": "fc freq frequency",
    "cells": "stations bs base_stations aps links pairs sectors transmitters gnbs",
    "delay_slots": "csi_delay feedback_delay latency staleness aging",
    "doppler_hz": "fd rho correlation coherence_time",
    "fading": "rayleigh jakes channel_model",
    "handover_db": "hysteresis a3_offset",
    "handover_s": "ttt time_to_trigger",
    "hidden": "layers width neurons net_arch",
    "load_mbps": "traffic arrival_rate demand",
    "loss_per_decade_db": "pathloss path_loss_exponent alpha",
    "measurement_error_db": "csi_error csi_noise imperfect_csi estimation_error channel_error",
    "min_rate": "qos target_rate",
    "noise_dbm": "n0 sigma2 noise_power noise_figure",
    "objective": "utility fairness reward",
    "p_max_dbm": "power tx_power max_power power_budget",
    "report_step_db": "quantisation quantization cqi_step feedback_bits",
    "site_distance_m": "isd inter_site_distance cell_radius radius",
    "slot_s": "tti slot_duration",
    "speed_kmh": "velocity mobility",
    "updates": "epochs iterations steps timesteps",
    "users_per_cell": "users ues",
}
"""The names that papers and other tools use for each config key."""

_COUNT_OR_UNIT = re.compile(r"^(n|num|number_of)_|_(m|km|db|dbm|w|hz|mhz|ghz|s|ms|kmh|mbps|std|count)$")


def validate_integer(name: str, value: object, minimum: int, maximum: int) -> None:
    """Raise PopaError unless the parameter `name` has an integer `value` in [minimum, maximum]."""
    if not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise PopaError(f"{name} must be a whole number from {minimum} to {maximum:,}; got {value!r}")


def validate_choice(kind: str, name: object, choices: Iterable[str]) -> None:
    """Raise PopaError unless `name` is in `choices`. `kind` says what it names, such as "scheme"."""
    names = list(choices)
    if name not in names:
        matches = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
        suggestion = f"Did you mean {matches[0]}? " if matches else ""
        raise PopaError(f"unknown {kind} {name!r}. {suggestion}Choose from {', '.join(names)}.")


def find_closest_key(unknown_key: str, descriptions: Mapping[str, str]) -> str | None:
    """Return the key most similar to `unknown_key`: by name, by synonym, or by words of its description."""
    stem = _strip_count_and_unit(unknown_key)
    key_by_alias = {synonym: key for key, synonyms in KEY_SYNONYMS.items() for synonym in synonyms.split()}
    key_by_alias |= {_strip_count_and_unit(key): key for key in descriptions}
    if matches := difflib.get_close_matches(stem, key_by_alias, n=1, cutoff=0.75):
        return key_by_alias[matches[0]]
    words = {word for word in stem.split("_") if len(word) > 2}

    def score_overlap(key: str) -> int:
        name_words = re.split(r"[ _]", f"{key} {KEY_SYNONYMS.get(key, '')}")
        description_words = re.findall(r"\w+", descriptions[key].lower())
        return 2 * len(words.intersection(name_words)) + len(words.intersection(description_words))

    best_key = max(descriptions, key=score_overlap)
    return best_key if score_overlap(best_key) else None


def _strip_count_and_unit(name: str) -> str:
    return _COUNT_OR_UNIT.sub("", name.lower().replace("-", "_"))
