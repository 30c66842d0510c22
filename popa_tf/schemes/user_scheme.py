"""Users' own schemes: functions from a view of one slot to powers in watts."""

import importlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from types import FunctionType, SimpleNamespace
from typing import Any, Literal

import numpy as np

import rust_channel as rc
from popa_tf.errors import PopaError
from popa_tf.network import Network
from popa_tf.schemes.open_loop import FULL_POWER
from popa_tf.schemes.scheme import Chunk, CostClass, CsiRequirement, Runner, Scheme, ScoringBatch
from popa_tf.schemes.slot_loop import Slot, SlotLoop
from popa_tf.splits import TrainingDataFingerprint

type Sees = Literal["current", "past", "local"]
CSI_REQUIREMENTS = {
    "current": CsiRequirement.PERFECT_GLOBAL,
    "past": CsiRequirement.DELAYED_GLOBAL,
    "local": CsiRequirement.LOCAL,
}
INTERFERER_COUNT = 5
"""The number of interferers in a local state: c in eq. 14."""


class View(SimpleNamespace):
    """The input of a user's scheme: one slot of a batch of drops.

    It always has `slot`, `noise_w`, `p_max_w`, `weights` [drop, user], and `memory`, a dict that persists for
    the batch. It also has either linear `gains`, of this slot or an earlier one, or `state`.

    On a plain network (one band, simultaneous access, fixed links), `p_max_w` is [link], `gains`
    [drop, tx, rx] and `state` [drop, link, input]. On any other, `p_max_w` is [station], `gains`
    [drop, band, station, user] and `state` [drop, band, user, input], and the view also has `serving`
    [drop, user], `bands` and `access`.
    """

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"this scheme's view has no {name!r}; it has {', '.join(vars(self))}")


@dataclass(frozen=True)
class UserScheme:
    """A user's function from a `View` to watts, called once per slot."""

    name: str
    sees: Sees
    function: Callable[[View], Any]
    _: KW_ONLY
    observation: Mapping[str, Any] | None = field(default=None, hash=False)
    """The keyword arguments of `rc.Network` that define a local state, if it is not the default one."""
    training_data: tuple[TrainingDataFingerprint, ...] | None = field(default=None, compare=False)
    """The data that the function was trained on, or None if that is unknown."""

    cost_class: CostClass = CostClass.USER_FUNCTION

    @property
    def csi(self) -> CsiRequirement:
        return CSI_REQUIREMENTS[self.sees]

    def __call__(self, view: View) -> Any:
        return self.function(view)

    def __getstate__(self) -> dict[str, Any]:
        # Pickle looks a function up by its name, but the decorator has bound that name to this scheme.
        if isinstance(function := self.function, FunctionType):
            bound_value = getattr(sys.modules.get(function.__module__), function.__qualname__, None)
            if isinstance(bound_value, UserScheme) and bound_value.function is function:
                function.__qualname__ += ".function"
        return vars(self)

    def find_incompatibility(self, network: Network) -> None:
        return None

    def create_runner(self, batch: ScoringBatch) -> Runner:
        return SlotLoop(self._create_simulator(batch), _FunctionAdapter(self, batch))

    def iter_decision_times_s(self, batch: ScoringBatch, chunk: Chunk) -> Iterator[float]:
        adapter = _FunctionAdapter(self, batch)
        for _ in SlotLoop(self._create_simulator(batch), adapter).iter_decision_times_s(chunk):
            if adapter.last_call_s is not None:
                yield adapter.last_call_s

    def _create_simulator(self, batch: ScoringBatch) -> rc.Network:
        if self.sees == "local":
            return batch.create_simulator(**self.observation or {"interferers": INTERFERER_COUNT})
        return batch.create_simulator(keep_gains=self.sees == "past")


