"""An immutable description of a network. Gains are [band, station, user], and powers [band, user]."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

import rust_channel as rc
from popa_tf.config import Config
from popa_tf.config.keys import MAX_BANDS, MAX_LINKS, MAX_STATIONS, MAX_USERS, Access
from popa_tf.errors import Argument, PopaError
from popa_tf.network.objective import Objective, create_objective
from popa_tf.network.rate_model import RateModel
from popa_tf.network.traffic import Traffic
from popa_tf.network.units import convert_dbm_to_watts, convert_watts_to_dbm

type Purpose = Literal["user", "deployment", "train", "validation", "test"]
"""Each purpose has its own random streams, which are disjoint for all seeds."""

QUEUE_WARMUP_FILE_COUNT = 20
"""The warm-up of queues lasts as long as this many files take at 1 bit/s/Hz in each band."""
MIN_QUEUE_WARMUP_SLOTS, MAX_QUEUE_WARMUP_SLOTS = 200, 4000
MAX_SNR = 1e28
"""Larger SNRs would overflow float32 in the kernels."""


def compute_band_limits_w(p_max_w: ArrayLike, access: str, band_count: int) -> np.ndarray:
    """Return full power on one band in watts for each entry of `p_max_w` [n], under Rust's access rule."""
    distinct_w, indices = np.unique(p_max_w, return_inverse=True)
    count = len(distinct_w)
    options: dict[str, Any] = {"serving": np.arange(count), "access": access, "bands": band_count}
    return rc.Network(count, distinct_w, 1.0, stations=count, interferers=0, **options).limits_w[indices]


@dataclass(frozen=True)
class MeasurementConfig:
    """The delay, error and quantisation of the CSI that causal schemes use."""

    delay_slots: int = 1
    measurement_error_db: float = 0.0
    report_step_db: float = 0.0


