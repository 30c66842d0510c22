"""From a config to its network and its source of gains."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from popa_tf.config import Config
from popa_tf.errors import Argument, Message, PopaError
from popa_tf.network import Network, convert_dbm_to_watts, convert_watts_to_dbm
from popa_tf.readers import (
    ChannelFile,
    MeasurementDataset,
    ReadRequest,
    ReadSummary,
    open_channel_file,
    read_site_list,
)
from popa_tf.sources.fading import FadingSource
from popa_tf.sources.gain_files import GainFileOrigin, LargeScaleFileSource
from popa_tf.sources.measurements import MeasurementDrops, MeasurementSource
from popa_tf.sources.origin import ChannelOrigin
from popa_tf.sources.recorded import DrawsSource, TraceSource
from popa_tf.sources.simulated import GaussianSource, MobilitySource, ScenarioDrops, create_scenario_drops
from popa_tf.sources.source import ChannelSource, Deployment
from popa_tf.splits import TrainingDataFingerprint

MEASUREMENT_USERS_PER_CELL = 4
SNR_SAMPLE_LINK_COUNT, SNR_SAMPLE_GAIN_COUNT = 8192, 1 << 22
"""Limits of the sample from whose median `snr_db` sets the noise."""


@dataclass(frozen=True, eq=False)
class NetworkSetup:
    """A network, with the source of its gains."""

    config: Config
    """With the noise resolved, and every key that depends on a file filled in."""
    network: Network
    source: ChannelSource
    origin: ChannelOrigin

    @cached_property
    def read_summaries(self) -> tuple[ReadSummary, ...]:
        """What was read from the user's files."""
        return self.origin.summarize_files(self.network)

    def compute_fingerprint(self) -> TrainingDataFingerprint | None:
        """Return what a learner on this setup sees of its file of gains, or None for simulated gains."""
        has_deployment = self.source.deployment is not None
        return self.origin.compute_fingerprint(self.config.deployment_seed if has_deployment else None)

    def fix_deployment(self, deployment: Deployment | None = None) -> Self:
        """Return the setup on `deployment`, or on that of deployment_seed. A trace or draws are unchanged."""
        config, origin = self.config, self.origin
        if self.source.drops is None:
            return self
        if isinstance(origin, ScenarioDrops) and config.speed_kmh is not None:
            return replace(self, source=MobilitySource(origin, config, self.network, config.deployment_seed))
        deployment = deployment or origin.draw_deployment(config.deployment_seed)
        network = replace(self.network, fixed_serving=deployment.serving)
        return replace(self, network=network, source=FadingSource(deployment, config, network))


def create_network_setup(
    config: Config, *, use_deployment_seed: bool = True, fallback_limits: Mapping[str, float] = {}
) -> NetworkSetup:
    """Read the files of `config`, resolve the noise, and build the network and its source.

    Args:
        config: The network's keys.
        use_deployment_seed: Whether an explicit deployment_seed fixes the setup to that deployment.
        fallback_limits: p_max_dbm and noise_dbm, for use where neither the config nor its file has them.
    """
    open_origin = _open_file if config.channels else _open_scenario
    config, origin = open_origin(config, fallback_limits)
    config = _resolve_noise(config, origin)
    network = Network.from_config(
        config,
        origin.p_max_w,
        origin.user_count,
        origin.fixed_serving,
        has_fixed_links=origin.has_fixed_links,
        station_names=origin.station_names,
    )
    setup = NetworkSetup(config, network, _create_source(config, network, origin), origin)
    if not setup.source.is_consecutive and network.has_feedback:
        key = "load_mbps" if network.traffic else f"objective={config.objective}"
        raise PopaError(
            f"{key} requires consecutive slots, but {config.channels or config.scenario} "
            "holds independent draws"
        )
    has_one_drop = isinstance(origin, GainFileOrigin) and origin.file.drop_count == 1
    is_fixed = has_one_drop or (use_deployment_seed and config.is_explicit("deployment_seed"))
    return setup.fix_deployment() if is_fixed else setup


