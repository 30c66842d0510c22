"""Collection of rollouts: the stations of one network run an actor on training channels."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

import rust_channel as rc
from popa_tf.io.arrays import add_key_prefix, select_key_prefix
from popa_tf.network import Network
from popa_tf.policy import Policy
from popa_tf.sources.network_setup import NetworkSetup
from popa_tf.sources.training_streams import EpisodeScheduler


@dataclass(frozen=True)
class RolloutBatch:
    """One update's slots of one network, on parallel streams: the input of every learner."""

    network: Network
    gains: np.ndarray
    """[slot, stream, band, station, user]."""
    serving: np.ndarray
    """Each user's station, [slot, stream, user]."""
    rollout: rc.Rollout
    """Powers, SE and weights [slot, stream, ...], and either `state` or `decision_log`. The log's `slot` and
    `drop` are each decision's indices on the slot and stream axes."""
    final_state: np.ndarray | None
    """The state after the last slot, to bootstrap from. None with a decision log."""
    slot_indices: range
    """The slots' indices since training began. They continue from this network's previous batch."""
    episode_ends: np.ndarray
    """Whether the slot is the last of its episode, bool [slot, stream]. An end is a truncation."""


class RolloutCollector:
    """Collects rollouts from `config.streams` parallel channel streams of one network."""

    def __init__(self, setup: NetworkSetup, policy: Policy, record_decisions: bool) -> None:
        config = setup.config
        assert config.streams is not None
        self._setup, self._record_decisions = setup, record_decisions
        stream = setup.source.create_stream("train", config.seed, config.streams)
        self._scheduler = EpisodeScheduler(stream, config.streams, config.episode_slots)
        self._simulator = policy.create_simulator(setup.network, range(config.streams), config.seed, "train")

    def collect_rollout(self, actor: rc.Actor, target: rc.Actor | None) -> RolloutBatch:
        """Run `actor` for `config.rollout_slots` slots, with a soft update toward `target` after each."""
        config, is_consecutive = self._setup.config, self._setup.source.is_consecutive
        simulator, stream = self._simulator, self._scheduler.stream
        for stream_index in self._scheduler.restart_due_episodes():
            simulator.reset(stream_index)
        if not is_consecutive:
            simulator.reset()
        slot_indices = range(stream.slot, stream.slot + config.rollout_slots)
        slots = stream.step(config.rollout_slots)
        rollout = simulator.run(
            actor,
            slots.gains,
            slots.serving,
            keep_state=not self._record_decisions,
            record_decisions=self._record_decisions,
            target=target,
            tau=config.tau,
        )
        final_state = None if self._record_decisions else simulator.state
        # An independent draw is an episode of one slot. Other episodes restart only between rollouts.
        episode_ends = np.full(slots.gains.shape[:2], not is_consecutive)
        episode_ends[-1] |= self._scheduler.find_due_streams()
        return RolloutBatch(
            self._setup.network, slots.gains, slots.serving, rollout, final_state, slot_indices, episode_ends
        )

    def create_checkpoint(self) -> dict[str, np.ndarray]:
        channels = add_key_prefix("channels", self._scheduler.create_checkpoint())
        return channels | add_key_prefix("stations", self._simulator.memory)

    def restore_checkpoint(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._scheduler.restore_checkpoint(select_key_prefix("channels", arrays))
        self._simulator.memory = select_key_prefix("stations", arrays)
