"""Train a Keras model of your own on counterfactual rewards, and score it against the baselines."""

import sys

import keras
import numpy as np
import tensorflow as tf

import popa_tf
import rust_channel as rc

LINK_COUNT, DROP_COUNT, P_MAX_W, NOISE_W = 16, 32, 1.0, 10**-17.4
INPUTS = [
    "own_rate",
    "cleared_rate",
    "price",
    "loss_now",
    "net_rate",
    "net_rate_at_tenth",
    "largest_rival_rate",
]
LEVELS_W = P_MAX_W * np.float32([0, 0.001, 0.01, 0.1, 0.3, 1])

# This model picks one of a few power levels. Any model from a link's state to its power can replace it.
model = keras.Sequential(
    [keras.Input((None, len(INPUTS))), keras.layers.Dense(32, "gelu"), keras.layers.Dense(len(LEVELS_W))]
)
optimiser = keras.optimizers.Adam(0.01)
compute_logits = tf.function(lambda state: model(tf.asinh(state)))


def create_network(drop_count: int) -> rc.Network:
    return rc.Network(
        LINK_COUNT, P_MAX_W, NOISE_W, drops=drop_count, inputs=INPUTS, report_neighbours=12, rho=None
    )


def choose_powers(network: rc.Network) -> np.ndarray:
    return LEVELS_W[np.argmax(compute_logits(network.state), axis=-1)]


@tf.function
def update_model(state: tf.Tensor, rewards: tf.Tensor) -> None:
    """Take one gradient step on each link's expected advantage, with an entropy bonus."""
    advantage = rewards - tf.reduce_mean(rewards, axis=-1, keepdims=True)
    with tf.GradientTape() as tape:
        log_probabilities = tf.nn.log_softmax(compute_logits(state))
        loss = -tf.reduce_mean(
            tf.exp(log_probabilities) * (LINK_COUNT * advantage - 0.05 * log_probabilities)
        )
    optimiser.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)


for episode in range(int(sys.argv[1]) if len(sys.argv) > 1 else 20):
    network = create_network(DROP_COUNT)
    fading = rc.Fading(
        rc.hex_drops(LINK_COUNT, DROP_COUNT, seed=episode).large_scale, rc.jakes_rho(10, 0.02), episode
    )
    network.step(fading.step()[0], P_MAX_W)
    for gains in fading.step(slots=50):
        power_w = choose_powers(network)
        # The team reward if one link sent each power level while the others kept their powers.
        update_model(network.state, rc.counterfactual_rewards(gains, power_w, LEVELS_W, NOISE_W))
        network.step(gains, power_w)


@popa_tf.scheme(sees="past", name="own_model")
def run_own_model(view: popa_tf.View) -> np.ndarray:
    if not view.memory:
        view.memory.update(network=create_network(len(view.gains)), power_w=P_MAX_W)
    view.memory["network"].step(view.gains, view.memory["power_w"])
    view.memory["power_w"] = choose_powers(view.memory["network"])
    return view.memory["power_w"]


for name, scores in popa_tf.compare(schemes=[run_own_model, "max", "fp-delayed"]).schemes.items():
    print(f"{name:10} {scores['pct_fp']:.1f}% of FP")
