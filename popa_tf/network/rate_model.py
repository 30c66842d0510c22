"""The parameters of the mapping from SINR to rate. `rust_channel` computes the rates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import rust_channel as rc


@dataclass(frozen=True)
class RateModel:
    """Shannon's rate, with the SINR limited to `sinr_cap_db` unless that is None."""

    sinr_cap_db: float | None = None

    def get_options(self) -> dict[str, Any]:
        """Return the keyword arguments that select this model in `rc.Network` and the `rc` functions."""
        return {"sinr_cap_db": self.sinr_cap_db}

    def compute_expected_rate(self, sinr: np.ndarray) -> np.ndarray:
        """Return the rate in bit/s/Hz at each linear `sinr`, in the same shape."""
        return rc.spectral_efficiency(sinr[..., None, None], 1.0, 1.0, **self.get_options())[..., 0]

    def compute_log_slope(self, sinr: np.ndarray) -> np.ndarray:
        """Return the derivative of the rate, in nats, with respect to ln(`sinr`). It is 0 above the cap."""
        slope = sinr / (1 + sinr)
        return slope if self.sinr_cap_db is None else slope * (sinr < 10 ** (self.sinr_cap_db / 10))
