"""What all environments share: the network, and the definition of observations, actions and rewards."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from gymnasium.spaces import Box

import rust_channel as rc
from popa_tf.config import Config, ConfigLike, get_overrides, validate_choice, validate_integer
from popa_tf.errors import PopaError
from popa_tf.policy.arguments import ARGUMENT_ERRORS, convert_to_array, convert_to_popa_error
from popa_tf.policy.observation import ObservationConfig, list_local_inputs
from popa_tf.policy.scaling import compute_input_scaling, create_codec_actor
from popa_tf.schemes.user_scheme import INTERFERER_COUNT, UserScheme, View
from popa_tf.sources.training_streams import create_training_setup, sample_training_gains

Reward = Literal["team", "difference"]
DEFAULT_EPISODE_SLOTS, MAX_EPISODE_SLOTS = 100, 10**9
VIEW_INPUTS = {len(names := list_local_inputs(INTERFERER_COUNT, weight)): names for weight in (False, True)}
"""The inputs of a scheme's default `view.state`, which has no names, by their count."""


class EnvDefinition:
    """The decision process of an environment, on training channels. It is each environment's `batch`.

    Observation: each link's state (eq. 14, or the inputs that `config` selects), standardised.
    Action: a number for each link, clipped to [0, 1] and mapped to watts by `power_decades`. The powers are
    then projected onto the access rule. Unless the network is square, both have a band axis before the link.
    Reward: for each link, eq. 16 ("team"), or the weighted sum rate minus its value with that link silent
    ("difference").
    Episode: uncontrolled slots until the stations have CSI, then `episode_slots` steps, then a truncation.
    Each episode has new fading and, unless the deployment is fixed, a new drop.
    """

    def __init__(
        self, config: ConfigLike, reward: Reward, episode_slots: int | None, render_mode: None = None
    ) -> None:
        validate_choice("reward", reward, ("team", "difference"))
        if render_mode is not None:
            raise PopaError(f"render_mode must be None, as rendering is not supported; got {render_mode!r}")
        overrides = get_overrides(config)
        if episode_slots is None:
            episode_slots = overrides.get("episode_slots", DEFAULT_EPISODE_SLOTS) or MAX_EPISODE_SLOTS
        validate_integer("episode_slots", episode_slots, 1, MAX_EPISODE_SLOTS)
        self.reward, self.episode_slots = reward, episode_slots
        self.setup = create_training_setup(Config(**overrides | {"episode_slots": episode_slots}))
        config, network = self.setup.config, self.setup.network
        self.network, self.links = network, network.user_count
        self.action_shape = (self.links,) if network.is_square else (network.band_count, self.links)
        observation, sample = ObservationConfig.from_config(config), sample_training_gains(self.setup)
        scaling = compute_input_scaling(network, observation, config.scale_free, sample, 1.0)
        self.inputs, self.input_count = observation.inputs, len(observation.inputs)
        self.codec = create_codec_actor(
            network, self.inputs, config.scale_free, scaling, config.power_decades
        )
        # An environment's links all decide at once.
        self.observation_keywords = replace(observation, turns=1, passes=1, start_share=None).to_keywords()
        self._fingerprint = self.setup.compute_fingerprint()
        self._constraints = network.create_simulator(range(1), 0, "test", interferers=0)
        """A simulator that is never stepped, and only projects powers."""

    def spaces(self, *shape: int) -> tuple[Box, Box]:
        """Return the observation space [*shape, input] and the action space [*shape], by default [1]."""
        observation_space = Box(-rc.INPUT_BOUND, rc.INPUT_BOUND, (*shape, self.input_count), np.float32)
        return observation_space, Box(0, 1, shape or (1,), np.float32)

    def observe(self, state: np.ndarray) -> np.ndarray:
        """Return the observations for unscaled states [..., link, input], such as a scheme's `view.state`."""
        state = convert_to_array("state", state)
        if state.shape[-2:] != (self.links, self.input_count):
            raise PopaError(
                f"state must be [..., {self.links} links, {self.input_count} inputs]; got shape "
                f"{state.shape}. Score the agent with batch.scheme, on its environment's network."
            )
        view_inputs = VIEW_INPUTS.get(self.input_count, self.inputs)
        if view_inputs != self.inputs:
            raise PopaError(
                f"this environment's inputs are {', '.join(self.inputs)}, but those of view.state are "
                f"{', '.join(view_inputs)}. Score the agent with batch.scheme."
            )
        try:
            return self.codec.features(state)
        except ARGUMENT_ERRORS as error:
            raise convert_to_popa_error(error) from None

    def watts(self, actions: np.ndarray, view: View | None = None) -> np.ndarray:
        """Return the powers in watts for actions [drop, *action_shape], which a scheme can return.

        The scheme's `view` is required unless the network is square.
        """
        leading_shape = convert_to_array("actions", actions).shape[: -len(self.action_shape)]
        actions = validate_actions(actions, (*leading_shape, *self.action_shape))[..., None]
        validate_finite_actions(actions)
        if self.network.is_square:
            return self.codec.watts(actions)[..., 0]
        if not isinstance(view, View):
            raise PopaError("the powers depend on the association and the queues: call watts(actions, view)")
        return self.project_actions(actions, view.serving, view.weights)

    def scheme(self, act: Callable[[np.ndarray], Any], name: str = "agent") -> UserScheme:
        """Return an agent as a scheme for `compare`, which holds out the data that this environment uses.

        `act` maps observations [drop, *action_shape, input] to actions [drop, *action_shape].
        """
        if not callable(act):
            raise PopaError(f"act must be a function from observations to actions; got {act!r}")
        decide, seen = partial(self._decide_powers, act), (self._fingerprint,) if self._fingerprint else ()
        return UserScheme(name, "local", decide, observation=self.observation_keywords, training_data=seen)

    def _decide_powers(self, act: Callable[[np.ndarray], Any], view: View) -> np.ndarray:
        if view.state.shape[1:-1] != self.action_shape:
            raise PopaError(f"the agent's actions have shape {self.action_shape}; compare on its own network")
        actions = act(self.codec.features(view.state))
        return self.watts(validate_actions(actions, (len(view.state), *self.action_shape)), view)

    def project_actions(
        self, actions: np.ndarray, serving: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray:
        """Return feasible powers [drop, band, user] in watts. Users with a weight of 0 get none."""
        limits_w = self.network.p_max_w.astype(np.float32)[serving]
        if weights is not None:
            limits_w[weights == 0] = 0
        power_w = self.codec.shares(actions)[..., 0] * limits_w[:, None]
        # The simulator holds a fixed association already, and is faster without one for each drop.
        is_fixed = self.network.fixed_serving is not None
        return self._constraints.project_powers(power_w, None if is_fixed else serving)


def validate_actions(actions: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return a user's `actions` as float32 of `shape`. They may be flat, or differ in axes of size 1."""
    try:
        array = np.asarray(actions, np.float32)
        if array.shape == shape:
            return array
        if array.squeeze().shape in (array.reshape(shape).squeeze().shape, (array.size,)):
            return array.reshape(shape)
    except ARGUMENT_ERRORS:
        pass
    actual = getattr(actions, "shape", type(actions).__name__)
    raise PopaError(f"actions must be numbers of shape {shape}; got {actual}")


def validate_finite_actions(actions: np.ndarray) -> None:
    if not np.isfinite(actions).all():
        raise PopaError("actions must be numbers from 0 to 1; got NaN or infinity")


def validate_seed(seed: object) -> int | None:
    """Return `seed` as a Python int, or None."""
    if seed is None:
        return None
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise PopaError(f"seed must be a non-negative integer or None; got {seed!r}")
    return int(seed)
