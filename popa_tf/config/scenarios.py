"""Scenarios: the values in which each network differs from the paper's."""

from typing import Any

_MACRO = {
    "cells": 19,
    "site_distance_m": 800.0,
    "inner_radius_m": 35.0,
    "loss_at_1km_db": 128.1,
    "shadowing_db": 10.0,
    "p_max_dbm": 38.0,
    "noise_dbm": -114.0,
    "sinr_cap_db": 30.0,
}

# TR 38.901's calibration at 6 GHz. The Doppler frequency is that of its user speed, 3 km/h. A slot is the CSI
# reporting period, 5 ms, over which the fading has a correlation of 0.93.
_UMI = {
    "cells": 57,
    "users_per_cell": 10,
    "site_distance_m": 200.0,
    "inner_radius_m": 10.0,
    "carrier_hz": 6e9,
    "association": "strongest",
    "access": "scheduled",
    "objective": "fair",
    "p_max_dbm": 44.0,
    "bandwidth_hz": 20e6,
    "noise_dbm": -91.99,  # -174 dBm/Hz over 20 MHz, and a noise figure of 9 dB
    "sinr_cap_db": 30.0,
    "doppler_hz": 16.7,
    "slot_s": 0.005,
}

_D2D = {
    "cells": 50,
    "inner_radius_m": 2.0,
    "shadowing_db": 0.0,
    "carrier_hz": 2.4e9,
    "p_max_dbm": 40.0,
    "bandwidth_hz": 5e6,
    "noise_dbm": -102.01,  # -169 dBm/Hz over 5 MHz
}

SCENARIOS: dict[str, dict[str, Any]] = {
    "small-cell": {},
    "macro": _MACRO,
    "hetnet": _MACRO | {"cells": 16, "site_distance_m": 500.0, "p_max_dbm": 46.0, "noise_dbm": -95.0},
    "umi": _UMI,
    "uma": _UMI | {"site_distance_m": 500.0, "inner_radius_m": 35.0, "height_m": 25.0, "p_max_dbm": 49.0},
    "d2d": _D2D,
    # Draws are independent between slots, so causal schemes need the current gains.
    "gaussian": {"cells": 10, "p_max_dbm": 30.0, "noise_dbm": 30.0, "delay_slots": 0},
}

URBAN_SCENARIOS = ("umi", "uma")
"""The scenarios of 3GPP TR 38.901."""

_POWER_LAW = ("small-cell", "macro", "hetnet")
_WITH_CELLS = (*_POWER_LAW, *URBAN_SCENARIOS)
_WITH_POSITIONS = (*_WITH_CELLS, "d2d")

SCENARIOS_BY_KEY: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("loss_at_1km_db", "loss_per_decade_db"), _POWER_LAW),
    **dict.fromkeys(("shadowing_db", "decorrelation_m"), (*_POWER_LAW, "d2d")),
    **dict.fromkeys(("height_m", "tilt_deg", "indoor_share"), URBAN_SCENARIOS),
    **dict.fromkeys(("side_m", "pair_reach_m"), ("d2d",)),
    **dict.fromkeys(("site_distance_m", "sites", "association", "handover_db", "handover_s"), _WITH_CELLS),
    **dict.fromkeys(("inner_radius_m", "carrier_hz", "speed_kmh", "fading", "doppler_hz"), _WITH_POSITIONS),
    "users_per_cell": (*_WITH_CELLS, "gaussian"),
}
"""The scenarios that use each key. In any other scenario, overriding the key is an error."""
