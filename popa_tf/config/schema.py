"""`Config`: the value of every key, and which keys the user set explicitly."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr, ValidationError

from popa_tf.config.keys import PATH_KEYS, ConfigKeys
from popa_tf.config.presets import PRESETS
from popa_tf.config.rules import find_conflicts
from popa_tf.config.scenarios import SCENARIOS
from popa_tf.config.validation import find_closest_key, validate_choice
from popa_tf.errors import PopaError

FILE_DERIVED_KEYS = [
    *("cells", "users_per_cell", "axes", "unit", "variable", "p_max_dbm", "noise_dbm", "access"),
    *("association", "bands", "slot_s", "bandwidth_hz", "streams", "redraw", "episode_slots"),
]
"""The keys whose values are derived after a file has been read."""
_FIELD_DEFAULTS = {name: field.default for name, field in ConfigKeys.get_fields().items()}
_TEXT_KEYS = ("axes", "unit", "variable", "missing", "columns", "crs")


class Config(ConfigKeys):
    """A frozen, validated set of config keys. Omitted keys take the defaults of the preset and the scenario.

    A key whose default depends on a file is None until `create_network_setup` reads the file.
    """

    _explicit_keys: frozenset[str] = PrivateAttr(frozenset())

    def __init__(self, **settings: Any) -> None:
        for name in settings:
            validate_key(name)
        values = {name: _normalise_value(name, value) for name, value in settings.items()}
        try:
            # The first pass validates and converts the explicit values, from which the defaults are derived.
            super().__init__(**values)
            explicit_values = self.model_dump(by_alias=True, exclude_unset=True)
            super().__init__(**(_derive_defaults(explicit_values) | explicit_values))
        except ValidationError as error:
            raise PopaError(_format_validation_error(error, values)) from None
        self._explicit_keys = frozenset(values)
        if conflict := next(find_conflicts(self), None):
            raise PopaError(conflict)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(tuple(self.to_dict().values()))

    @classmethod
    def preset(cls, name: str, **settings: Any) -> Self:
        """Return the preset `name`, with the keys in `settings` overridden."""
        return cls(**settings | {"preset": name})

    @classmethod
    def from_values(cls, values: Mapping[str, Any], explicit_keys: Iterable[str]) -> Self:
        """Return a config with these `values`, of which the user set only `explicit_keys`."""
        config = cls(**values)
        config._explicit_keys = frozenset(explicit_keys)
        return config

    def to_dict(self) -> dict[str, Any]:
        """Return the value of every key."""
        return self.model_dump(by_alias=True)

    def is_explicit(self, name: str) -> bool:
        """Return whether the user set the key `name`, even to its default value."""
        return name in self._explicit_keys

    def get_overrides(self) -> dict[str, Any]:
        """Return the keys that recreate this config: the explicit ones, and those not at their default."""
        values = self.to_dict()
        defaults = _FIELD_DEFAULTS | _derive_defaults(values)
        derived_keys = () if self.snr_db is None else ("noise_dbm",)
        return {
            name: value
            for name, value in values.items()
            if self.is_explicit(name) or (value != defaults[name] and name not in derived_keys)
        }

    def get_retained_overrides(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the overrides, except those derived from a preset, scenario, file or size in `changes`."""
        values, stale_keys = self.to_dict(), set[str]()
        for name in changes.keys() & values.keys():
            if (new_value := _normalise_value(name, changes[name])) != values[name]:
                stale_keys |= _get_dependent_keys(name, values[name]) | _get_dependent_keys(name, new_value)
        stale_keys -= self._explicit_keys
        return {name: value for name, value in self.get_overrides().items() if name not in stale_keys}

    def get_non_default_values(self) -> dict[str, Any]:
        """Return the preset, the scenario, and the values that differ from their defaults."""
        values = self.to_dict()
        defaults = _FIELD_DEFAULTS | _derive_defaults(values) | {"preset": None, "scenario": None}
        return {name: value for name, value in values.items() if value != defaults[name]}

    def replace(self, **settings: Any) -> Self:
        """Return a copy with `settings` set explicitly. Defaults follow a new preset, scenario or file."""
        return type(self)(**self.get_retained_overrides(settings) | settings)

    def fill_derived_values(self, **derived: Any) -> Self:
        """Return a copy with values that do not count as explicit, such as a file's number of cells."""
        values = self.to_dict()
        resolved_keys = {key for key, value in derived.items() if values[key] is None and value is not None}
        return self.from_values(values | derived, self._explicit_keys - resolved_keys)


