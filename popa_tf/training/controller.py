"""The training loop of section 4.1: collect rollouts, update the learner, and keep the best policy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from popa_tf.io.arrays import add_key_prefix, select_key_prefix
from popa_tf.policy import Policy
from popa_tf.training.backend import DEVICE, tf
from popa_tf.training.learners.registry import LEARNERS
from popa_tf.training.mixture import NETWORKS_PER_UPDATE
from popa_tf.training.rollouts import RolloutBatch, RolloutCollector
from popa_tf.training.validation import Validator, evaluate_on_networks


class Controller:
    """Trains `policy` on the network of each of `validators`. The first one has the run's config."""

    def __init__(self, validators: Sequence[Validator], policy: Policy, rng: np.random.Generator) -> None:
        setups = [validator.setup for validator in validators]
        self._validators, self._config = validators, setups[0].config
        create_learner = LEARNERS[self._config.algorithm, self._config.credit]
        with tf.device(DEVICE):
            self._learner = create_learner(self._config, policy, [setup.network for setup in setups], rng)
        record_decisions = self._learner.needs_decision_log
        self._collectors = [RolloutCollector(setup, policy, record_decisions) for setup in setups]
        self.best_policy = self._latest_policy = policy
        self._station_actor = policy.create_actor()
        self._validation_se, self._best_utility = evaluate_on_networks(validators, policy)
        self.metric_names = ("update", "reward", "validation_se", "validated", *self._learner.metric_names)
        self.metric_rows: list[list[float]] = []

    def run_update(self) -> dict[str, float]:
        """Run one update, and return its row of metrics. Raises `FloatingPointError` on divergence."""
        config, number = self._config, len(self.metric_rows) + 1
        batches = self._collect_rollouts(number)
        with tf.device(DEVICE):
            result = self._learner.update(batches, np.random.default_rng([config.seed, number]))
        self._latest_policy = replace(self.best_policy, weights=result.weights)
        if is_validated := number % config.validate_every == 0 or number == config.updates:
            self._validation_se, utility = evaluate_on_networks(self._validators, self._latest_policy)
            if utility > self._best_utility:
                self.best_policy, self._best_utility = self._latest_policy, utility
        row = [number, result.reward, self._validation_se, int(is_validated), *result.metrics]
        self.metric_rows.append(row)
        return dict(zip(self.metric_names, row, strict=True))

    def _collect_rollouts(self, update_number: int) -> list[RolloutBatch]:
        """Run the next networks in round-robin order. Their actor tracks the best or the latest policy."""
        count = min(NETWORKS_PER_UPDATE, len(self._collectors))
        indices = (update_number * count + np.arange(count)) % len(self._collectors)
        target = (self.best_policy if self._config.follow == "best" else self._latest_policy).actor
        actors = (target, None) if self._config.tau == 1 else (self._station_actor, target)
        return [self._collectors[index].collect_rollout(*actors) for index in indices]

    def create_checkpoint(self) -> dict[str, np.ndarray]:
        """Return everything that the next update depends on, as named arrays."""
        learner = {name: variable.numpy() for name, variable in self._learner.variables.items()}
        arrays = {
            "rows": np.reshape(self.metric_rows, (-1, len(self.metric_names))),
            "scores": np.array([self._validation_se, self._best_utility]),
            "local_actor": self._station_actor.memory,
            **add_key_prefix("best", self.best_policy.to_arrays()),
            **add_key_prefix("learner", learner),
        }
        for index, collector in enumerate(self._collectors):
            arrays |= add_key_prefix(f"network_{index}", collector.create_checkpoint())
        return arrays

    def restore_checkpoint(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Continue from a checkpoint. This controller must have been created with its best policy.

        The saved utility is ignored, because the version that wrote it may have defined it differently.
        """
        self.metric_rows, self._validation_se = arrays["rows"].tolist(), float(arrays["scores"][0])
        self._station_actor.memory = arrays["local_actor"]
        for index, collector in enumerate(self._collectors):
            collector.restore_checkpoint(select_key_prefix(f"network_{index}", arrays))
        with tf.device(DEVICE):
            for name, variable in self._learner.variables.items():
                variable.assign(arrays[f"learner/{name}"])
            weights = tuple(tensor.numpy() for tensor in self._learner.actor.export_weights())
        self._latest_policy = replace(self.best_policy, weights=weights)
