"""Sampling the stations' decisions into a minibatch of fixed size, so that XLA compiles the update once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from popa_tf.training.rollouts import RolloutBatch


@dataclass(frozen=True)
class MinibatchSegment:
    """Some rows of one rollout's decision log, and their indices in the minibatch."""

    batch: RolloutBatch
    log_rows: np.ndarray
    indices: np.ndarray


@dataclass(frozen=True)
class Minibatch:
    """Arrays [row, ...]. With an actor for each link, row r belongs to link r modulo the number of links."""

    features: np.ndarray
    mask: np.ndarray
    """1 for a decision, and 0 for padding."""
    choice: np.ndarray
    """Rows with equal values compete for a user or a band. The value is the index of one of those rows."""
    prior: np.ndarray
    """Added to the actor's third output to give the score."""
    segments: list[MinibatchSegment]

    def compute_rewards(self, power_fractions: np.ndarray) -> np.ndarray:
        """Return the counterfactual rewards [row, K] of sending these fractions of full power [row, K].

        They are divided by the deviation of their network's advantages, so that all networks weigh equally.
        """
        rewards = np.zeros_like(power_fractions)
        for segment in self.segments:
            log = segment.batch.rollout.decision_log
            candidates_w = power_fractions[segment.indices] * log.limit_w[segment.log_rows, None]
            values = log.compute_counterfactual_rewards(segment.batch.gains, candidates_w, segment.log_rows)
            rewards[segment.indices] = values / (np.sqrt(values.var(axis=1).mean()) + 1e-12)
        return rewards


def sample_minibatch(
    batches: Sequence[RolloutBatch], row_count: int, agent_count: int, rng: np.random.Generator
) -> Minibatch:
    """Return `row_count` rows of the decision logs of `batches`, padded or sampled as needed."""
    input_count = batches[0].rollout.decision_log.features.shape[1]
    features = np.zeros((row_count, input_count), np.float32)
    mask, prior = np.zeros((2, row_count), np.float32)
    choice, segments, offset = np.arange(row_count, dtype=np.int32), [], 0
    # The smallest logs come first, so that larger ones can use the capacity that those leave.
    for index, batch in enumerate(sorted(batches, key=lambda batch: len(batch.rollout.decision_log))):
        log = batch.rollout.decision_log
        log_choice = log.choice
        if agent_count > 1:
            log_rows, indices = np.arange(len(log)), _interleave_links(log.user, agent_count)
        else:
            log_rows = _sample_choices(log_choice, (row_count - offset) // (len(batches) - index), rng)
            indices = offset + np.arange(len(log_rows))
        if len(log_rows):
            index_by_choice = np.zeros(log_choice.max() + 1, np.int32)
            index_by_choice[log_choice[log_rows]] = indices
            choice[indices], mask[indices] = index_by_choice[log_choice[log_rows]], 1
            features[indices], prior[indices] = log.features[log_rows], log.prior[log_rows]
            segments.append(MinibatchSegment(batch, log_rows, indices))
        offset += len(log_rows)
    return Minibatch(features, mask, choice, prior, segments)


def _sample_choices(choice: np.ndarray, capacity: int, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted indices of at most `capacity` rows. Rows with equal `choice` stay together."""
    if len(choice) <= capacity:
        return np.arange(len(choice))
    sizes = np.bincount(choice)
    order = rng.permutation(len(sizes))
    is_sampled = np.zeros(len(sizes), bool)
    is_sampled[order] = np.cumsum(sizes[order]) <= capacity
    return np.flatnonzero(is_sampled[choice])


def _interleave_links(links: np.ndarray, link_count: int) -> np.ndarray:
    """Return each decision's row: k × link_count + link for the k-th decision of a link."""
    order = np.argsort(links, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(links)) - np.searchsorted(links[order], links[order])
    return ranks * link_count + links