@dataclass(frozen=True, eq=False)
class Network:
    """All parameters of a simulated network except its channel gains."""

    station_count: int
    user_count: int
    band_count: int
    p_max_w: np.ndarray
    """[station]. Under `scheduled` access it limits the station, and otherwise each of its links."""
    noise_w: float
    """The noise power in one band."""
    fixed_serving: np.ndarray | None
    """Each user's station [user], or None if the association varies between drops or slots."""
    is_square: bool
    """Whether the API shows gains as [tx, rx]: one band, simultaneous access and fixed links."""
    access: Access
    rate_model: RateModel
    slot_s: float
    bandwidth_hz: float | None
    traffic: Traffic | None
    """None for full buffers."""
    measurement: MeasurementConfig
    objective: Objective
    station_names: tuple[str, ...] | None

    @classmethod
    def from_config(
        cls,
        config: Config,
        p_max_w: np.ndarray,
        user_count: int,
        fixed_serving: np.ndarray | None,
        *,
        has_fixed_links: bool,
        station_names: tuple[str, ...] | None = None,
    ) -> Self:
        """Build and validate the network of a config whose `access` and `noise_dbm` are resolved.

        `has_fixed_links` means that users are associated by cell, or by the diagonal of a tx/rx file.
        """
        assert config.access is not None and config.noise_dbm is not None
        station_count = len(p_max_w)
        is_square = has_fixed_links and config.bands == 1 and config.access == "simultaneous"
        for count, maximum, noun in (
            (station_count, MAX_STATIONS, "stations"),
            (user_count, MAX_LINKS, "links") if is_square else (user_count, MAX_USERS, "users"),
            (config.bands, MAX_BANDS, "bands"),
        ):
            if count > maximum:
                raise PopaError(f"the network has {count:,} {noun}, and the limit is {maximum:,}")
        if config.objective == "min-rate" and np.shape(config.min_rate) not in ((), (user_count,)):
            raise PopaError(f"min_rate must be one target or {user_count}; got {np.size(config.min_rate)}")
        return cls(
            station_count=station_count,
            user_count=user_count,
            band_count=config.bands,
            p_max_w=p_max_w,
            noise_w=convert_dbm_to_watts(config.noise_dbm),
            fixed_serving=fixed_serving,
            is_square=is_square,
            access=config.access,
            rate_model=RateModel(config.sinr_cap_db),
            slot_s=config.slot_s,
            bandwidth_hz=config.bandwidth_hz,
            traffic=Traffic.from_config(config, station_count / user_count),
            measurement=MeasurementConfig(
                config.delay_slots, config.measurement_error_db, config.report_step_db
            ),
            objective=create_objective(config),
            station_names=station_names,
        )

    @property
    def gain_shape(self) -> tuple[int, int, int]:
        """The shape of one slot's gains: [band, station, user]."""
        return self.band_count, self.station_count, self.user_count

    @cached_property
    def band_limits_w(self) -> np.ndarray:
        """Full power on one band in watts, [station]."""
        return compute_band_limits_w(self.p_max_w, self.access, self.band_count)

    @property
    def has_feedback(self) -> bool:
        """Whether weights or queues depend on past rates, so that slots must be simulated in sequence."""
        return self.objective.is_weighted or self.traffic is not None

    @property
    def warmup_slots(self) -> int:
        """The number of unscored slots in which measurements, weights and queues reach steady state."""
        slot_count = max(self.objective.warmup_slot_count, 2 * self.measurement.delay_slots)
        if self.traffic is None:
            return slot_count
        queue_slots = QUEUE_WARMUP_FILE_COUNT * self.traffic.file_size / self.band_count
        return max(slot_count, int(np.clip(queue_slots, MIN_QUEUE_WARMUP_SLOTS, MAX_QUEUE_WARMUP_SLOTS)))

    def create_simulator(self, drops: range, seed: int, purpose: Purpose, **options: Any) -> rc.Network:
        """Create the simulator of `drops`, whose arrays have drop and band axes.

        `options` are further keyword arguments of `rc.Network`, such as a policy's observation. Unless
        `fixed_serving` is set, the caller must set the simulator's `serving` before each slot.
        """
        serving = self.fixed_serving
        keywords: dict[str, Any] = {
            "drops": len(drops),
            "stations": self.station_count,
            "bands": self.band_count,
            "serving": np.arange(self.user_count) % self.station_count if serving is None else serving,
            "access": self.access,
            "delay_slots": self.measurement.delay_slots,
            "measurement_error_db": self.measurement.measurement_error_db,
            "report_step_db": self.measurement.report_step_db,
            "seed": seed,
            "purpose": purpose,
            "first_drop": drops.start,
            **self.rate_model.get_options(),
            **self.objective.get_simulator_options(),
        }
        if self.traffic:
            keywords |= {"files_per_slot": self.traffic.files_per_slot, "file_size": self.traffic.file_size}
        return rc.Network(self.user_count, self.p_max_w, self.noise_w, **keywords | options)

    def convert_to_square_gains(self, gains: np.ndarray) -> np.ndarray:
        """Convert a square network's gains [..., band, station, user] to [..., tx, rx], one row per link."""
        assert self.is_square and self.fixed_serving is not None
        gains = gains[..., 0, :, :]
        return gains if self.station_count == self.user_count else gains[..., self.fixed_serving, :]

    def validate_peak_snr(self, gains: np.ndarray) -> None:
        """Raise `PopaError` if any of the linear `gains` gives an SNR above `MAX_SNR` at full power."""
        peak_snr = float(gains.max()) * float(self.p_max_w.max()) / self.noise_w
        if peak_snr > MAX_SNR:
            raise PopaError(
                t"the SNR at full power reaches {10 * np.log10(peak_snr):.0f} dB, which overflows float32. "
                t"Check the gains' {Argument('unit')} or path loss, p_max_dbm and noise_dbm."
            )

    def format_summary(self) -> str:
        """Return one line with the size, power limits, noise, load and objective."""
        min_dbm, max_dbm = convert_watts_to_dbm(self.p_max_w.min()), convert_watts_to_dbm(self.p_max_w.max())
        parts = [f"{self.user_count} links"]
        if not self.is_square:
            parts = [f"{self.station_count} stations", f"{self.user_count} users", f"access {self.access}"]
        if self.band_count > 1:
            parts.append(f"{self.band_count} bands")
        limits = f"{min_dbm:.4g}" if min_dbm == max_dbm else f"{min_dbm:.4g} to {max_dbm:.4g}"
        parts += [f"p_max {limits} dBm", f"noise {convert_watts_to_dbm(self.noise_w):g} dBm"]
        if self.rate_model.sinr_cap_db is not None:
            parts.append(f"SINR cap {self.rate_model.sinr_cap_db:g} dB")
        if self.traffic and self.bandwidth_hz:
            user_load_mbps = self.traffic.offered_se * self.bandwidth_hz / 1e6
            parts.append(f"load {user_load_mbps * self.user_count / self.station_count:.4g} Mbit/s a station")
        return ", ".join([*parts, f"objective {self.objective.name}"])
