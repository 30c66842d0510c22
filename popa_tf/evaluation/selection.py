"""Validating the arguments of a comparison, and resolving `schemes` and `runs` to the schemes to score."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from popa_tf.config import MAX_SEED, validate_choice, validate_integer
from popa_tf.errors import Argument, Message, PopaError
from popa_tf.network import Network
from popa_tf.notes import Note, NoteCode
from popa_tf.policy import PRETRAINED, load_pretrained_policy
from popa_tf.runs.run import Run
from popa_tf.schemes.baselines import BASELINES
from popa_tf.schemes.policy_scheme import PolicyScheme
from popa_tf.schemes.scheme import CsiRequirement, Scheme
from popa_tf.schemes.user_scheme import UserScheme, import_scheme, validate_scheme
from popa_tf.sources.network_setup import NetworkSetup

BUILT_IN_NAMES = (*BASELINES, PRETRAINED)
MAX_DROPS, MAX_SLOTS = 10**8, 10**9


@dataclass(frozen=True)
class SchemePreset:
    """A default list of built-in schemes. `scheduled` is added wherever it differs from `max`."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    """Added in this order, while the budget allows."""


DEFAULT_SCHEMES = SchemePreset(
    ("max", "random", "round-robin", "fp-delayed", "fp"),
    (PRETRAINED, "static", "planner", "search", "multistart"),
)
SHORT_SCHEMES = SchemePreset(("max", "round-robin", "fp-delayed", "fp"), ("static", "planner", "search"))
"""The paper's baselines and the strongest others, for sweeps and for the comparison after training."""

type RunPath = str | PathLike[str]
type RunsArgument = RunPath | Iterable[RunPath] | Mapping[str, RunPath]
type SchemesArgument = Iterable[str | Scheme] | SchemePreset | None


@dataclass(frozen=True)
class SchemeSelection:
    """The schemes that can run on a network, before the budget is applied."""

    required: list[Scheme]
    optional: list[Scheme]
    notes: list[Note]


def validate_sizes(drops: int | None, slots: int | None, seed: int) -> None:
    """Validate the `drops`, `slots` and `seed` arguments of a comparison."""
    for name, value, maximum in (("drops", drops, MAX_DROPS), ("slots", slots, MAX_SLOTS)):
        validate_integer(name, 1 if value is None else value, 1, maximum)
    validate_integer("seed", seed, 0, MAX_SEED)


def get_built_in_scheme(name: str) -> Scheme:
    validate_choice("scheme", name, BUILT_IN_NAMES)
    return PolicyScheme(name, load_pretrained_policy()) if name == PRETRAINED else BASELINES[name]


def is_baseline(scheme: Scheme) -> bool:
    """Return whether `scheme` is a built-in baseline, and not a run or user's scheme of the same name."""
    return BASELINES.get(scheme.name) == scheme


def list_user_schemes(schemes: list[Scheme] | SchemePreset) -> list[UserScheme]:
    if isinstance(schemes, SchemePreset):
        return []
    return [scheme for scheme in schemes if isinstance(scheme, UserScheme)]


def list_user_scheme_names(schemes: list[Scheme] | SchemePreset) -> list[str]:
    return [scheme.name for scheme in list_user_schemes(schemes)]


def resolve_schemes(schemes: Iterable[str | Scheme] | SchemePreset) -> list[Scheme] | SchemePreset:
    """Resolve names and import paths, and drop duplicates. A user's scheme shadows a built-in of its name."""
    if isinstance(schemes, SchemePreset):
        return schemes
    if isinstance(schemes, str | Scheme) or not isinstance(schemes, Iterable):
        schemes = [schemes]
    by_name: dict[str, Scheme | None] = {}
    for item in schemes:
        if isinstance(item, str) and ":" not in item:
            by_name.setdefault(item, None)
            continue
        label = f"scheme {getattr(item, '__name__', item)}"
        scheme = import_scheme(item) if isinstance(item, str) else validate_scheme(item, label)
        if by_name.get(scheme.name) not in (None, scheme):
            raise PopaError(f"two schemes are named {scheme.name}; rename yours with scheme(..., name=)")
        by_name[scheme.name] = scheme
    return [get_built_in_scheme(name) if scheme is None else scheme for name, scheme in by_name.items()]


