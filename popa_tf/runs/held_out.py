"""Selecting the network and the test channels of a comparison, so that no learner has seen them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from popa_tf.config import (
    FILE_KEYS,
    GEOMETRY_KEYS,
    NETWORK_KEYS,
    Config,
    ConfigLike,
    get_overrides,
    validate_key,
)
from popa_tf.errors import Argument, Message, MessageLike, PopaError
from popa_tf.notes import Note, NoteCode
from popa_tf.runs.input_files import (
    has_same_channels,
    has_same_sites,
    load_training_data,
    validate_files_unchanged,
)
from popa_tf.runs.run import Run
from popa_tf.schemes.user_scheme import UserScheme
from popa_tf.sources.gain_files import GainFileOrigin
from popa_tf.sources.network_setup import NetworkSetup, create_network_setup
from popa_tf.sources.source import Deployment, EpisodeRequest, Episodes
from popa_tf.splits import TrainingDataFingerprint

_SCENARIO_INDEPENDENT_KEYS = (
    "objective min_rate access bands bandwidth_hz load_mbps file_mb fading "
    "delay_slots measurement_error_db report_step_db"
)
SCENARIO_INDEPENDENT_KEYS = _SCENARIO_INDEPENDENT_KEYS.split()
"""If they were explicit, a run keeps these keys when it is scored in another scenario."""
LIMIT_KEYS = ("p_max_dbm", "noise_dbm")
UNKNOWN_LEARNER_NAME = "your agent"


@dataclass(frozen=True)
class TestSet:
    """The network to score on, and the training data to exclude from it."""

    setup: NetworkSetup
    notes: list[Note]
    held_out: Mapping[str, TrainingDataFingerprint]
    """By the name of the learner."""
    tied_run_names: tuple[str, ...]
    overridden_keys: tuple[str, ...]

    def hold_out_training_split(self, scheme_names: Sequence[str]) -> Self:
        """Return a copy without the train and validation splits, on which these schemes are fitted."""
        if (
            not scheme_names
            or self.setup.source.deployment
            or not (fingerprint := self.setup.compute_fingerprint())
        ):
            return self
        return replace(self, held_out={**self.held_out, **dict.fromkeys(scheme_names, fingerprint)})

    def create_episodes(
        self,
        seed: int,
        drop_count: int | None = None,
        slot_count: int | None = None,
        warmup_slot_count: int | None = None,
    ) -> Episodes:
        """Return the test channels. The arguments are those of `EpisodeRequest`."""
        request = EpisodeRequest("test", seed, drop_count, slot_count, warmup_slot_count, self.held_out)
        if self.tied_run_names:
            request = replace(request, deployment_label=f"the deployment of {', '.join(self.tied_run_names)}")
        return self.setup.source.create_episodes(request)


def select_test_set(
    runs: Mapping[str, Run], config: ConfigLike = None, user_schemes: Sequence[UserScheme] = ()
) -> TestSet:
    """Return the test set for `runs`, by name, and `user_schemes`.

    The network is that of the first tied run, or else of the first run, with the keys of `config` applied.
    A whole `Config` replaces the runs' network.
    """
    overrides = get_network_overrides(config)
    tied_runs = {name: run for name, run in runs.items() if run.record.has_fixed_deployment}
    reference_name = next(iter(tied_runs or runs), None)
    inherited, fallback_limits = {}, {}
    if reference_name is not None:
        reference = runs[reference_name].config
        if not isinstance(config, Config):
            inherited = get_inherited_network_keys(reference, overrides)
            fallback_limits = _get_fallback_limits(reference, overrides)
        if tied_runs:
            inherited["deployment_seed"] = reference.deployment_seed
    setup = create_network_setup(
        Config(**inherited | overrides), use_deployment_seed=False, fallback_limits=fallback_limits
    )
    for name, run in runs.items():
        validate_files_unchanged(name, run, setup)

    training_data = {
        name: load_training_data(run, setup) for name, run in runs.items() if setup.config.channels
    }
    training_data |= {scheme.name: scheme.training_data for scheme in user_schemes if scheme.training_data}
    held_out = dict(_name_fingerprints(training_data, runs))
    notes = list(_iter_network_notes(runs, reference_name, overrides)) if reference_name else []
    unknown_schemes = [scheme for scheme in user_schemes if scheme.training_data is None]
    is_held_out, unknown_notes = _resolve_unknown_training(setup, unknown_schemes, overrides)
    notes += unknown_notes
    if is_held_out and (fingerprint := setup.compute_fingerprint()):
        held_out[UNKNOWN_LEARNER_NAME] = fingerprint

    if tied_runs and setup.source.drops is not None:
        setup = setup.fix_deployment(_get_common_deployment(tied_runs, setup))
    elif "deployment_seed" in overrides:
        setup = setup.fix_deployment()
        _validate_deployment_unseen(held_out, setup)
    for name, run in runs.items():
        notes += _iter_run_notes(name, run, held_out.get(name), setup)
    return TestSet(setup, notes, held_out, tuple(tied_runs), tuple(overrides))


def get_network_overrides(config: ConfigLike) -> dict[str, Any]:
    """Return the network keys that `config` sets. A training key in a dict is an error."""
    overrides = get_overrides(config)
    for key in overrides:
        validate_key(key)
        if key not in NETWORK_KEYS and not isinstance(config, Config):
            raise PopaError(f"{key} is a setting of training, and cannot change how trained runs are scored")
    return {key: value for key, value in overrides.items() if key in NETWORK_KEYS}


def get_inherited_network_keys(run_config: Config, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the network keys of a run that still apply when `overrides` are added."""

    def is_changed(key: str) -> bool:
        return key in overrides and overrides[key] != getattr(run_config, key)

    if is_changed("scenario"):
        return {
            key: getattr(run_config, key) for key in SCENARIO_INDEPENDENT_KEYS if run_config.is_explicit(key)
        }
    stale_keys = {"deployment_seed"}
    if is_changed("channels") or is_changed("sites"):
        # Keys that described the run's own network must not truncate or reinterpret another file.
        stale_keys |= {"cells", *LIMIT_KEYS, *FILE_KEYS}
    if is_changed("channels"):
        stale_keys |= {"speed_kmh", "association"} | (set() if run_config.channels else {"users_per_cell"})
    if "noise_dbm" in overrides or "snr_db" in overrides:
        stale_keys |= {"noise_dbm", "snr_db"}
    retained = run_config.get_retained_overrides(overrides)
    return {key: value for key, value in retained.items() if key in NETWORK_KEYS and key not in stale_keys}


