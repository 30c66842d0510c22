"""PPO's equations, as pure functions. The equation numbers are the paper's."""

from popa_tf.training.backend import distributions, tf


def create_action_distribution(
    outputs: tf.Tensor, spread: str, min_deviation: float
) -> distributions.TruncatedNormal:
    """Return the truncated normal on [0, 1] (eq. 17), of batch shape [..., 1], for actor outputs [..., k].

    The first output sets the location, and the second the "variance" or the "deviation", as `spread` says.
    The sigmoids and `min_deviation` keep both in the range in which TFP is accurate.
    """
    location, width = tf.split(tf.sigmoid(outputs[..., :2]), 2, axis=-1)
    deviation = tf.sqrt(min_deviation**2 + width) if spread == "variance" else min_deviation + 0.5 * width
    return distributions.TruncatedNormal(location, deviation, 0.0, 1.0)


def compute_returns(rewards: tf.Tensor, final_value: tf.Tensor, gamma: float) -> tf.Tensor:
    """Return the discounted returns (eq. 7) of `rewards` [T, ...], bootstrapped from `final_value` [...].

    G[t] = rewards[t] + gamma G[t + 1], with G[T] = final_value, as the end of a rollout is not terminal.
    """
    return tf.scan(lambda following, reward: reward + gamma * following, rewards, final_value, reverse=True)


def compute_gae(rewards: tf.Tensor, values: tf.Tensor, gamma: float, gae_lambda: float) -> tf.Tensor:
    """Return generalised advantage estimates (eq. 8) [T, ...] for rewards [T, ...], values [T + 1, ...]."""
    td_errors = rewards + gamma * values[1:] - values[:-1]
    return compute_returns(td_errors, tf.zeros_like(td_errors[0]), gamma * gae_lambda)


def subtract_mean_baseline(rewards: tf.Tensor) -> tf.Tensor:
    """Return the advantages [..., K] of K sampled actions: each one's reward minus their mean."""
    return rewards - tf.reduce_mean(rewards, axis=-1, keepdims=True)


def compute_log_choice_probabilities(scores: tf.Tensor, choice: tf.Tensor) -> tf.Tensor:
    """Return the log-softmax of `scores` [row] within each group of rows with equal `choice` [row]."""
    row_count = scores.shape[0]
    maxima = tf.math.unsorted_segment_max(scores, choice, row_count)
    shifted_scores = scores - tf.stop_gradient(tf.gather(maxima, choice))
    sums = tf.math.unsorted_segment_sum(tf.exp(shifted_scores), choice, row_count)
    return shifted_scores - tf.math.log(tf.gather(sums, choice))


def compute_clipped_objective(ratio: tf.Tensor, advantage: tf.Tensor, clip: float) -> tf.Tensor:
    """Return PPO's clipped surrogate (eq. 9 and 10) for each agent: [agent, sample, K] -> [agent]."""
    clipped_ratio = tf.clip_by_value(ratio, 1 - clip, 1 + clip)
    return tf.reduce_mean(tf.minimum(ratio * advantage, clipped_ratio * advantage), axis=(1, 2))


def compute_explained_variance(residuals: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Return 1 − Var(residuals) / Var(targets), where `residuals` are `targets` minus a baseline."""
    return 1 - tf.math.divide_no_nan(tf.math.reduce_variance(residuals), tf.math.reduce_variance(targets))