def _create_source(config: Config, network: Network, origin: ChannelOrigin) -> ChannelSource:
    match origin:
        case ScenarioDrops() if config.scenario == "gaussian":
            return GaussianSource(network)
        case ScenarioDrops() if config.speed_kmh is not None:
            return MobilitySource(origin, config, network)
        case ScenarioDrops():
            return FadingSource(origin, config, network)
        case MeasurementDrops():
            return MeasurementSource(origin, config, network)
        case GainFileOrigin() if origin.file.kind == "large-scale":
            return LargeScaleFileSource(origin, config, network)
        case GainFileOrigin():
            return (TraceSource if origin.file.kind == "trace" else DrawsSource)(origin, network)
    raise TypeError(f"no source for {origin!r}")


def _open_scenario(config: Config, fallback_limits: Mapping[str, float]) -> tuple[Config, ChannelOrigin]:
    sites = read_site_list(config.sites, ReadRequest.from_config(config)) if config.sites else None
    if sites and not config.is_explicit("scenario"):
        raise PopaError(
            t"the sites of {config.sites} need a propagation model: {Argument('scenario', 'uma')} or umi for "
            t"3GPP TR 38.901, macro for a loss of 128.1 + 37.6 log d, or small-cell for cells of about 20 m"
        )
    if sites and sites.p_max_dbm is None and config.p_max_dbm is None:
        config = config.fill_derived_values(p_max_dbm=fallback_limits.get("p_max_dbm"))
    drops = create_scenario_drops(config, sites)
    noise_dbm = fallback_limits.get("noise_dbm", Config(scenario=config.scenario).noise_dbm)
    return _fill_unset_keys(config, drops.p_max_w, noise_dbm), drops


def _open_file(config: Config, fallback_limits: Mapping[str, float]) -> tuple[Config, ChannelOrigin]:
    assert config.channels
    request = ReadRequest.from_config(config)
    # A run's record has all three keys, and its `cells` were counted with its own users_per_cell.
    is_recorded = None not in (config.cells, config.access, config.association)
    if is_recorded or config.is_explicit("users_per_cell"):
        request = replace(request, users_per_cell=config.users_per_cell)
    file = open_channel_file(config.channels, request)
    p_max_w, noise_dbm = _resolve_limits(config, file, fallback_limits)
    is_square = isinstance(file, ChannelFile) and file.is_square
    if config.association == "cell" and not file.has_serving:
        raise PopaError(
            f"association=cell needs a variable `serving`, which {file.path} lacks; use strongest"
        )
    file_defaults = file.config_defaults if isinstance(file, ChannelFile) else {}
    config = _fill_unset_keys(
        config.fill_derived_values(axes=file.axes, unit=file.unit, variable=file.variable),
        p_max_w,
        noise_dbm,
        access=file_defaults.get("access", "simultaneous" if is_square else "scheduled"),
        association="cell" if file.has_serving else "strongest",
    )
    origin: ChannelOrigin
    if isinstance(file, ChannelFile):
        config = _apply_file_dimensions(config, file)
        origin = GainFileOrigin(file, config, p_max_w)
    else:
        if config.users_per_cell == 1 and not config.is_explicit("users_per_cell"):
            config = config.fill_derived_values(users_per_cell=MEASUREMENT_USERS_PER_CELL)
        origin = MeasurementDrops(file, config, p_max_w)
    if config.access == "one-band" and config.bands == 1:
        raise PopaError(f"access=one-band requires several bands, but {file.path} gives one")
    return config, origin


def _apply_file_dimensions(config: Config, file: ChannelFile) -> Config:
    """Return `config` with the users, bands, bandwidth and slot length of a file of gain matrices."""
    defaults = {"users_per_cell": 1, **file.config_defaults}
    if file.kind != "large-scale":
        defaults["bands"] = file.band_count
    elif file.band_count > 1:
        raise PopaError(
            t"{file.path} has {file.band_count} bands, but large-scale gains are the same in all bands. "
            t"If they include fading, name their first axis draw or slot in {Argument('axes')}."
        )
    if config.is_explicit("users_per_cell") and config.users_per_cell != defaults["users_per_cell"]:
        raise PopaError(
            f"users_per_cell must be {defaults['users_per_cell']} with {file.path}, which defines the users; "
            f"got {config.users_per_cell}"
        )
    if config.is_explicit("bands") and config.bands != defaults.get("bands", config.bands):
        raise PopaError(
            f"{file.path} holds fading in {file.band_count} band(s), so bands cannot be {config.bands}"
        )
    defaults.pop("access", None)
    return config.fill_derived_values(
        **{key: value for key, value in defaults.items() if not config.is_explicit(key)}
    )


