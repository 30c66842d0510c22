"""Run this file as a script to regenerate the tables of docs/keys.md."""

import pickle
import tomllib
from pathlib import Path

import numpy as np
import pydantic
import pytest

from popa_tf import Config, PopaError
from popa_tf.config import SECTIONS, format_toml, parse_value, read_toml
from popa_tf.config.listing import list_keys
from popa_tf.config.validation import KEY_SYNONYMS
from popa_tf.version import VERSION

ROOT = Path(__file__).parents[1]
KEYS_PAGE = ROOT / "docs/keys.md"


def render_keys_page():
    lines = [KEYS_PAGE.read_text(encoding="utf-8").split("-->")[0] + "-->"]
    for title, rows in list_keys().items():
        lines += ["", f"## {title}", "", "| Key | Default | Values | Meaning |", "|---|---|---|---|"]
        lines += [
            f"| `{name}` | {default} | {allowed} | {description} |"
            for name, default, allowed, description in rows
        ]
    return "\n".join(lines) + "\n"


def test_keys_page_matches_the_code():
    assert KEYS_PAGE.read_text(encoding="utf-8") == render_keys_page(), "run: python tests/test_config.py"
    assert sorted(name for names in SECTIONS.values() for name in names) == sorted(Config.get_fields())


def test_version_matches_cargo_manifest():
    assert tomllib.loads((ROOT / "rust_channel/Cargo.toml").read_text())["package"]["version"] == VERSION


def test_defaults_match_table_1_of_the_paper():
    table = {"cells": 16, "interferers": 5, "clip": 0.2, "rollout_slots": 100, "gamma": 0.99}
    table |= {"gae_lambda": 0.97, "actor_steps": 50, "critic_steps": 50, "hidden": (64, 64)}
    table |= {"actor_lr": 0.001, "critic_lr": 0.001, "access": "simultaneous", "bands": 1, "delay_slots": 1}
    assert table.items() <= Config().to_dict().items()
    assert Config() == Config.preset("paper")


def test_explicit_keys_override_scenario_and_preset():
    config = Config.preset("site", scenario="macro", noise_dbm=-100, updates=7, seed=4)
    assert (config.p_max_dbm, config.noise_dbm, config.updates) == (38, -100, 7)
    assert (config.credit, config.deployment_seed) == ("counterfactual", 4)
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        config.seed = 1


def test_key_set_to_its_default_counts_as_explicit():
    config = pickle.loads(pickle.dumps(Config(deployment_seed=0)))
    assert config == Config() and hash(config) == hash(Config())
    assert (config.get_overrides(), Config().get_overrides()) == ({"deployment_seed": 0}, {})


def test_replace_updates_defaults_and_keeps_explicit_keys():
    config = Config.preset("shared", scenario="macro", cells=7, updates=9).fill_derived_values(streams=146)
    replaced = config.replace(scenario="hetnet", preset="paper")
    assert replaced == Config(scenario="hetnet", cells=7, updates=9)
    assert config.replace(seed=3) == config.fill_derived_values(seed=3, deployment_seed=3)


def test_toml_round_trip_preserves_none_values(tmp_path):
    keys = {"sinr_cap_db": "none", "hidden": "[8]", "fading": "none", "speed_kmh": "[3, 30]"}
    config = Config.preset("cooperative", scenario="macro", **{k: parse_value(v) for k, v in keys.items()})
    (tmp_path / "a.toml").write_text(format_toml(config))
    assert (config.sinr_cap_db, config.fading, config.speed_kmh) == (None, "none", (3, 30))
    assert Config(**read_toml(tmp_path / "a.toml")) == config


@pytest.mark.parametrize(
    ("unknown_key", "expected"),
    [
        ("dopler_hz", "doppler_hz"),
        ("csi_error", "measurement_error_db"),
        ("csi_error_db", "measurement_error_db"),
        ("num_subbands", "bands"),
        ("learning_rate", "actor_lr"),
        ("velocity", "speed_kmh"),
        ("ISD", "site_distance_m"),
        ("bandwidth_mhz", "bandwidth_hz"),
        ("discount", "gamma"),
        ("noise", "noise_dbm"),
    ],
)
def test_unknown_key_error_suggests_the_closest_key(unknown_key, expected):
    assert set(KEY_SYNONYMS) <= set(Config.get_fields())
    with pytest.raises(PopaError, match=f"Did you mean {expected}\\?"):
        Config(**{unknown_key: 1})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "sight"}, "Did you mean site"),
        ({"zzz": 1}, "'zzz'. `popa keys` lists"),
        ({"gamma": 2}, "gamma must be a number from 0 to 0.9999; got 2"),
        ({"cells": 4097}, "cells must be a whole number from 1 to 4,096"),
        ({"bands": 65}, "bands must be a whole number from 1 to 64"),
        ({"cells": True}, "cells must be"),
        ({"clip": float("nan")}, "clip must be"),
        ({"objective": "best"}, "objective must be 'sum', 'fair' or 'min-rate'"),
        ({"cells": 4096, "users_per_cell": 2}, "at most 4096 links"),
        ({"cells": 4096, "users_per_cell": 5, "access": "scheduled"}, "at most 16,384 users"),
        ({"site_distance_m": 5}, "inner_radius_m must be less"),
        ({"axes": "tx,rx"}, "give that file with channels="),
        ({"load_mbps": 5}, "load_mbps needs bandwidth_hz"),
        ({"load_mbps": 5, "bandwidth_hz": 1e6, "objective": "min-rate"}, "run out of data"),
        ({"access": "one-band"}, "set bands above 1"),
        ({"speed_kmh": [30, 3]}, r"\[minimum, maximum\]"),
        ({"speed_kmh": 3, "channels": "a.npy"}, "the users of channels= cannot move"),
        ({"missing": "gap", "channels": "a.npy"}, "missing must be a number or nan"),
    ],
)
def test_invalid_config_error_names_the_key(settings, message):
    with pytest.raises(PopaError, match=message):
        Config(**settings)


def test_wide_layers_lower_only_the_default_learning_rate_of_tuned_presets():
    assert Config.preset("site", hidden=[256, 32]).actor_lr == Config.preset("site").actor_lr / 4
    assert Config.preset("paper", hidden=[256]).actor_lr == 1e-3
    assert Config.preset("site", hidden=[256], actor_lr=0.1).actor_lr == 0.1


@pytest.mark.parametrize("seed", [3.0, "3.0", " 3", np.float32(3), np.uint8(3)])
def test_deployment_seed_defaults_to_the_validated_seed(seed):
    assert Config(seed=seed).deployment_seed == Config().replace(seed=seed).deployment_seed == 3


@pytest.mark.parametrize("hidden", [[256.0], ["256"], {256}, range(256, 257), np.array([256.0])])
def test_default_learning_rate_follows_the_validated_layer_widths(hidden):
    config = Config.preset("site", hidden=hidden)
    assert (config.hidden, config.actor_lr) == ((256,), 1e-3 / 4)


if __name__ == "__main__":
    KEYS_PAGE.write_text(render_keys_page(), encoding="utf-8")