def open_named_runs(runs: RunsArgument, reserved_names: Sequence[str] = ()) -> dict[str, Run]:
    """Open runs, keyed by their given names, or else by directory name, or by path where names collide."""
    if isinstance(runs, Mapping):
        for name in runs:
            if not (isinstance(name, str) and name.strip()):
                raise PopaError(f"a run's name must be a non-empty string; got {name!r}")
            if name in reserved_names:
                raise PopaError(f"a run and a scheme are both named {name}")
        return {name: _open_run(path) for name, path in runs.items()}
    paths = [runs] if isinstance(runs, str | PathLike) or not isinstance(runs, Iterable) else runs
    unique_runs = list({run.path.resolve(): run for run in map(_open_run, paths)}.values())
    names = [*reserved_names, *(run.name for run in unique_runs)]
    return {
        run.name if names.count(run.name) == 1 else f"{run.path.parent}/{run.path.name}": run
        for run in unique_runs
    }


def _open_run(path: RunPath) -> Run:
    if not isinstance(path, str | PathLike):
        raise PopaError(
            t"a run must be a directory's path; got {path!r}. Schemes go in {Argument('schemes')}."
        )
    if str(path) in BUILT_IN_NAMES and not Path(path).exists():
        raise PopaError(t"{path} is a scheme, not a run directory: pass {Argument('schemes', path)}")
    return Run(path)


def select_schemes(
    requested: list[Scheme] | SchemePreset, runs: Mapping[str, Run], setup: NetworkSetup
) -> SchemeSelection:
    """Return the `requested` schemes that can run on `setup`, followed by the runs' policies.

    An incompatible scheme is an error if the user named it, and is omitted with a note if a preset did.
    """
    network = setup.network
    notes: list[Note] = []

    def select_compatible(names: Iterable[str]) -> list[Scheme]:
        schemes = []
        for scheme in (get_built_in_scheme(name) for name in names if name not in runs):
            if reason := scheme.find_incompatibility(network):
                text = Message(t"{scheme.name} is left out: {reason}.")
                notes.append(Note(NoteCode.SCHEME_OMITTED, scheme.name, text))
            else:
                schemes.append(scheme)
        return schemes

    if isinstance(requested, SchemePreset):
        scheduler = ["scheduled"] if _has_scheduling_choice(network) else []
        required = select_compatible([*requested.required, *scheduler])
        optional = select_compatible(requested.optional)
    else:
        required, optional = [scheme for scheme in requested if scheme.name not in runs], []
    required += [PolicyScheme(name, run.policy) for name, run in runs.items()]

    causal_names = [scheme.name for scheme in required + optional if _needs_past_slots(scheme, network)]
    if causal_names and not setup.source.is_consecutive:
        required = [scheme for scheme in required if scheme.name not in causal_names]
        optional = [scheme for scheme in optional if scheme.name not in causal_names]
        listing = ", ".join(causal_names)
        text = Message(f"Left out, as independent draws have no past slot to decide from: {listing}.")
        if network.measurement.delay_slots > 0:
            text = Message(t"{text} With {Argument('delay_slots', 0)}, those that measure can run.")
        notes.append(Note(NoteCode.SCHEME_OMITTED, None, text))
    if not required:
        raise PopaError(Message.join(" ", ["there is no scheme to score.", *(note.text for note in notes)]))
    for scheme in required:
        if reason := scheme.find_incompatibility(network):
            raise PopaError(t"{scheme.name} cannot run on this network: {reason}")
        if scheme.name in BUILT_IN_NAMES and (scheme.name in runs or isinstance(scheme, UserScheme)):
            text = Message(f"{scheme.name} is yours, and not the built-in scheme of that name.")
            notes.append(Note(NoteCode.SCHEME_SHADOWED, scheme.name, text))
    return SchemeSelection(required, optional, notes)


def _has_scheduling_choice(network: Network) -> bool:
    """Return whether a station has several users or bands to choose from. If not, `scheduled` is `max`."""
    serving = network.fixed_serving
    has_shared_station = serving is None or len(set(serving)) < network.user_count
    return has_shared_station or (network.access == "one-band" and network.band_count > 1)


def _needs_past_slots(scheme: Scheme, network: Network) -> bool:
    if scheme.csi.uses_measurements:
        return network.measurement.delay_slots > 0
    return scheme.csi in (CsiRequirement.HISTORICAL, CsiRequirement.STATISTICAL)
