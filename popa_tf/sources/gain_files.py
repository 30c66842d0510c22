"""A file of gain matrices as the origin of a network, and fading on the large-scale drops of such a file."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from popa_tf.config import Config
from popa_tf.errors import PopaError
from popa_tf.network import Network, Purpose
from popa_tf.readers import ChannelFile, ReadSummary
from popa_tf.sources.fading import FadingSource, format_description
from popa_tf.sources.origin import ChannelOrigin
from popa_tf.sources.source import Deployment, DropBatch, EpisodeRequest, Episodes, GainBatch
from popa_tf.splits import TrainingDataFingerprint
from popa_tf.splits.matrices import MatrixSplit


class GainFileOrigin(ChannelOrigin):
    """A trace, independent draws or large-scale drops, with the serving stations and the split."""

    def __init__(self, file: ChannelFile, config: Config, p_max_w: np.ndarray) -> None:
        self.file, self.split, self.p_max_w = file, MatrixSplit(file), p_max_w
        self.user_count, self.station_names, self.sites_m = file.user_count, file.station_names, file.sites_m
        self.has_fixed_links = file.is_square and config.association == "cell"
        if config.association == "cell" and file.serving is not None:
            serving, self.fixed_serving = file.serving, file.fixed_serving
        else:
            serving = file.find_strongest_stations(p_max_w)
            self.fixed_serving = serving[0] if (serving == serving[0]).all() else None
        self.serving = np.broadcast_to(serving, (file.slot_count, file.drop_count, file.user_count))
        self.unmeasured_slot_count = max(1, config.delay_slots)
        """The first slots of a trace, in which causal schemes know nothing yet. They are never scored."""

    @property
    def channels_hash(self) -> str:
        return self.file.compute_content_hash()

    def read_batch(self, slots: range, drops: np.ndarray) -> GainBatch:
        """Return `slots` of the drops with indices `drops`, with one read for each run of adjacent drops."""
        slot_slice = slice(slots.start, slots.stop)
        edges = [0, *(np.flatnonzero(np.diff(drops) != 1) + 1), len(drops)]
        drop_slices = [slice(drops[start], drops[stop - 1] + 1) for start, stop in pairwise(edges)]
        blocks = [self.file.read_gains(slot_slice, drop_slice) for drop_slice in drop_slices]
        gains = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
        return GainBatch(gains, self.serving[slot_slice, drops].astype(np.int64, copy=False))

    def sample_mean_gains(self, matrix_count: int) -> DropBatch:
        file = self.file
        drop_count = min(file.drop_count, matrix_count)
        slot_count = np.clip(file.slot_count - self.unmeasured_slot_count, 1, matrix_count // drop_count)
        batch = self.read_batch(range(slot_count), np.arange(drop_count))
        gains = batch.gains.mean(axis=2).reshape(-1, file.station_count, file.user_count)
        return DropBatch(gains, batch.serving.reshape(-1, file.user_count))

    def draw_deployment(self, deployment_seed: int) -> Deployment:
        batch = self.read_batch(range(1), np.array([self._get_deployment_drop(deployment_seed)]))
        return self._create_deployment(DropBatch(batch.gains[0, :, 0], batch.serving[0]))

    def summarize_files(self, network: Network) -> tuple[ReadSummary, ...]:
        return (self.file.summarize(network.p_max_w, network.noise_w),)

    def compute_fingerprint(self, deployment_seed: int | None = None) -> TrainingDataFingerprint:
        if deployment_seed is None:
            return self.split.compute_fingerprint()
        drop = self._get_deployment_drop(deployment_seed)
        return TrainingDataFingerprint.from_gain_file(self.file, 1, range(drop, drop + 1))

    def is_deployment_seen(self, fingerprint: TrainingDataFingerprint, deployment_seed: int) -> bool:
        return bool(self.split.find_seen_matrices(fingerprint)[0, self._get_deployment_drop(deployment_seed)])

    def _get_deployment_drop(self, deployment_seed: int) -> int:
        if 1 < self.file.drop_count <= deployment_seed:
            raise PopaError(
                f"deployment_seed is the index of a drop in {self.file.path}, so it must be from 0 to "
                f"{self.file.drop_count - 1:,}; got {deployment_seed}"
            )
        return deployment_seed % self.file.drop_count


class FileDrops:
    """Cycles through `drop_indices` of a large-scale file, or by default through each purpose's split."""

    def __init__(self, origin: GainFileOrigin, drop_indices: np.ndarray | None = None) -> None:
        self._origin, self._drop_indices = origin, drop_indices

    def draw_drops(self, purpose: Purpose, seed: int, drops: range) -> DropBatch:
        pool = self._origin.split.get_ranges(purpose)[1] if self._drop_indices is None else self._drop_indices
        # An environment starts each episode with a new seed, and must not always get the first drop.
        offset = seed % len(pool) if purpose == "train" else 0
        batch = self._origin.read_batch(
            range(1), np.array([pool[(offset + drop) % len(pool)] for drop in drops])
        )
        return DropBatch(batch.gains[0, :, 0], batch.serving[0])


class LargeScaleFileSource(FadingSource):
    """Fading on the drops of a large-scale file."""

    has_finite_drops = True

    def __init__(self, origin: GainFileOrigin, config: Config, network: Network) -> None:
        super().__init__(FileDrops(origin), config, network)
        self._origin = origin

    def create_episodes(self, request: EpisodeRequest) -> Episodes:
        region = self._origin.split.select_region(request.purpose, request.held_out)
        drops = region.drops[: request.drop_count]
        # A repeated drop adds fading to validate on, but it is not an independent sample to score.
        if request.drop_count is None or request.purpose != "validation":
            request = replace(request, drop_count=len(drops))
        source = FadingSource(FileDrops(self._origin, region.drops), self.config, self.network)
        episodes = source.create_episodes(request)
        text = (
            f"drops {drops[0]:,} to {drops[-1]:,}" if np.ptp(drops) < len(drops) else f"{len(drops):,} drops"
        )
        text += f" of {self._origin.file.path.name} with unseen fading{region.format_reason()}"
        return replace(
            episodes, description=format_description(text, episodes.slot_count, episodes.warmup_slot_count)
        )
