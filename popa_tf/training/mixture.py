"""The networks that `mixture=true` adds to the config's own, to train a policy that suits any network."""

from typing import Any

from popa_tf.config import NETWORK_KEYS, Config
from popa_tf.runs.preparation import create_run_setup
from popa_tf.sources.network_setup import NetworkSetup

_MACRO: dict[str, Any] = {"scenario": "macro", "association": "strongest"}
_SCHEDULED = _MACRO | {"cells": 16, "users_per_cell": 3, "access": "scheduled", "objective": "fair"}
_ONE_BAND = {"scenario": "macro", "access": "one-band"}
_UMI = {"scenario": "umi", "cells": 21}

MIXTURE: tuple[dict[str, Any], ...] = (
    # The paper's network: with more cells, other CSI delays and errors, and other objectives.
    {"cells": 100},
    {"delay_slots": 0},
    {"fading": "clarke", "doppler_hz": 5},
    {"delay_slots": 3, "measurement_error_db": 3, "doppler_hz": 4, "cells": 9},
    {"objective": "fair", "sinr_cap_db": 30},
    {"objective": "fair"},
    {"objective": "min-rate", "sinr_cap_db": 30},
    # Links that share a station, mobile users, heterogeneous tiers and D2D pairs.
    {"scenario": "macro", "cells": 10, "users_per_cell": 2, "speed_kmh": [0, 9]},
    {"scenario": "macro", "cells": 12, "users_per_cell": 5, "speed_kmh": [0, 9]},
    {"scenario": "hetnet"},
    {"scenario": "d2d", "cells": 30, "side_m": 400},
    {"scenario": "gaussian"},
    # Links that select a band.
    _ONE_BAND | {"cells": 5, "users_per_cell": 4, "bands": 4},
    _ONE_BAND | {"cells": 5, "users_per_cell": 4, "bands": 4, "delay_slots": 0},
    _ONE_BAND | {"cells": 7, "users_per_cell": 5, "bands": 10},
    _ONE_BAND | {"cells": 7, "users_per_cell": 5, "bands": 10, "delay_slots": 0},
    # Stations that schedule their users.
    _SCHEDULED | {"users_per_cell": 4},
    _SCHEDULED | {"bandwidth_hz": 10e6, "load_mbps": 15},
    _SCHEDULED | {"cells": 7, "bands": 4, "bandwidth_hz": 5e6, "load_mbps": 25, "noise_dbm": -100},
    _SCHEDULED | {"objective": "sum", "cells": 9, "speed_kmh": [3, 30], "noise_dbm": -95},
    _UMI | {"load_mbps": 20},
    _UMI | {"users_per_cell": 4, "doppler_hz": 40},
    _UMI | {"scenario": "uma", "users_per_cell": 4, "delay_slots": 2},
)

NETWORKS_PER_UPDATE = 6
"""Each update learns from this many networks, in round-robin order."""


def create_mixture_setups(setup: NetworkSetup) -> list[NetworkSetup]:
    """Return `setup` and, with the key `mixture`, the setups of `MIXTURE`, each with its own seed."""
    config = setup.config
    if not config.mixture:
        return [setup]
    excluded_keys = (*NETWORK_KEYS, "streams", "episode_slots", "seed")
    learner_keys = {key: value for key, value in config.get_overrides().items() if key not in excluded_keys}
    seeded_networks = enumerate(MIXTURE, config.seed * len(MIXTURE))
    configs = [Config(**learner_keys | network, seed=seed % 2**63) for seed, network in seeded_networks]
    return [setup, *map(create_run_setup, configs)]
