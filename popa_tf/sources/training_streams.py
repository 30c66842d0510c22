"""Gains for learners: the setup that they train on, and the schedule of their episodes."""

import math
from collections.abc import Mapping

import numpy as np

from popa_tf.config import Config
from popa_tf.errors import Argument, PopaError
from popa_tf.sources.network_setup import NetworkSetup, create_network_setup
from popa_tf.sources.source import GainBatch, TrainingStream

SAMPLE_GAIN_COUNT = 1 << 24


def create_training_setup(config: Config) -> NetworkSetup:
    """Return the setup of a run or an environment: one deployment, unless it redraws or a file has many."""
    setup = create_network_setup(config, use_deployment_seed=False)
    if not setup.source.is_consecutive and config.delay_slots:
        raise PopaError(
            t"{config.channels or config.scenario} holds independent draws, but with delay_slots="
            t"{config.delay_slots} stations decide from an earlier slot. Give {Argument('delay_slots', 0)}, "
            t"or use a trace (axis slot) or large-scale gains (axis drop)."
        )
    uses_all_drops = setup.source.has_finite_drops and not config.is_explicit("deployment_seed")
    return setup if config.redraw or uses_all_drops else setup.fix_deployment()


class EpisodeScheduler:
    """Restarts each stream every `episode_slots` (0: never), staggered so that episode ages are mixed."""

    def __init__(self, stream: TrainingStream, stream_count: int, episode_slots: int) -> None:
        self.stream, self._episode_slots = stream, episode_slots
        self._episodes = np.zeros(stream_count, np.int64)

    def _compute_episodes(self, slot: int) -> np.ndarray:
        """Return the index of each stream's episode at `slot`."""
        stream_count, length = len(self._episodes), self._episode_slots
        return (
            (slot + np.arange(stream_count) * length // stream_count) // length if length else self._episodes
        )

    def find_due_streams(self) -> np.ndarray:
        """Return which streams the next `restart_due_episodes` restarts: bool [stream]."""
        return self._compute_episodes(self.stream.slot) != self._episodes

    def restart_due_episodes(self) -> list[int]:
        """Start a new episode in each stream whose episode has ended, and return their indices."""
        indices = np.flatnonzero(self.find_due_streams()).tolist()
        self._episodes = self._compute_episodes(self.stream.slot)
        for index in indices:
            self.stream.renew(index)
        return indices

    def create_checkpoint(self) -> dict[str, np.ndarray]:
        return self.stream.create_checkpoint() | {"begun": self._episodes}

    def restore_checkpoint(self, arrays: Mapping[str, np.ndarray]) -> None:
        # Format 1 saved only `slot` and `memory`, which determine the episodes.
        self._episodes = arrays["begun"] if "begun" in arrays else self._compute_episodes(int(arrays["slot"]))
        self.stream.restore_checkpoint({"episodes": self._episodes, **arrays})


def sample_training_gains(setup: NetworkSetup) -> GainBatch:
    """Return up to 100 slots of up to 64 training streams, whose peak SNR has been validated."""
    network = setup.network
    stream_count = int(np.clip(1024 // network.user_count, 1, 64))
    slot_count = int(np.clip(SAMPLE_GAIN_COUNT // (stream_count * math.prod(network.gain_shape)), 2, 100))
    sample = setup.source.create_stream("train", setup.config.seed, stream_count).step(slot_count)
    network.validate_peak_snr(sample.gains)
    return sample
