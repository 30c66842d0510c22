"""The config keys as rows of text, for `popa keys` and docs/keys.md."""

from typing import Any, Literal, NamedTuple, TypeAliasType, get_args, get_origin

from popa_tf.config.keys import SECTIONS
from popa_tf.config.presets import PRESETS
from popa_tf.config.scenarios import SCENARIOS
from popa_tf.config.schema import Config, get_bounds


class KeyRow(NamedTuple):
    name: str
    default: str
    allowed_values: str
    description: str


def list_keys() -> dict[str, list[KeyRow]]:
    """Return a row for each config key, by section title."""
    return {title: list(map(_create_row, names)) for title, names in SECTIONS.items()}


def _create_row(name: str) -> KeyRow:
    field = Config.get_fields()[name]
    if bounds := get_bounds(name):
        allowed_values = " to ".join(map(_format_value, bounds))
    else:
        choices = {"preset": PRESETS, "scenario": SCENARIOS}.get(name) or _find_literals(field.annotation)
        allowed_values = ", ".join(choices)
    return KeyRow(name, _format_value(field.default), allowed_values, field.description or "")


def _format_value(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    return str(list(value) if isinstance(value, tuple) else value).lower()


def _find_literals(annotation: Any) -> list[str]:
    """Return the values of each `Literal` in `annotation`, including those in unions and type aliases."""
    if isinstance(annotation, TypeAliasType):
        return _find_literals(annotation.__value__)
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [value for argument in get_args(annotation) for value in _find_literals(argument)]
