"""The config: its keys, their defaults by preset and scenario, and their validation."""

# ruff: noqa: F401
from popa_tf.config.keys import FILE_KEYS, GEOMETRY_KEYS, MAX_SEED, NETWORK_KEYS, SECTIONS
from popa_tf.config.presets import PRESETS
from popa_tf.config.scenarios import SCENARIOS
from popa_tf.config.schema import Config, ConfigLike, get_overrides, resolve_config, validate_key
from popa_tf.config.serialisation import format_toml, parse_value, read_toml
from popa_tf.config.validation import validate_choice, validate_integer
