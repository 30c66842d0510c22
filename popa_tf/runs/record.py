"""A run's config.toml: every config key, and the entries that describe the run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from popa_tf.config import NETWORK_KEYS, Config, format_toml, read_toml
from popa_tf.errors import PopaError
from popa_tf.policy.storage import FORMAT_VERSION, validate_format_version
from popa_tf.runs.migrations import (
    FORMAT_1_KEYS,
    infer_explicit_keys,
    infer_fixed_deployment,
    migrate_config_values,
)
from popa_tf.version import VERSION

REQUIRED_METADATA_KEYS = ("popa_version", "tied", "has_seen", "given")
METADATA_KEYS = (*REQUIRED_METADATA_KEYS, "format_version", "channels_hash", "sites_hash", "defaults_from")
"""The entries of config.toml that are not config keys."""


@dataclass(frozen=True)
class RunRecord:
    """The contents of config.toml."""

    config: Config
    has_fixed_deployment: bool
    """Whether the run trained on one deployment, and is scored on no other."""
    has_fingerprints: bool
    """Whether seen.npz holds the fingerprint of its file, or those of the runs that it started from."""
    channels_hash: str | None
    sites_hash: str | None
    popa_version: str = VERSION
    format_version: int = FORMAT_VERSION

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Read a run's own config.toml. A missing key is an error, as its default may not apply."""
        values, metadata = _read_entries(path)
        version = validate_format_version(path, metadata.get("format_version"))
        try:
            config = _create_config(values, metadata)
            required_keys = [key for key, value in config.to_dict().items() if value is not None]
            missing = [key for key in required_keys if key in FORMAT_1_KEYS and key not in values]
            if version > 1:
                missing += [key for key in REQUIRED_METADATA_KEYS if key not in metadata]
            if missing:
                raise PopaError(f"it lacks {missing[0]}")
        except PopaError as error:
            raise PopaError(t"{path} is damaged: {error}") from None
        return cls(
            config=config,
            has_fixed_deployment=bool(metadata.get("tied", infer_fixed_deployment(config))),
            has_fingerprints=bool(metadata.get("has_seen")),
            channels_hash=metadata.get("channels_hash"),
            sites_hash=metadata.get("sites_hash"),
            popa_version=str(metadata.get("popa_version", "0.1.0")),
            format_version=version,
        )

    def to_toml(self) -> str:
        config = self.config
        metadata = {
            "tied": self.has_fixed_deployment,
            "has_seen": self.has_fingerprints,
            "channels_hash": self.channels_hash,
            "sites_hash": self.sites_hash,
            "popa_version": self.popa_version,
            "format_version": self.format_version,
            "defaults_from": [config.preset_name, config.scenario],
        }
        header = {key: value for key, value in metadata.items() if value is not None}
        explicit_keys = ", ".join(f'"{key}"' for key in config.get_fields() if config.is_explicit(key))
        # `given` comes last, so that a truncated file lacks it.
        return format_toml(config, **header) + f"given = [{explicit_keys}]\n"


def read_config_file(path: Path, overrides: Mapping[str, Any], *, trains: bool = True) -> dict[str, Any]:
    """Return the config keys of any TOML file, to which the caller then applies `overrides`.

    A run's config.toml gives the keys that repeat the run, without the defaults of a preset, scenario or
    file that `overrides` replaces or that was edited in it. Unless `trains`, it gives only network keys.
    """
    values, metadata = _read_entries(path)
    if not metadata:
        return values
    validate_format_version(path, metadata.get("format_version"))
    edited = {}
    if isinstance(defaults_from := metadata.get("defaults_from"), list):
        original = dict(zip(("preset", "scenario"), defaults_from, strict=False))
        edited = {key: values[key] for key in original if values.get(key, original[key]) != original[key]}
        values |= original
    retained = _create_config(values, metadata).get_retained_overrides(edited | dict(overrides)) | edited
    return {key: value for key, value in retained.items() if trains or key in NETWORK_KEYS}


def _read_entries(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the config keys and the metadata of a TOML file."""
    values = read_toml(path)
    return values, {key: values.pop(key) for key in METADATA_KEYS if key in values}


def _create_config(values: Mapping[str, Any], metadata: Mapping[str, Any]) -> Config:
    config = Config(**migrate_config_values(values, metadata["format_version"]))
    explicit_keys = metadata["given"] if "given" in metadata else infer_explicit_keys(config)
    if not isinstance(explicit_keys, list):
        raise PopaError(f"given must be a list of keys; got {explicit_keys!r}")
    return Config.from_values(config.to_dict(), map(str, explicit_keys))
