"""Small-scale fading and bands on any large-scale drops."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

import rust_channel as rc
from popa_tf.config import Config
from popa_tf.network import Network, Purpose
from popa_tf.readers.summary import format_count
from popa_tf.sources.source import (
    ChannelSource,
    Deployment,
    DropSampler,
    EpisodeRequest,
    Episodes,
    GainBatch,
    TrainingStream,
)


def create_fading(
    config: Config,
    large_scale: np.ndarray,
    doppler_hz: float | np.ndarray,
    purpose: Purpose,
    seed: int,
    drops: range,
) -> rc.Fading:
    """Return the config's fading process on the mean gains `large_scale` [drop, station, user] of `drops`."""
    return rc.Fading(
        large_scale,
        seed=seed,
        purpose=purpose,
        first_drop=drops.start,
        bands=config.bands,
        model=config.fading,
        doppler_hz=doppler_hz,
        slot_s=config.slot_s,
    )


class FadingStream:
    """Fading on `drops`. Episode e of stream i is on drop drops[i] + e × len(drops)."""

    def __init__(
        self, sampler: DropSampler, config: Config, purpose: Purpose, seed: int, drops: range
    ) -> None:
        self._draw_drops, self._drops = partial(sampler.draw_drops, purpose, seed), drops
        self._is_fixed = isinstance(sampler, Deployment)
        self._episodes = np.zeros(len(drops), np.int64)
        batch = self._draw_drops(drops)
        self.large_scale, self.serving = batch.large_scale, batch.serving.astype(np.int64)
        self._fading = create_fading(config, batch.large_scale, config.doppler_hz, purpose, seed, drops)

    @property
    def slot(self) -> int:
        return self._fading.slot

    def step(self, slot_count: int = 1) -> GainBatch:
        serving = self.serving[None]
        if slot_count != 1:  # Environments step one slot at a time, for which broadcast_to is slow.
            serving = np.broadcast_to(serving, (slot_count, *self.serving.shape))
        return GainBatch(self._fading.step(slot_count), serving)

    def renew(self, index: int) -> None:
        self._set_episode(index, int(self._episodes[index]) + 1)

    def _set_episode(self, index: int, episode: int) -> None:
        if self._is_fixed or episode == self._episodes[index]:
            return
        if not self._episodes.any():
            self.large_scale = self.large_scale.copy()  # The first batch may be read-only, or shared.
        self._episodes[index] = episode
        drop = self._drops[index] + episode * len(self._drops)
        batch = self._draw_drops(range(drop, drop + 1))
        self._fading.replace(batch.large_scale, index)
        self.large_scale[index] = batch.large_scale[0]
        self.serving = self.serving.copy()  # Batches that `step` returned hold views of the old array.
        self.serving[index] = batch.serving[0]

    def create_checkpoint(self) -> dict[str, np.ndarray]:
        return {"slot": np.array(self.slot), "memory": self._fading.memory, "episodes": self._episodes.copy()}

    def restore_checkpoint(self, arrays: Mapping[str, np.ndarray]) -> None:
        for index, episode in enumerate(arrays["episodes"].tolist()):
            self._set_episode(index, episode)
        self._fading.slot, self._fading.memory = int(arrays["slot"]), arrays["memory"]


class FadingSource(ChannelSource):
    """Fading on an unlimited supply of drops, or on one deployment."""

    drops: DropSampler

    def __init__(self, drops: DropSampler, config: Config, network: Network) -> None:
        self.drops, self.config, self.network = drops, config, network

    @property
    def rho(self) -> float:
        config = self.config
        return 1.0 if config.fading == "none" else rc.jakes_rho(config.doppler_hz, config.slot_s)

    def create_stream(self, purpose: Purpose, seed: int, stream_count: int) -> TrainingStream:
        return self._open_stream(purpose, seed, range(stream_count))

    def _open_stream(self, purpose: Purpose, seed: int, drops: range) -> TrainingStream:
        return FadingStream(self.drops, self.config, purpose, seed, drops)

    def create_episodes(self, request: EpisodeRequest) -> Episodes:
        drop_count, slot_count = _resolve_sizes(self.network, request)
        warmup_slot_count = request.warmup_slot_count
        if warmup_slot_count is None:
            warmup_slot_count = self._get_default_warmup_slot_count()
        drops_text = format_count(drop_count, "unseen drop")
        if self.deployment is not None:
            drops_text = (
                f"{request.deployment_label}, with {format_count(drop_count, 'stream')} of unseen fading"
            )
        return Episodes(
            drop_count=drop_count,
            warmup_slot_count=warmup_slot_count,
            slot_count=slot_count,
            gain_shape=self.network.gain_shape,
            has_fixed_deployment=self.deployment is not None,
            open_stream=partial(self._open_stream, request.purpose, request.seed),
            description=format_description(drops_text, slot_count, warmup_slot_count),
        )

    def _get_default_warmup_slot_count(self) -> int:
        return self.network.warmup_slots


def format_description(drops_text: str, slot_count: int, warmup_slot_count: int) -> str:
    return f"{drops_text}, {slot_count:,} slots each after a warm-up of {warmup_slot_count}"


def _resolve_sizes(network: Network, request: EpisodeRequest) -> tuple[int, int]:
    """Return the drop and slot counts. By default they take about a second, in whole round-robin cycles."""
    user_count = network.user_count
    slot_count = 400 if network.has_feedback else 64
    if request.drop_count == 1:
        slot_count = 3200  # Its confidence interval comes from blocks of slots.
    if user_count <= 256:
        slot_count = math.ceil(slot_count / user_count) * user_count
    drop_count = (50 if network.has_feedback else 100) * 32**2 // max(32, user_count) ** 2
    return request.drop_count or int(np.clip(drop_count, 4, 100)), request.slot_count or slot_count
