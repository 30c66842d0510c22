"""The Gaussian interference channel: independent draws of exponential power gains with mean 1."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

import rust_channel as rc
from popa_tf.network import Network, Purpose
from popa_tf.sources.source import ChannelSource, EpisodeRequest, Episodes, GainBatch

DEFAULT_DRAW_COUNT, MIN_DRAW_COUNT = 10_000, 16
"""The default on ten links, as in the literature. Larger networks get the same total number of gains."""


class GaussianStream:
    """Parallel streams in which every slot is an independent draw."""

    large_scale = None

    def __init__(self, network: Network, purpose: Purpose, seed: int, drops: range) -> None:
        assert network.fixed_serving is not None
        self.serving = np.broadcast_to(network.fixed_serving, (len(drops), network.user_count))
        means = np.broadcast_to(np.float32(1), (len(drops), network.station_count, network.user_count))
        self._fading = rc.Fading(
            means, 0.0, seed, purpose=purpose, first_drop=drops.start, bands=network.band_count
        )

    @property
    def slot(self) -> int:
        return self._fading.slot

    def step(self, slot_count: int = 1) -> GainBatch:
        return GainBatch(
            self._fading.step(slot_count), np.broadcast_to(self.serving, (slot_count, *self.serving.shape))
        )

    def renew(self, index: int) -> None:
        """Do nothing, as every slot is a new draw."""

    def create_checkpoint(self) -> dict[str, np.ndarray]:
        return {"slot": np.array(self.slot)}

    def restore_checkpoint(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._fading.slot = int(arrays["slot"])


class GaussianSource(ChannelSource):
    """The source of the scenario `gaussian`. It scores drop_count × slot_count drops of one slot."""

    is_consecutive, has_finite_slots = False, True

    def __init__(self, network: Network) -> None:
        self._network = network

    def create_stream(self, purpose: Purpose, seed: int, stream_count: int) -> GaussianStream:
        return GaussianStream(self._network, purpose, seed, range(stream_count))

    def create_episodes(self, request: EpisodeRequest) -> Episodes:
        gain_shape = self._network.gain_shape
        default_count = np.clip(
            DEFAULT_DRAW_COUNT * 10**2 // math.prod(gain_shape), MIN_DRAW_COUNT, DEFAULT_DRAW_COUNT
        )
        draw_count = (request.drop_count or int(default_count)) * (request.slot_count or 1)
        return Episodes(
            drop_count=draw_count,
            gain_shape=gain_shape,
            is_consecutive=False,
            open_stream=partial(GaussianStream, self._network, request.purpose, request.seed),
            description=f"{draw_count:,} independent draws",
        )
