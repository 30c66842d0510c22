"""The closed loop of schemes that choose powers in Python, one slot at a time."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

import rust_channel as rc
from popa_tf.schemes.scheme import Chunk, TransmissionResult


@dataclass(frozen=True)
class Slot:
    """The current slot of a batch of drops."""

    index: int
    gains: np.ndarray
    """The true gains [drop, band, station, user]. Only a scheme with `PERFECT_GLOBAL` CSI may read them."""
    serving: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class SlotLoop:
    """A `Runner` that calls `choose_powers` and steps the simulator in every slot."""

    simulator: rc.Network
    choose_powers: Callable[[rc.Network, Slot], np.ndarray]
    """Returns feasible powers in watts, [drop, band, user]."""

    def __call__(self, chunk: Chunk) -> TransmissionResult:
        slot_count, drop_count, band_count, _, user_count = chunk.gains.shape
        power_w = np.empty((slot_count, drop_count, band_count, user_count), np.float32)
        se, weights = np.empty((2, slot_count, drop_count, user_count), np.float32)
        for row, slot in enumerate(self._iter_slots(chunk)):
            weights[row] = slot.weights
            power_w[row] = self.choose_powers(self.simulator, slot)
            se[row] = self.simulator.step(slot.gains, power_w[row])
        # The simulator does not transmit to users that have no data.
        power_w *= weights[:, :, None] > 0
        return TransmissionResult(power_w, se, weights, self.simulator.queues)

    def iter_decision_times_s(self, chunk: Chunk) -> Iterator[float]:
        """Run the closed loop, and yield the seconds that `choose_powers` takes in each slot."""
        for slot in self._iter_slots(chunk):
            start_s = time.perf_counter()
            power_w = self.choose_powers(self.simulator, slot)
            yield time.perf_counter() - start_s
            self.simulator.step(slot.gains, power_w)

    def _iter_slots(self, chunk: Chunk) -> Iterator[Slot]:
        for index, gains, serving in zip(chunk.slots, chunk.gains, chunk.serving, strict=True):
            self.simulator.serving = serving
            self.simulator.measure(gains)
            yield Slot(index, gains, serving, self.simulator.weights)
