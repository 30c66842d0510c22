"""The user's files that a run trained on: whether they are unchanged, and the run's fingerprints of them."""

import hashlib
from pathlib import Path

import numpy as np

from popa_tf.config import FILE_KEYS
from popa_tf.errors import Argument, PopaError
from popa_tf.network import convert_watts_to_dbm
from popa_tf.policy import Policy
from popa_tf.readers import ReadRequest, read_site_list
from popa_tf.runs.migrations import compute_format_1_fingerprint, has_format_1_sites
from popa_tf.runs.run import CONFIG_FILE_NAME, POLICY_FILE_NAME, Run
from popa_tf.sources.gain_files import GainFileOrigin
from popa_tf.sources.measurements import MeasurementDrops
from popa_tf.sources.network_setup import NetworkSetup, create_network_setup
from popa_tf.sources.simulated import ScenarioDrops
from popa_tf.splits import TrainingDataFingerprint


def compute_sites_hash(setup: NetworkSetup) -> str | None:
    """Return the SHA-256 of the site list's values, to a tenth of a metre, degree or dB."""
    config, origin = setup.config, setup.origin
    if not config.sites:
        return None
    sites = origin.sites if isinstance(origin, ScenarioDrops) else None
    sites = sites or read_site_list(config.sites, ReadRequest.from_config(config))
    columns = [sites.positions_m, sites.p_max_dbm, sites.azimuth_deg, sites.height_m, sites.tilt_deg]
    if isinstance(origin, GainFileOrigin | MeasurementDrops) and origin.file.p_max_w is not None:
        # Sites are matched to the file's stations by name, so renaming one reassigns power limits.
        columns.append(convert_watts_to_dbm(origin.file.p_max_w))
    digest = hashlib.sha256()
    for column in columns:
        tenths = np.empty(0) if column is None else np.rint(10 * np.nan_to_num(column, nan=-1e6))
        digest.update(np.asarray(tenths, "<i8").tobytes() + b";")
    return digest.hexdigest()


def has_same_channels(run: Run, setup: NetworkSetup) -> bool:
    """Return whether `setup` has exactly the file of gains that `run` trained on, or neither has one."""
    if run.record.format_version == 1 and isinstance(setup.origin, GainFileOrigin):
        return setup.origin.file.compute_format1_hash() == run.record.channels_hash
    return setup.origin.channels_hash == run.record.channels_hash


def has_same_sites(run: Run, setup: NetworkSetup) -> bool:
    """Return whether `setup` has the site list that `run` trained on, or neither has one."""
    if run.record.format_version == 1 and run.config.sites:
        return run.deployment is None or has_format_1_sites(setup, run.deployment, run.policy)
    return compute_sites_hash(setup) == run.record.sites_hash


def validate_files_unchanged(name: str, run: Run, setup: NetworkSetup) -> None:
    """Raise if `setup` reads one of the run's own files, with the run's own keys, and its content differs."""
    reader_keys = [key for key in FILE_KEYS if key not in ("channels", "sites", "held_out")]
    if any(getattr(run.config, key) != getattr(setup.config, key) for key in reader_keys):
        return
    for key, is_unchanged in (("channels", has_same_channels), ("sites", has_same_sites)):
        path, setup_path = getattr(run.config, key), getattr(setup.config, key)
        is_same_path = path and setup_path and Path(path).resolve() == Path(setup_path).resolve()
        if is_same_path and not is_unchanged(run, setup):
            raise PopaError(
                t"{path} has changed since {name} trained on it. Restore it, or train again. To score on its "
                t"new content, save that under another name, and give it with {Argument(key)}."
            )


def load_training_data(run: Run, setup: NetworkSetup | None) -> tuple[TrainingDataFingerprint, ...]:
    """Return `run.training_data`. For format 1, compute it from the run's file, if that is available."""
    if run.record.format_version > 1 or not run.config.channels:
        return run.training_data
    if setup is None or not has_same_channels(run, setup):
        try:
            setup = create_network_setup(run.config, use_deployment_seed=False)
        except PopaError, OSError:
            return ()
    if isinstance(setup.origin, GainFileOrigin) and has_same_channels(run, setup):
        return (compute_format_1_fingerprint(setup.origin),)
    return ()


def load_inherited_training_data(start_from: str | None) -> list[TrainingDataFingerprint]:
    """Return the fingerprints of all that the run or policy file `start_from` was trained on."""
    if start_from is None:
        return []
    path = Path(start_from)
    fingerprints = list(Policy.load(path).training_data) if path.is_file() else []
    run_directory = path.parent if path.name == POLICY_FILE_NAME else path
    if (run_directory / CONFIG_FILE_NAME).is_file():
        parent = Run(run_directory)
        fingerprints += load_training_data(parent, None)
    return fingerprints
