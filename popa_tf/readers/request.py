"""The user's options for reading a file."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

from popa_tf.config import Config


@dataclass(frozen=True)
class ReadRequest:
    """The config keys of the same names (see docs/keys.md). None leaves a value to the file."""

    axes: str | None = None
    unit: str | None = None
    variable: str | None = None
    cells: int | None = None
    missing: float | None = None
    reference_dbm: float | None = None
    sites: str | Path | None = None
    columns: str | None = None
    crs: str | None = None
    users_per_cell: int | None = None
    """1 gives each link of a simulated tx,rx file its own station, whatever its stored config says."""

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Copy the keys from `config`, except `users_per_cell`, whose default of 1 is not a request."""
        values = {field.name: getattr(config, field.name) for field in fields(cls)}
        values.update(missing=None if config.missing is None else float(config.missing), users_per_cell=None)
        return cls(**values)
