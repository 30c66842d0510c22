"""The interface between the controller and a learning algorithm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self, SupportsFloat

import numpy as np

from popa_tf.training.backend import keras, tf
from popa_tf.training.learners.mlp import StackedMlp
from popa_tf.training.rollouts import RolloutBatch

type UpdateTensors = tuple[tf.Tensor, list[tf.Tensor]]
"""The output of a compiled update: the metrics, and the actors' new weights."""


@dataclass(frozen=True)
class UpdateResult:
    reward: float
    """The mean reward of the update, for metrics.csv."""
    metrics: list[float]
    """One value for each of `Learner.metric_names`."""
    weights: tuple[np.ndarray, ...]
    """The actors' new weights, as in `Policy.weights`."""

    @classmethod
    def from_tensors(cls, reward: SupportsFloat, metrics: tf.Tensor, weights: Sequence[tf.Tensor]) -> Self:
        result = cls(float(reward), metrics.numpy().tolist(), tuple(tensor.numpy() for tensor in weights))
        validate_finite(np.array(result.metrics), *result.weights)
        return result


class Learner(Protocol):
    """A learning algorithm. `registry.LEARNERS` lists the implementations."""

    metric_names: tuple[str, ...]
    needs_decision_log: bool
    """Whether its rollouts must record the decisions of every turn, instead of each slot's final state."""
    actor: StackedMlp
    variables: dict[str, keras.Variable]
    """All of its state, by checkpoint key."""

    def update(self, batches: Sequence[RolloutBatch], rng: np.random.Generator) -> UpdateResult:
        """Explore and learn on one rollout of each of some networks, drawing randomness only from `rng`.

        Raises `FloatingPointError` if the actions, metrics or weights are not finite.
        """


def draw_seeds(rng: np.random.Generator) -> np.ndarray:
    """Return two seeds for TensorFlow's stateless random functions: for exploration, and for learning."""
    return rng.integers(2**31, size=(2, 2), dtype=np.int32)


def validate_finite(*arrays: np.ndarray) -> None:
    """Raise `FloatingPointError` on NaN or infinity. XLA removes TensorFlow's own numeric checks."""
    if not all(np.isfinite(array).all() for array in arrays):
        raise FloatingPointError