def _resolve_limits(
    config: Config, file: ChannelFile | MeasurementDataset, fallback_limits: Mapping[str, float]
) -> tuple[np.ndarray, float | None]:
    """Return p_max_w [station] and noise_dbm: from the config, the file, the fallback or the scenario."""
    if config.scenario != "small-cell":
        fallback_limits = Config(scenario=config.scenario).to_dict() | dict(fallback_limits)
    p_max_w, noise_dbm = file.p_max_w, config.noise_dbm
    if config.p_max_dbm is not None:
        p_max_w = np.full(file.station_count, convert_dbm_to_watts(config.p_max_dbm))
    elif p_max_w is None and "p_max_dbm" in fallback_limits:
        p_max_w = np.full(file.station_count, convert_dbm_to_watts(fallback_limits["p_max_dbm"]))
    if noise_dbm is None:
        noise_dbm = fallback_limits.get("noise_dbm") if file.noise_w is None else _round_to_dbm(file.noise_w)
    is_missing = {"p_max_dbm": p_max_w is None, "noise_dbm": noise_dbm is None and config.snr_db is None}
    if missing := [Argument(key, "DBM") for key in is_missing if is_missing[key]]:
        raise PopaError(
            t"every SINR depends on the transmit power and the noise, and {file.path} does not state both. "
            t"Give {Message.join(' and ', missing)}. For example, a macro station sends 46 dBm, and the "
            t"noise in 20 MHz is about -92 dBm."
        )
    assert p_max_w is not None
    return p_max_w, noise_dbm


def _fill_unset_keys(config: Config, p_max_w: np.ndarray, noise_dbm: float | None, **defaults: Any) -> Config:
    """Return `config` with the station count, and with the limits and `defaults` for keys that are None."""
    if np.ptp(p_max_w) == 0:
        defaults["p_max_dbm"] = _round_to_dbm(p_max_w[0])
    if config.snr_db is None:
        defaults["noise_dbm"] = noise_dbm
    unset = {key: value for key, value in defaults.items() if getattr(config, key) is None}
    return config.fill_derived_values(**unset, cells=len(p_max_w))


def _resolve_noise(config: Config, origin: ChannelOrigin) -> Config:
    """Return `config` with the noise_dbm at which the median link has snr_db, if that key is set."""
    is_resolved = config.noise_dbm is not None and not config.is_explicit("noise_dbm")
    if config.snr_db is None or is_resolved:
        return config
    gain_count = config.bands * len(origin.p_max_w) * origin.user_count
    matrix_count = min(SNR_SAMPLE_LINK_COUNT // origin.user_count, SNR_SAMPLE_GAIN_COUNT // gain_count)
    sample = origin.sample_mean_gains(max(1, matrix_count))
    serving_gains = np.take_along_axis(sample.large_scale, sample.serving[:, None], axis=1)[:, 0]
    signal_w = np.median(serving_gains * origin.p_max_w[sample.serving])
    if not signal_w > 0:
        raise PopaError("snr_db cannot set the noise, as the median gain from a user's serving station is 0")
    noise_dbm = round(float(convert_watts_to_dbm(signal_w)) - config.snr_db, 2)
    if config.noise_dbm not in (None, noise_dbm):
        raise PopaError(f"snr_db sets the noise, here to {noise_dbm:g} dBm; give it or noise_dbm, not both")
    return config.fill_derived_values(noise_dbm=noise_dbm)


def _round_to_dbm(power_w: float) -> float:
    """Return `power_w` in dBm, without the round-off of the conversion."""
    return round(float(convert_watts_to_dbm(power_w)), 10)
