"""Drops whose users are drawn from the points of a radio map, or from measurement reports."""

import zlib
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from popa_tf.config import Config
from popa_tf.errors import Argument, PopaError
from popa_tf.network import Network, Purpose, RateModel, convert_dbm_to_watts
from popa_tf.readers import MeasurementDataset, ReadSummary
from popa_tf.readers.measurements.radio_map import RadioMapGains
from popa_tf.readers.summary import format_count
from popa_tf.sources.fading import FadingSource, format_description
from popa_tf.sources.origin import ChannelOrigin
from popa_tf.sources.source import Deployment, DropBatch, EpisodeRequest, Episodes
from popa_tf.splits import TrainingDataFingerprint
from popa_tf.splits.measurements import PointSplit

VARIANCE_SAMPLE_GAIN_COUNT = 1 << 20


class MeasurementDrops(ChannelOrigin):
    """A drop has `users_per_cell` users for each station, drawn uniformly from the dataset's points.

    A cell that holds more of the points therefore gets more of the users, and a cell may get none.
    """

    def __init__(self, dataset: MeasurementDataset, config: Config, p_max_w: np.ndarray) -> None:
        self.file, self.p_max_w, self._association = dataset, p_max_w, config.association
        self.user_count = dataset.station_count * config.users_per_cell
        self.sites_m, self.station_names = dataset.sites_m, dataset.station_names
        is_covered = _find_covered_points(dataset, config, p_max_w)
        self.split = PointSplit(dataset, is_covered)
        self._pools: dict[Purpose, np.ndarray] = {}
        self._coverage_notes = []
        if uncovered_count := int((~is_covered).sum()):
            reason = f"an SNR under cover_snr_db, {config.cover_snr_db:g} dB, from every station"
            if not all(len(self.split.get_points(purpose)) for purpose in ("train", "validation", "test")):
                raise PopaError(
                    t"{uncovered_count:,} of the {len(is_covered):,} points of {dataset.path} have {reason}, "
                    t"which leaves too few. Check {Argument('unit')}, {Argument('p_max_dbm')} and "
                    t"{Argument('noise_dbm')}, or lower cover_snr_db."
                )
            self._coverage_notes.append(
                f"{format_count(uncovered_count, 'point')} with a path "
                f"({uncovered_count / len(is_covered):.0%}) get no users, for {reason}."
            )

    @property
    def channels_hash(self) -> str:
        return self.split.content_hash

    def replace_pool(self, purpose: Purpose, points: np.ndarray) -> Self:
        """Return a copy that draws the users for `purpose` from the point indices `points`."""
        drops = copy(self)
        drops._pools = {purpose: points}
        return drops

    def draw_drops(self, purpose: Purpose, seed: int, drops: range) -> DropBatch:
        if purpose not in self._pools:
            self._pools[purpose] = self.split.get_points(purpose)
        pool, points = self._pools[purpose], self.file.points
        rngs = (np.random.default_rng([seed, zlib.crc32(purpose.encode()), drop]) for drop in drops)
        users = np.array(
            [rng.choice(pool, self.user_count, replace=len(pool) < self.user_count) for rng in rngs]
        )
        large_scale = np.stack([points.gains.get_gains(drop_users).T for drop_users in users])
        if self._association == "cell" and points.serving is not None:
            serving = points.serving[users].astype(np.int64)
        else:
            serving = self._find_strongest_stations(large_scale)
        users_m = None if points.positions_m is None else points.positions_m[users]
        return DropBatch(np.ascontiguousarray(large_scale), serving, users_m)

    def sample_mean_gains(self, matrix_count: int) -> DropBatch:
        return self.draw_drops("user", 0, range(matrix_count))

    def draw_deployment(self, deployment_seed: int) -> Deployment:
        return self._create_deployment(self.draw_drops("deployment", deployment_seed, range(1)))

    def summarize_files(self, network: Network) -> tuple[ReadSummary, ...]:
        notes = (*self._coverage_notes, self.split.format_summary())
        return (self.file.summarize(network.p_max_w, network.noise_w, self.split.get_points("user"), notes),)

    def compute_fingerprint(self, deployment_seed: int | None = None) -> TrainingDataFingerprint | None:
        return self.split.compute_fingerprint() if deployment_seed is None else None

    def is_deployment_seen(self, fingerprint: TrainingDataFingerprint, deployment_seed: int) -> bool:
        return bool(self.split.find_seen_points(fingerprint, self.split.get_points("deployment")).any())


class MeasurementSource(FadingSource):
    """Fading on `MeasurementDrops`. It scores on the test points that no learner saw in a copy."""

    drops: MeasurementDrops

    def create_episodes(self, request: EpisodeRequest) -> Episodes:
        dataset, split, user_count = self.drops.file, self.drops.split, self.network.user_count
        points = split.select_points(request.purpose, request.held_out)
        source = FadingSource(self.drops.replace_pool(request.purpose, points), self.config, self.network)
        episodes = source.create_episodes(request)
        noun = "point" if dataset.kind == "map" else "report"
        pool_text = format_count(len(points), f"held-out {noun}" if split.assignment else noun)
        text = f"{format_count(episodes.drop_count, 'drop')} of {user_count:,} users from {pool_text}"
        return replace(
            episodes,
            description=format_description(
                f"{text} of {dataset.path.name}", episodes.slot_count, episodes.warmup_slot_count
            ),
            user_reuse=episodes.drop_count * user_count / self._estimate_effective_sample_size(points),
        )

    def _estimate_effective_sample_size(self, points: np.ndarray) -> float:
        """Return how many independent points would estimate a mean as precisely as the correlated `points`.

        It is the variance of a point's SE at full power, over the cluster-robust variance of their mean.
        """
        dataset, assignment = self.drops.file, self.drops.split.assignment
        if assignment is None:
            return len(points)
        sample = points[:: max(1, len(points) * dataset.station_count // VARIANCE_SAMPLE_GAIN_COUNT)]
        received_w = np.sort(dataset.points.gains.get_gains(sample) * self.network.p_max_w, axis=1)
        sinr = received_w[:, -1] / (received_w[:, :-1].sum(axis=1) + self.network.noise_w)
        se = RateModel().compute_expected_rate(sinr)
        sums = np.bincount(np.unique(assignment.clusters[sample], return_inverse=True)[1], se - se.mean())
        if len(sums) == 1:
            return 1.0
        variance_of_mean = np.sum(sums**2) / len(se) ** 2 * len(sums) / (len(sums) - 1)
        return (
            float(np.clip(se.var() / variance_of_mean, 1, len(points))) if variance_of_mean else len(points)
        )


def _find_covered_points(dataset: MeasurementDataset, config: Config, p_max_w: np.ndarray) -> np.ndarray:
    """Return the points of a map at which some station reaches cover_snr_db. All reports are covered."""
    gains = dataset.points.gains
    if not isinstance(gains, RadioMapGains) or config.cover_snr_db is None:
        return np.ones(dataset.points.count, bool)
    strongest_w = gains.compute_strongest_power_w(p_max_w)
    if config.snr_db is None:
        noise_w = convert_dbm_to_watts(config.noise_dbm)
    else:
        noise_w = np.median(strongest_w) / 10 ** (config.snr_db / 10)
    return strongest_w >= noise_w * 10 ** (config.cover_snr_db / 10)