@dataclass
class _FunctionAdapter:
    """Calls a user's function with the view of each slot of one batch, and validates the powers returned."""

    scheme: UserScheme
    batch: ScoringBatch
    memory: dict[Any, Any] = field(default_factory=dict)
    last_call_s: float | None = None
    """The duration of the last call, excluding the view and the validation."""

    def __call__(self, simulator: rc.Network, slot: Slot) -> np.ndarray:
        if self.scheme.csi.uses_measurements and not simulator.ready:
            return FULL_POWER.choose_slot_powers(self.batch, slot)
        name, view = self.scheme.name, self._create_view(simulator, slot)
        try:
            start_s = time.perf_counter()
            output = self.scheme.function(view)
            self.last_call_s = time.perf_counter() - start_s
            output = np.asarray(output)
        except Exception as error:
            raise PopaError(
                f"scheme {name} failed in slot {slot.index}: {type(error).__name__}: {error}"
            ) from error
        power_w = self._broadcast_powers(output)
        if violation := simulator.find_violation(power_w):
            raise PopaError(f"scheme {name} violated a constraint in slot {slot.index}: {violation}")
        return power_w

    def _create_view(self, simulator: rc.Network, slot: Slot) -> View:
        """The arrays are copies: a slice would expose later slots through its base, and be writable."""
        network = self.batch.network
        view = View(slot=slot.index, weights=slot.weights.copy(), memory=self.memory, noise_w=network.noise_w)
        if network.is_square:
            view.p_max_w = network.p_max_w[network.fixed_serving]
        else:
            view.p_max_w, view.serving = network.p_max_w.copy(), slot.serving.copy()
            view.bands, view.access = network.band_count, network.access
        if self.scheme.sees == "local":
            view.state = simulator.state[:, 0] if network.is_square else simulator.state
            return view
        gains = slot.gains if self.scheme.sees == "current" else simulator.known
        view.gains = np.take(gains[:, 0], slot.serving[0], axis=1) if network.is_square else gains.copy()
        return view

    def _broadcast_powers(self, output: np.ndarray) -> np.ndarray:
        """Validate the dtype and shape of `output`, and broadcast it to [drop, band, user]."""
        network, drop_count = self.batch.network, len(self.batch.drops)
        full_shape = (drop_count, network.band_count, network.user_count)
        shape = (drop_count, network.user_count) if network.is_square else full_shape
        if output.dtype.kind not in "fiub" or output.shape not in (shape, shape[1:], shape[-1:], ()):
            axes = "drop, link" if network.is_square else "drop, band, user"
            raise PopaError(
                f"scheme {self.scheme.name} must return real watts of shape [{axes}] = {shape}; "
                f"got {output.dtype} of shape {output.shape}"
            )
        return np.broadcast_to(output.astype(float), shape).reshape(full_shape)


def scheme(sees: Sees, name: str | None = None) -> Callable[[Callable[[View], Any]], UserScheme]:
    """Return a decorator that declares a function from a `View` to watts as a scheme.

    The function returns powers [drop, link] on a plain network, and otherwise [drop, band, user].

    Args:
        sees: "current" (this slot's true gains), "past" (all gains as measured, `delay_slots` old) or
            "local" (each link's own state).
        name: the scheme's name in results; by default, the function's.
    """
    if sees not in list(CSI_REQUIREMENTS):
        raise PopaError(f'scheme(sees=...) takes "current", "past" or "local"; got {sees!r}')
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise PopaError(f"a scheme's name must be a non-empty string; got {name!r}")
    return lambda function: UserScheme(
        name or getattr(function, "__name__", type(function).__name__), sees, function
    )


def validate_scheme(candidate: object, label: str) -> Scheme:
    """Return `candidate` if it is a scheme, and otherwise raise a `PopaError` that calls it `label`."""
    if not isinstance(candidate, Scheme):
        raise PopaError(f'{label} must declare what it may see: decorate it with @popa_tf.scheme(sees="...")')
    return candidate


def import_scheme(path: str) -> Scheme:
    """Import the scheme at `path`, which is "package.module:name"."""
    module_name, _, name = path.partition(":")
    try:
        candidate = getattr(importlib.import_module(module_name), name)
    except Exception as error:
        raise PopaError(f"cannot load scheme {path}: {type(error).__name__}: {error}") from error
    is_anonymous = isinstance(candidate, UserScheme) and candidate.name == "<lambda>"
    return validate_scheme(replace(candidate, name=name) if is_anonymous else candidate, path)
