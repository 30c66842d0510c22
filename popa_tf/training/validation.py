"""Evaluation of a policy on fixed channels that are used neither for training nor for testing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from popa_tf.policy import Policy
from popa_tf.schemes.policy_scheme import PolicyScheme
from popa_tf.schemes.scoring import score_schemes
from popa_tf.sources.network_setup import NetworkSetup
from popa_tf.sources.source import EpisodeRequest, Episodes

SLOT_COUNT = 50
FEEDBACK_SLOT_COUNT = 200
"""The minimum for networks whose weights or queues depend on past rates."""


class ValidationResult(NamedTuple):
    mean_se: float
    """The mean over links, in bit/s/Hz."""
    utility: float
    """The value of the network's objective, by which the best policy is selected."""


@dataclass(frozen=True)
class Validator:
    """The validation episodes of one network."""

    setup: NetworkSetup
    episodes: Episodes

    @classmethod
    def from_setup(cls, setup: NetworkSetup) -> Self:
        config, network, source = setup.config, setup.network, setup.source
        drop_count = max(1, config.validation_drops * 16 // max(16, network.user_count * network.band_count))
        slot_count = max(FEEDBACK_SLOT_COUNT, network.warmup_slots) if network.has_feedback else SLOT_COUNT
        if source.has_finite_slots:
            # A file with few slots contributes more drops, and vice versa.
            available = source.create_episodes(EpisodeRequest("validation", config.seed))
            sample_count = 2 * drop_count * slot_count
            drop_count = min(available.drop_count, max(drop_count, sample_count // available.slot_count))
            slot_count = sample_count // drop_count
        request = EpisodeRequest("validation", config.seed, drop_count, slot_count)
        return cls(setup, source.create_episodes(request))

    def evaluate_policy(self, policy: Policy) -> ValidationResult:
        setup, scheme = self.setup, PolicyScheme("policy", policy)
        (score,) = score_schemes([scheme], setup, self.episodes, setup.config.seed, "validation")
        utility = setup.network.objective.compute_utility(score.user_results)
        return ValidationResult(float(score.link_se.mean()), utility)


def evaluate_on_networks(validators: Sequence[Validator], policy: Policy) -> ValidationResult:
    """Return the mean SE on the first network, and the mean of the utilities on all networks."""
    results = [validator.evaluate_policy(policy) for validator in validators]
    return ValidationResult(results[0].mean_se, float(np.mean([result.utility for result in results])))
