"""Running a policy one slot at a time, for example inside another simulator."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import rust_channel as rc
from popa_tf.errors import PopaError
from popa_tf.policy.arguments import ARGUMENT_ERRORS, convert_to_popa_error
from popa_tf.policy.conditions import Level, OutsideTrainingWarning, TrainingConditions, compute_levels_db

MIN_LINK_COUNT = 16
"""The number of link samples needed to check the training conditions. They may come from several slots."""


class Session:
    """The stations of a policy. Create one with `Policy.session`, then call `decide` and `observe` in turn.

    Arrays have the shapes of `rc.Network`: gains [tx, rx] and powers [link] or, if the session was given
    `stations`, gains [band, station, user] and powers [band, user]. Gains are linear, and powers in watts.
    """

    def __init__(self, actor: rc.Actor, conditions: TrainingConditions, keywords: Mapping[str, Any]) -> None:
        """`keywords` are the arguments of `rc.Network`."""
        try:
            self.network = rc.Network(**keywords)
        except ARGUMENT_ERRORS as error:
            raise convert_to_popa_error(error) from None
        self._actor, self._conditions, self._keywords = actor, conditions, keywords
        self._p_max_w, self._noise_w = np.array(keywords["p_max_w"]), np.array(keywords["noise_w"])
        self._power_w: np.ndarray | None = None
        """The cached decision for the coming slot."""
        self._levels_db: np.ndarray | None = np.empty((len(Level), 0))
        """The levels observed so far; None once the training conditions have been checked."""

    def __getstate__(self) -> dict[str, Any]:
        # A copy repeats the decision, which also recomputes `state`.
        return vars(self) | {"_power_w": None}

    @property
    def state(self) -> np.ndarray:
        """Each link's inputs at its last turn, [..., link, input], for `Policy.act` and exported models.

        With delay_slots=0, they are based on the last slot's CSI until `decide` is given the gains.
        """
        self._compute_decision()
        return self.network.state

    def decide(self, gains: ArrayLike | None = None, serving: ArrayLike | None = None) -> np.ndarray:
        """Return the powers of the coming slot, after all its turns. They are full power until CSI arrives.

        Args:
            gains: The gains of the coming slot. Required with delay_slots=0, and invalid otherwise.
            serving: Each user's station [user], after a handover.
        """
        if self._keywords["delay_slots"]:
            if gains is not None:
                raise PopaError("decide takes gains only with delay_slots=0; pass them to observe instead")
        elif gains is None and (self.network.needs_measurement or serving is not None):
            raise PopaError("with delay_slots=0 stations decide on the current gains: call decide(gains)")
        try:
            if serving is not None:
                self.network.serving, self._power_w = np.asarray(serving), None
            if gains is not None:
                self.network.measure(gains)
                self._power_w = None
        except ARGUMENT_ERRORS as error:
            raise convert_to_popa_error(error) from None
        return self._compute_decision().copy()

    def observe(self, gains: ArrayLike, power_w: ArrayLike | None = None) -> np.ndarray:
        """Transmit one slot over `gains` at `power_w` (default: the decision), and measure it.

        Returns each link's spectral efficiency [..., link] in bit/s/Hz.
        """
        try:
            if self.network.needs_measurement:
                self.network.measure(gains)
                self._power_w = None  # Reading `state` may have cached a decision on the last slot's CSI.
            se = self.network.step(gains, self._compute_decision() if power_w is None else power_w)
        except ARGUMENT_ERRORS as error:
            raise convert_to_popa_error(error) from None
        self._power_w = None
        if self._levels_db is not None:
            self.check_conditions(np.asarray(gains))
        return se

    def check_conditions(self, gains: np.ndarray) -> None:
        """Accumulate `gains` up to `MIN_LINK_COUNT` links, then warn once if they are unlike training's."""
        keywords = self._keywords
        if self._levels_db is None or not gains.size:
            return
        gains = gains if keywords.get("stations") is None else gains[..., 0, :, :]
        levels_db = compute_levels_db(gains, self.network.serving, self._p_max_w, self._noise_w)
        self._levels_db = levels_db = np.hstack([self._levels_db, levels_db])
        if levels_db.shape[1] < MIN_LINK_COUNT:
            return
        self._levels_db = None
        objective, access, delay_slots = keywords["objective"], keywords["access"], keywords["delay_slots"]
        if mismatches := self._conditions.find_mismatches(levels_db, objective, access, delay_slots):
            message = f"this policy is far outside its training conditions: {'; '.join(mismatches)}"
            warnings.warn(message, OutsideTrainingWarning, stacklevel=3)

    def _compute_decision(self) -> np.ndarray:
        if self._power_w is None:
            try:
                self._power_w = self.network.decide(self._actor)
            except ARGUMENT_ERRORS as error:
                raise convert_to_popa_error(error) from None
        return self._power_w