def _get_fallback_limits(run_config: Config, overrides: Mapping[str, Any]) -> dict[str, float]:
    """Return the run's p_max_dbm and noise_dbm for a file that states none, unless they are defaults."""
    if overrides.get("scenario", run_config.scenario) != run_config.scenario:
        return {}
    keys = [key for key in LIMIT_KEYS if run_config.channels or run_config.is_explicit(key)]
    return {key: value for key in keys if (value := getattr(run_config, key)) is not None}


def _name_fingerprints(
    training_data: Mapping[str, Iterable[TrainingDataFingerprint]], runs: Mapping[str, Run]
) -> Iterator[tuple[str, TrainingDataFingerprint]]:
    """Yield each learner's own fingerprint under its name, and those that it inherited under longer names."""
    for name, fingerprints in training_data.items():
        first_number = 1 if name in runs and not runs[name].config.channels else 0
        for number, fingerprint in enumerate(fingerprints, first_number):
            suffix = {0: "", 1: "'s earlier training"}.get(number, f"'s earlier training {number}")
            yield name + suffix, fingerprint


def _get_common_deployment(tied_runs: Mapping[str, Run], setup: NetworkSetup) -> Deployment:
    """Return the deployment of `tied_runs`, or raise if they differ or `setup` contradicts it."""
    (name, run), *other_runs = tied_runs.items()
    deployment = run.deployment
    assert deployment is not None
    for other_name, other in other_runs:
        if not _is_same_deployment(deployment, other.deployment):
            raise PopaError(
                t"{name} and {other_name} are tied to different deployments (deployment_seed "
                t"{run.config.deployment_seed} with {run.config.cells} cells, and "
                t"{other.config.deployment_seed} with {other.config.cells}), so no channels suit both. "
                t"Compare them separately, or train both on one network with the same "
                t"{Argument('deployment_seed', 'N')}."
            )
    changed_keys = [key for key in GEOMETRY_KEYS if getattr(setup.config, key) != getattr(run.config, key)]
    if not has_same_sites(run, setup):
        changed_keys.append("sites")
    # A copy of the run's file is acceptable if it holds the same drop.
    if not has_same_channels(run, setup) and not (
        isinstance(setup.origin, GainFileOrigin)
        and _is_same_deployment(deployment, setup.origin.draw_deployment(setup.config.deployment_seed))
    ):
        changed_keys.append("channels")
    if changed_keys:
        raise PopaError(
            f"{name} is tied to one deployment, which a change of {', '.join(changed_keys)} would replace. "
            "The presets shared and cooperative run on any network."
        )
    if deployment.large_scale.shape != setup.network.gain_shape[1:]:
        raise PopaError(f"the deployment in {run.path} is damaged: it lacks {setup.network.user_count} links")
    return deployment


def _is_same_deployment(first: Deployment, second: Deployment | None) -> bool:
    """Compare the gains with a tolerance, as their last bits depend on the processor."""
    return (
        second is not None
        and first.large_scale.shape == second.large_scale.shape
        and np.allclose(first.large_scale, second.large_scale, rtol=1e-4, atol=0)
        and np.array_equal(first.serving, second.serving)
    )


