"""The inputs of a policy's actor, and the turns in which its stations decide."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import rust_channel as rc
from popa_tf.config import Config, validate_choice
from popa_tf.errors import Argument, PopaError

REFERENCE_INPUTS = ("limit_w", "noise_w")
"""With these inputs, one exported model supports any power limit and noise power."""


@cache
def get_input_kinds() -> dict[str, str]:
    """Return the kind (watts, ratio, rate, signed or plain) of each input in the catalogue, by name."""
    return dict(rc.input_catalogue())


def list_local_inputs(interferer_count: int, has_weight: bool) -> tuple[str, ...]:
    """Return the names of the inputs of eq. 14, followed by the link's weight if `has_weight`."""
    interferers = [f"interferer_{rank}_w" for rank in range(1, interferer_count + 1)]
    return "power_w", "direct_gain", "interference_w", *interferers, *(["weight"] if has_weight else [])


@cache
def list_report_inputs() -> tuple[str, ...]:
    """Return the names of the inputs that are computed from users' reports, in catalogue order."""
    local_inputs = {*list_local_inputs(len(get_input_kinds()), has_weight=True), *REFERENCE_INPUTS}
    return tuple(name for name in get_input_kinds() if name not in local_inputs)


@dataclass(frozen=True)
class ObservationConfig:
    """The field names are keywords of `rc.Network` and keys in policy.npz."""

    inputs: tuple[str, ...]
    report_neighbours: int = 0
    rho: float | None = 0.0
    """The slot-to-slot correlation used to predict gains. With None, each user estimates its own online."""
    turns: int = 1
    passes: int = 1
    start_share: float | None = None

    @classmethod
    def from_config(cls, config: Config) -> Self:
        inputs = config.inputs or _list_default_inputs(config)
        for name in inputs:
            validate_choice("input", name, get_input_kinds())
        if len(set(inputs)) < len(inputs):
            raise PopaError(f"inputs must not contain duplicates; got {list(inputs)}")
        if cls(inputs).has_reports:
            turn_settings = config.turns, config.passes, config.start_share
            return cls(inputs, config.report_neighbours, None, *turn_settings)
        for name in ("turns", "passes"):
            if config.is_explicit(name) and getattr(config, name) > 1:
                raise PopaError(
                    t"{name} must be 1 unless the actor has inputs from reports, as no other input changes "
                    t"between turns. Use {Argument('preset', 'cooperative')}."
                )
        return cls(inputs)

    @property
    def has_reports(self) -> bool:
        return not set(self.inputs).isdisjoint(list_report_inputs())

    def to_keywords(self) -> dict[str, Any]:
        """Return the keyword arguments that make an `rc.Network` produce this observation."""
        return dict(vars(self))


def _list_default_inputs(config: Config) -> tuple[str, ...]:
    if config.observation == "local":
        return list_local_inputs(config.interferers, has_weight=config.objective != "sum")
    return list_local_inputs(config.interferers, has_weight=True) + list_report_inputs() + REFERENCE_INPUTS
