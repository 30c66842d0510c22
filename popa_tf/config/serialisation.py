"""Config values from and to text: command-line values, TOML files and units."""

import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from popa_tf.config.keys import PATH_KEYS
from popa_tf.config.schema import Config
from popa_tf.errors import PopaError

UNIT_BY_SUFFIX = {
    "m": "m",
    "db": "dB",
    "dbm": "dBm",
    "hz": "Hz",
    "s": "s",
    "kmh": "km/h",
    "mbps": "Mbit/s",
    "mb": "MB",
}


def split_unit(key: str) -> tuple[str, str]:
    """Return a key's name without its unit suffix, and its unit (empty if it has none)."""
    name, _, suffix = key.rpartition("_")
    if suffix in UNIT_BY_SUFFIX:
        return name, UNIT_BY_SUFFIX[suffix]
    return key, "bit/s/Hz" if key == "min_rate" else ""


def parse_value(text: str) -> Any:
    """Parse a command-line value as TOML, such as 0.1 or [64, 64]. Anything else is a string."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()


def read_toml(path: Path) -> dict[str, Any]:
    """Return the keys of a TOML file, with relative paths resolved against the file's directory."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise PopaError(f"{path} is not valid TOML in UTF-8: {error}") from None
    for name, value in values.items():
        if isinstance(value, dict):
            raise PopaError(f"{path} has a table [{name}]; put its keys at the top level")
        if name in PATH_KEYS and isinstance(value, str) and value not in ("none", "pretrained"):
            values[name] = str(path.parent / Path(value).expanduser())
    return values


def format_toml(config: Config, **header: Any) -> str:
    """Return `header` and every key of `config` as TOML.

    TOML has no null, so None is omitted where it is the default, and is otherwise written as "none".
    """
    non_default = config.get_non_default_values()
    values = {
        name: "none" if value is None else value
        for name, value in config.to_dict().items()
        if value is not None or name in non_default
    }
    return tomli_w.dumps(header | values)