def _validate_deployment_unseen(held_out: Mapping[str, TrainingDataFingerprint], setup: NetworkSetup) -> None:
    """Raise if deployment_seed selects gains that a learner saw, unless it trained on that drop alone."""
    origin, seed = setup.origin, setup.config.deployment_seed
    if setup.source.drops is None or (isinstance(origin, GainFileOrigin) and origin.file.drop_count == 1):
        return
    names = ", ".join(
        name
        for name, fingerprint in held_out.items()
        if origin.is_deployment_seen(fingerprint, seed) and len(fingerprint.drops) != 1
    )
    if names and isinstance(origin, GainFileOrigin):
        unseen_drop = origin.split.select_region("test", held_out).drops[0]
        raise PopaError(
            t"{names} trained or validated on drop {seed} of {origin.file.path}. "
            t"Select one that is held out, such as {Argument('deployment_seed', unseen_drop)}."
        )
    if names:
        raise PopaError(
            f"a deployment takes its users from the training part of {setup.config.channels}, which {names} "
            "trained on. Omit deployment_seed to score on held-out users."
        )


def _resolve_unknown_training(
    setup: NetworkSetup, schemes: Sequence[UserScheme], overrides: Mapping[str, Any]
) -> tuple[bool, list[Note]]:
    """Return whether to hold out a file's training part for `schemes` with no fingerprint, and any note."""
    if not setup.config.channels or setup.source.deployment:
        return False, []
    has_matrices = isinstance(setup.origin, GainFileOrigin)
    if setup.config.is_explicit("held_out") or not schemes:
        return has_matrices and setup.config.held_out, []
    # Environments show an agent the local state, so a scheme that takes it may have trained in one.
    is_local = any(scheme.sees == "local" for scheme in schemes)
    if not (has_matrices or is_local):
        return False, []
    is_held_out = has_matrices and is_local and "deployment_seed" not in overrides
    if is_held_out:
        advice = t"so only its test part is scored. To score all of it, give {Argument('held_out', False)}."
    elif has_matrices:
        advice = t"and holds nothing out for it. If it did, give {Argument('held_out', True)}."
    else:
        advice = t"or on a copy that was split differently. An agent in env.batch.scheme carries that record."
    text = t"popa cannot tell whether {', '.join(scheme.name for scheme in schemes)} trained on this file"
    return is_held_out, [Note(NoteCode.SEEN_IN_TRAINING, None, Message(t"{text}, {advice}"))]


def _iter_network_notes(
    runs: Mapping[str, Run], reference_name: str, overrides: Mapping[str, Any]
) -> Iterator[Note]:
    """Yield a note for each run that was trained on another network than the run `reference_name`."""
    reference = runs[reference_name].config
    compared_keys = [key for key in NETWORK_KEYS if key not in overrides and key != "deployment_seed"]
    for name, run in runs.items():
        if keys := [key for key in compared_keys if getattr(run.config, key) != getattr(reference, key)]:
            text = f"{name} was trained with other {', '.join(keys)}; the network is {reference_name}'s."
            yield Note(NoteCode.OTHER_NETWORK, name, Message(text))


def _iter_run_notes(
    name: str, run: Run, fingerprint: TrainingDataFingerprint | None, setup: NetworkSetup
) -> Iterator[Note]:
    """Yield notes where the channels are not those that `run` is meant for, or may not be new to it."""

    def create_note(code: NoteCode, text: MessageLike) -> Note:
        return Note(code, name, Message(text))

    origin, seed = setup.origin, setup.config.deployment_seed
    split = origin.split if isinstance(origin, GainFileOrigin) else None
    is_file_seen = split and fingerprint and split.find_seen_matrices(fingerprint).any()
    if run.record.has_fixed_deployment:
        if setup.source.drops is None:
            text = f"{name} was trained for one deployment, and these gains are not of it."
            yield create_note(NoteCode.OTHER_NETWORK, text)
    elif setup.source.deployment and fingerprint and origin.is_deployment_seen(fingerprint, seed):
        seen_text = "this same drop" if split else "the users of this deployment, among others"
        yield create_note(
            NoteCode.SEEN_IN_TRAINING, f"{name} trained on {seen_text}; only the fading is new."
        )
    elif not (run.config.shared_actor or is_file_seen or has_same_channels(run, setup)):
        text = f"{name} has an actor for each link of {run.config.channels or run.config.scenario}"
        yield create_note(NoteCode.OTHER_NETWORK, f"{text}, and these are other links.")

    if split and run.record.format_version == 1 and run.config.channels and fingerprint is None:
        yield create_note(
            NoteCode.SEEN_IN_TRAINING,
            t"{run.config.channels} is gone or changed, and {name} keeps no probes of it: if these gains "
            t"are a copy, hold out its part with {Argument('held_out', True)}.",
        )
