"""The learner for each value of the config keys `algorithm` and `credit`."""

from collections.abc import Callable

from popa_tf.training.learners.ddpg import Ddpg
from popa_tf.training.learners.learner import Learner
from popa_tf.training.learners.ppo import CounterfactualPpo, TeamPpo

LEARNERS: dict[tuple[str, str], Callable[..., Learner]] = {
    ("ppo", "team"): TeamPpo,
    ("ppo", "counterfactual"): CounterfactualPpo,
    ("ddpg", "team"): Ddpg,
}
"""Each takes the config, the initial policy, the training networks and a generator for initial weights."""
