"""FTP model 3 traffic: Poisson arrivals of files of one size."""

from dataclasses import dataclass
from typing import Self

from popa_tf.config import Config
from popa_tf.config.rules import MISSING_BANDWIDTH_MESSAGE
from popa_tf.errors import PopaError

# The limits of `rc.Network`.
MAX_FILES_PER_SLOT = 500
MIN_FILE_SIZE, MAX_FILE_SIZE = 1e-12, 1e12


@dataclass(frozen=True)
class Traffic:
    """The traffic of one user, in the units of `rc.Network`."""

    files_per_slot: float
    """The mean arrival rate."""
    file_size: float
    """In bit/s/Hz × slots: bits / (bandwidth_hz × slot_s)."""

    @classmethod
    def from_config(cls, config: Config, stations_per_user: float) -> Self | None:
        """Divide each station's `config.load_mbps` among its users. Return None for full buffers."""
        if config.load_mbps is None:
            return None
        if config.bandwidth_hz is None:
            raise PopaError(MISSING_BANDWIDTH_MESSAGE)
        file_bits = 8e6 * config.file_mb
        bits_per_slot = 1e6 * config.load_mbps * stations_per_user * config.slot_s
        traffic = cls(bits_per_slot / file_bits, file_bits / (config.bandwidth_hz * config.slot_s))
        if traffic.files_per_slot > MAX_FILES_PER_SLOT:
            raise PopaError(
                f"load_mbps={config.load_mbps:g} gives each user {traffic.files_per_slot:,.0f} files per "
                f"slot; the maximum is {MAX_FILES_PER_SLOT}. Increase file_mb, or decrease load_mbps."
            )
        if not MIN_FILE_SIZE <= traffic.file_size <= MAX_FILE_SIZE:
            raise PopaError(
                f"a {config.file_mb:g} MB file takes {traffic.file_size:.2g} slots at 1 bit/s/Hz; the range "
                f"is {MIN_FILE_SIZE:g} to {MAX_FILE_SIZE:g}. Check file_mb, bandwidth_hz and slot_s."
            )
        return traffic

    @property
    def offered_se(self) -> float:
        """The offered load in bit/s/Hz."""
        return self.files_per_slot * self.file_size