type ConfigLike = Config | Mapping[str, Any] | None
"""A config, or only the keys to override."""


def get_overrides(settings: ConfigLike) -> dict[str, Any]:
    """Return the keys that `settings` overrides, as a new dict."""
    if isinstance(settings, Config):
        return settings.get_overrides()
    if not isinstance(settings, Mapping | None):
        raise PopaError(f"config must be a Config or a dict of keys; got {settings!r}")
    return dict(settings or {})


def resolve_config(settings: ConfigLike) -> Config:
    """Return `settings` if it is a `Config`, and otherwise the `Config` with those keys."""
    return settings if isinstance(settings, Config) else Config(**get_overrides(settings))


def validate_key(name: str) -> None:
    """Raise PopaError, suggesting the most similar key, unless `name` is a config key."""
    if name not in Config.get_fields():
        descriptions = {key: field.description or "" for key, field in Config.get_fields().items()}
        closest = find_closest_key(str(name), descriptions)
        suggestion = f"Did you mean {closest}? ({descriptions[closest]}.) " if closest else ""
        raise PopaError(f"unknown config key {name!r}. {suggestion}`popa keys` lists them all.")


def get_bounds(name: str) -> tuple[float, float] | None:
    """Return the minimum and maximum of a numeric key, or None for any other key."""
    bounds = [rule.ge if hasattr(rule, "ge") else rule.le for rule in Config.get_fields()[name].metadata]
    return (bounds[0], bounds[1]) if bounds else None


def _derive_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the defaults that replace `_FIELD_DEFAULTS`, given the validated `values` of some keys."""
    values = {**_FIELD_DEFAULTS, **values}
    preset, scenario = values["preset"], values["scenario"]
    validate_choice("preset", preset, PRESETS)
    validate_choice("scenario", scenario, SCENARIOS)
    defaults = PRESETS[preset] | SCENARIOS[scenario] | {"deployment_seed": values["seed"]}
    if "actor_lr" in defaults:
        # An Adam step changes a wider layer's output more, and these presets have high learning rates.
        defaults["actor_lr"] *= 64 / max([64, *values["hidden"]])
    if values["channels"] or values["sites"]:
        defaults |= {"cells": None, "p_max_dbm": None, "noise_dbm": None}
    if values["channels"]:
        defaults |= {"access": None, "association": None}
    if values["snr_db"] is not None:
        defaults["noise_dbm"] = None
    return defaults


def _get_dependent_keys(name: str, value: Any) -> set[str]:
    """Return the keys whose defaults depend on the key `name` when it has this `value`."""
    if name == "preset":
        return set(PRESETS.get(str(value), ()))
    if name == "scenario":
        return {*SCENARIOS.get(str(value), ()), "streams"}
    if name in ("channels", "sites"):
        return {*FILE_DERIVED_KEYS, "columns", "crs"}
    return {"cells": {"streams"}, "users_per_cell": {"streams"}, "snr_db": {"noise_dbm"}}.get(name, set())


def _normalise_value(name: str, value: Any) -> Any:
    """Convert the notations that users write, such as "none" or a NumPy array, for the key's type."""
    if value is None or (isinstance(value, str) and value.lower() == "none"):
        return "none" if name == "fading" else None
    if name in PATH_KEYS and isinstance(value, str | os.PathLike):
        is_pretrained = name == "start_from" and value == "pretrained"
        return value if is_pretrained else str(Path(value).expanduser().absolute())
    if name == "columns" and isinstance(value, Mapping):
        return ",".join(f"{role}={column}" for role, column in value.items())
    if name in _TEXT_KEYS:
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if name == "inputs" and isinstance(value, str):
        return value.split(",")
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, bool) and Config.get_fields()[name].annotation is not bool:
        return str(value).lower()  # pydantic would accept True as the number 1.
    return [value] if name == "hidden" and isinstance(value, int) else value


def _format_validation_error(error: ValidationError, values: Mapping[str, Any]) -> str:
    details = error.errors()[0]
    name = str(details["loc"][0])
    field = Config.get_fields()[name]
    expected = details["msg"].removeprefix("Input should be ")
    if bounds := get_bounds(name):
        kind = "a whole number" if "int" in str(field.annotation) else "a number"
        expected = f"{kind} from {bounds[0]:,} to {bounds[1]:,}"
    return f"{name} must be {expected}; got {values.get(name, details['input'])!r}. ({field.description}.)"
