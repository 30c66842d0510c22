"""Conversions between units of power, for scalars and arrays."""

from typing import Any

import numpy as np


def convert_dbm_to_watts(power_dbm: Any) -> Any:
    return 10 ** ((power_dbm - 30) / 10)


def convert_watts_to_dbm(power_w: Any) -> Any:
    return 10 * np.log10(power_w) + 30
