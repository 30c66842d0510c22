"""Moving users: their large-scale gains change, they fade at their own Doppler, and they hand over."""

import math
from collections.abc import Mapping

import numpy as np

import rust_channel as rc
from popa_tf.config import Config
from popa_tf.network import Network, Purpose
from popa_tf.sources.fading import FadingSource, create_fading
from popa_tf.sources.simulated.drops import ScenarioDrops
from popa_tf.sources.source import GainBatch

LIGHT_SPEED_KMH = 299_792_458 * 3.6
MAX_WARMUP_SLOT_COUNT = 4000


def compute_doppler_hz(speed_kmh: np.ndarray, carrier_hz: float) -> np.ndarray:
    return speed_kmh / LIGHT_SPEED_KMH * carrier_hz


class MobilityStream:
    """Moving users in `drops`. Episode e of stream i is on drop drops[i] + e × len(drops).

    With a `deployment_seed`, every episode repeats that deployment's trajectories, under new fading.
    """

    def __init__(
        self, scenario: ScenarioDrops, purpose: Purpose, seed: int, drops: range, deployment_seed: int | None
    ) -> None:
        config = self._config = scenario.config
        assert scenario.layout is not None and config.speed_kmh is not None
        self._drops, self._is_fixed = drops, deployment_seed is not None
        self._episodes = np.zeros(len(drops), np.int64)
        self.movement = rc.Movement(
            scenario.layout,
            len(drops),
            seed if deployment_seed is None else deployment_seed,
            speed_kmh=config.speed_kmh,
            slot_s=config.slot_s,
            reference_w=scenario.p_max_w,
            association=config.association or "cell",
            handover_db=config.handover_db,
            handover_s=config.handover_s,
            purpose="deployment" if self._is_fixed else purpose,
            first_drop=drops.start,
        )
        if self._is_fixed:
            for index in range(len(drops)):
                self.movement.renew(index, 0)
        self._unit_gains = np.ones((len(scenario.p_max_w), scenario.user_count), np.float32)
        self._fading = create_fading(
            config, self._repeat_unit_gains(), self._compute_doppler_hz(), purpose, seed, drops
        )

    def _repeat_unit_gains(self) -> np.ndarray:
        return np.broadcast_to(self._unit_gains, (len(self._drops), *self._unit_gains.shape))

    def _compute_doppler_hz(self) -> np.ndarray:
        return compute_doppler_hz(self.movement.speed_kmh, self._config.carrier_hz)

    @property
    def slot(self) -> int:
        return self._fading.slot

    @property
    def large_scale(self) -> np.ndarray:
        return self.movement.large_scale

    @property
    def serving(self) -> np.ndarray:
        return self.movement.serving

    def step(self, slot_count: int = 1) -> GainBatch:
        large_scale, serving = self.movement.step(slot_count)
        gains = self._fading.step(slot_count)
        gains *= large_scale[:, :, None]
        return GainBatch(gains, serving)

    def renew(self, index: int) -> None:
        self._episodes[index] += 1
        drop = self._drops[index] + int(self._episodes[index]) * len(self._drops)
        self.movement.renew(index, 0 if self._is_fixed else drop)
        self._fading.replace(self._unit_gains, index, doppler_hz=self._compute_doppler_hz()[index])

    def create_checkpoint(self) -> dict[str, np.ndarray]:
        return {
            "slot": np.array(self.slot),
            "memory": self._fading.memory,
            "episodes": self._episodes.copy(),
            "movement": self.movement.memory,
        }

    def restore_checkpoint(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._episodes[:], self.movement.memory = arrays["episodes"], arrays["movement"]
        self._fading.replace(self._repeat_unit_gains(), doppler_hz=self._compute_doppler_hz())
        self._fading.slot, self._fading.memory = int(arrays["slot"]), arrays["memory"]


class MobilitySource(FadingSource):
    """The source of a scenario with `speed_kmh`."""

    def __init__(
        self, scenario: ScenarioDrops, config: Config, network: Network, deployment_seed: int | None = None
    ) -> None:
        drops = scenario if deployment_seed is None else scenario.draw_deployment(deployment_seed)
        super().__init__(drops, config, network)
        self._scenario, self._deployment_seed = scenario, deployment_seed

    @property
    def rho(self) -> float:
        """The mean over the users' speeds."""
        config = self.config
        if config.fading == "none":
            return 1.0
        min_speed_kmh, max_speed_kmh = np.broadcast_to(np.array(config.speed_kmh), 2)
        dopplers_hz = compute_doppler_hz(np.linspace(min_speed_kmh, max_speed_kmh, 65), config.carrier_hz)
        return float(np.mean([rc.jakes_rho(doppler_hz, config.slot_s) for doppler_hz in dopplers_hz]))

    def _get_default_warmup_slot_count(self) -> int:
        """The warm-up exceeds the time to trigger, before which no user can hand over."""
        if self._scenario.fixed_serving is not None:
            return self.network.warmup_slots
        handover_slot_count = math.ceil(2 * self.config.handover_s / self.config.slot_s)
        return max(self.network.warmup_slots, min(handover_slot_count, MAX_WARMUP_SLOT_COUNT))

    def _open_stream(self, purpose: Purpose, seed: int, drops: range) -> MobilityStream:
        return MobilityStream(self._scenario, purpose, seed, drops, self._deployment_seed)
