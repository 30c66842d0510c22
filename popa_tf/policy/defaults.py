"""The parameters of a policy's training network, which `Policy.run` and `Policy.session` use by default."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from popa_tf.network.network import Network, compute_band_limits_w


@dataclass(frozen=True)
class NetworkDefaults:
    """The field names are the keys in policy.npz, so renaming one needs a migration."""

    p_max_w: tuple[float, ...]
    """One limit, or one for each link."""
    noise_w: float
    sinr_cap_db: float | None = None
    objective: str = "sum"
    min_rate: float | tuple[float, ...] | None = None
    access: str = "simultaneous"
    bands: int = 1
    delay_slots: int = 1
    users_per_cell: int = 1
    """The number of consecutive rows of a square gain matrix that belong to one station."""

    @classmethod
    def from_network(cls, network: Network) -> Self:
        return cls(
            p_max_w=tuple(convert_to_link_limits(network, network.p_max_w).tolist()),
            noise_w=float(network.noise_w),
            sinr_cap_db=network.rate_model.sinr_cap_db,
            access=network.access,
            bands=network.band_count,
            delay_slots=network.measurement.delay_slots,
            users_per_cell=network.user_count // network.station_count if network.is_square else 1,
            **network.objective.get_simulator_options(),
        )

    @property
    def band_limits_w(self) -> np.ndarray:
        """Full power on one band, [1] or [link]."""
        return compute_band_limits_w(self.p_max_w, self.access, self.bands)


def convert_to_link_limits(network: Network, station_limits_w: np.ndarray) -> np.ndarray:
    """Return limits [link] if they differ and the association is fixed, and otherwise their maximum [1]."""
    if network.fixed_serving is None or np.ptp(station_limits_w) == 0:
        return station_limits_w.max(keepdims=True)
    return station_limits_w[network.fixed_serving]
