"""Starting or resuming a run: the setup that it trains on, and its record on disk."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from popa_tf.config import Config, ConfigLike, get_overrides, resolve_config
from popa_tf.config.schema import FILE_DERIVED_KEYS
from popa_tf.errors import Argument, PopaError
from popa_tf.io.arrays import save_arrays
from popa_tf.io.atomic import write_text_atomically
from popa_tf.network import Network
from popa_tf.runs.input_files import (
    compute_sites_hash,
    has_same_channels,
    has_same_sites,
    load_inherited_training_data,
    load_training_data,
)
from popa_tf.runs.record import RunRecord
from popa_tf.runs.run import CONFIG_FILE_NAME, FINGERPRINTS_FILE_NAME, Run, write_deployment
from popa_tf.sources.gain_files import GainFileOrigin
from popa_tf.sources.network_setup import NetworkSetup, create_network_setup
from popa_tf.sources.training_streams import create_training_setup
from popa_tf.splits import pack_fingerprints

BATCH_LINK_COUNT = 1024
USERS_PER_ACTIVE_USER = 4
"""With traffic, about one user in this many has data."""
MIN_EPISODE_SLOTS = 20
RESUME_MUTABLE_KEYS = ("updates", "channels", "sites")
"""A file may move, as its hash identifies it."""


def create_run_setup(overrides: ConfigLike) -> NetworkSetup:
    """Return the validated setup of a new run, with `streams`, `episode_slots` and `redraw` resolved."""
    setup = create_training_setup(resolve_config(overrides))
    config, network, origin = setup.config, setup.network, setup.origin
    if not config.shared_actor and _has_handover(setup):
        raise PopaError(
            t"users change station here, but the preset {config.preset_name} gives each link its own "
            t"actor, at one station. Use {Argument('preset', 'shared')} or cooperative, whose one actor "
            t"serves all links."
        )
    config = config.fill_derived_values(streams=config.streams or _compute_stream_count(config, network))
    if network.traffic and config.episode_slots and not config.is_explicit("episode_slots"):
        # Queues start empty, so an episode must outlast their warm-up.
        config = config.fill_derived_values(episode_slots=2 * network.warmup_slots)
    if isinstance(origin, GainFileOrigin):
        origin.file.validate_gains()
        if origin.file.kind == "large-scale" and setup.source.deployment is None:
            config = _enable_redraw(config, network, len(origin.split.get_ranges("train")[1]))
    return replace(setup, config=config)


def restore_run_setup(run: Run, overrides: ConfigLike) -> NetworkSetup:
    """Return the setup on which `run` resumes. `overrides` may only raise `updates` or move a file."""
    saved, requested = run.config.to_dict(), get_overrides(overrides)
    if isinstance(overrides, Config):
        requested |= {
            key: value for key, value in overrides.to_dict().items() if key not in FILE_DERIVED_KEYS
        }
    values = Config(**saved | requested).to_dict()
    for key in requested:
        is_unset = values[key] is None and (key in FILE_DERIVED_KEYS or key == "start_from")
        if key not in RESUME_MUTABLE_KEYS and values[key] != saved[key] and not is_unset:
            raise PopaError(f"{run.path} has {key}={saved[key]!r}, and cannot resume with {values[key]!r}")
    if values["updates"] < run.config.updates:
        raise PopaError(f"updates must be at least this run's {run.config.updates}; got {values['updates']}")
    config = run.config.fill_derived_values(**{key: values[key] for key in RESUME_MUTABLE_KEYS})
    setup = create_network_setup(config, use_deployment_seed=False)
    if not has_same_channels(run, setup):
        raise PopaError(f"{config.channels} does not hold the gains that {run.path} was training on")
    if not has_same_sites(run, setup):
        raise PopaError(f"{config.sites} does not hold the sites that {run.path} was training on")
    return setup.fix_deployment(run.deployment) if run.deployment else setup


def write_run_record(run_directory: Path, setup: NetworkSetup) -> None:
    """Create or update the record of a run. config.toml comes last, as it marks a directory as a run."""
    config, deployment = setup.config, setup.source.deployment
    if (run_directory / CONFIG_FILE_NAME).is_file():
        run = Run(run_directory)
        has_fixed_deployment = run.record.has_fixed_deployment
        fingerprints = list(load_training_data(run, setup))
    else:
        has_fixed_deployment = deployment is not None and not config.redraw
        if deployment is not None and has_fixed_deployment:
            write_deployment(run_directory, deployment)
        fingerprints = load_inherited_training_data(config.start_from)
        if own_fingerprint := setup.compute_fingerprint():
            fingerprints.insert(0, own_fingerprint)
    regions = [fingerprint.region for fingerprint in fingerprints]
    distinct = [fingerprints[regions.index(region)] for region in dict.fromkeys(regions)]
    channels_hash = setup.origin.channels_hash
    if distinct:
        # Number 0 is reserved for the run's own file.
        arrays = pack_fingerprints(
            distinct, first_number=0 if distinct[0].content_hash == channels_hash else 1
        )
        save_arrays(run_directory / FINGERPRINTS_FILE_NAME, arrays)
    record = RunRecord(config, has_fixed_deployment, bool(distinct), channels_hash, compute_sites_hash(setup))
    write_text_atomically(run_directory / CONFIG_FILE_NAME, record.to_toml())


def _compute_stream_count(config: Config, network: Network) -> int:
    """Return the number of streams that hold about `BATCH_LINK_COUNT` active links, counting each band."""
    link_count = (
        BATCH_LINK_COUNT * (USERS_PER_ACTIVE_USER if network.traffic else 1) // (4 if config.mixture else 1)
    )
    return max(2, link_count // (network.user_count * network.band_count))


def _has_handover(setup: NetworkSetup) -> bool:
    if setup.network.fixed_serving is not None:
        return False
    if isinstance(setup.origin, GainFileOrigin):
        serving = setup.origin.serving
        return any((slot_serving != serving[0]).any() for slot_serving in serving[1:])
    return setup.config.speed_kmh is not None


def _enable_redraw(config: Config, network: Network, training_drop_count: int) -> Config:
    """Return `config` with redraw, and episodes short enough for training to visit every drop."""
    assert config.streams is not None
    if config.is_explicit("episode_slots") and config.episode_slots:
        return config.fill_derived_values(redraw=True)
    slots_per_drop = config.updates * config.rollout_slots * config.streams // training_drop_count
    min_slots = max(config.rollout_slots, network.warmup_slots if network.has_feedback else MIN_EPISODE_SLOTS)
    episode_slots = int(np.clip(slots_per_drop, min_slots, config.episode_slots or min_slots))
    return config.fill_derived_values(redraw=True, episode_slots=episode_slots)
