"""The Keras networks of all agents, stacked on one axis, and their optimiser."""

from collections.abc import Callable, Sequence

import numpy as np

from popa_tf.config import Config
from popa_tf.policy.storage import list_weight_names
from popa_tf.training.backend import keras, tf


class StackedMlp(keras.Model):
    """One ReLU network for each agent: [agent, sample, input] -> [agent, sample, output].

    With an agent axis in the kernels, all networks run at about the cost of one.
    """

    def __init__(self, weights: Sequence[np.ndarray]) -> None:
        """`weights` alternates kernels [agent, in, out] and biases [agent, out]."""
        super().__init__(dtype="float32")
        self.dense_layers = []
        for kernel, bias in zip(weights[::2], weights[1::2], strict=True):
            layer = keras.layers.EinsumDense(
                "abi,aio->abo",
                output_shape=(None, kernel.shape[-1]),
                activation=None if kernel is weights[-2] else "relu",
                bias_axes="ao",
                kernel_initializer="zeros",
                dtype="float32",
            )
            layer.build((len(kernel), None, kernel.shape[1]))
            layer.set_weights([kernel, bias.reshape(layer.bias.shape)])
            self.dense_layers.append(layer)
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        for layer in self.dense_layers:
            inputs = layer(inputs)
        return inputs

    def get_named_variables(self) -> dict[str, keras.Variable]:
        return dict(zip(list_weight_names(len(self.weights)), self.weights, strict=True))

    def export_weights(self) -> list[tf.Tensor]:
        """Return kernels [agent, in, out] and biases [agent, out], as `rc.Actor` takes them."""
        pairs = [(tf.identity(layer.kernel), tf.identity(layer.bias)[:, 0]) for layer in self.dense_layers]
        return [tensor for pair in pairs for tensor in pair]


def group_by_agent(values: tf.Tensor, agent_count: int) -> tf.Tensor:
    """Reshape [..., link, k] to [agent, sample, k]. With one agent, every link is a sample."""
    return tf.transpose(tf.reshape(values, (-1, agent_count, values.shape[-1])), (1, 0, 2))


def group_by_link(values: tf.Tensor, leading_shape: Sequence[int]) -> tf.Tensor:
    """Invert `group_by_agent`, given the sizes of the axes [..., link]."""
    return tf.reshape(tf.transpose(values, (1, 0, 2)), (*leading_shape, -1))


class AdamOptimiser:
    """Adam for a `StackedMlp`. Each agent's gradient norm is clipped separately."""

    def __init__(self, mlp: StackedMlp, learning_rate: float, step_count: int, config: Config) -> None:
        """`step_count` is the number of gradient steps in each update."""
        decay_steps = step_count * config.updates
        schedule = keras.optimizers.schedules.CosineDecay(learning_rate, decay_steps, alpha=0.02)
        self._adam = keras.optimizers.Adam(schedule if config.cosine_decay else learning_rate)
        self._weights, self._max_norm, self._step_count = mlp.weights, config.max_grad_norm, step_count
        self._adam.build(self._weights)
        # Keras orders Adam's variables so: the step count, a constant learning rate, two moments per weight.
        names, weights = ["steps"] if config.cosine_decay else ["steps", "rate"], mlp.get_named_variables()
        names += [f"{name}_{moment}" for name in weights for moment in ("momentum", "velocity")]
        self.variables = weights | dict(zip(names, self._adam.variables, strict=True))

    def apply_step(self, compute_losses: Callable[[], tf.Tensor]) -> tf.Tensor:
        """Take one gradient step on the losses [agent], and return their mean before the step."""
        with tf.GradientTape() as tape:
            total_loss = tf.reduce_sum(losses := compute_losses())
        gradients = tape.gradient(total_loss, self._weights)
        if self._max_norm is not None:
            norms = tf.sqrt(sum(tf.reduce_sum(grad**2, axis=(1, 2), keepdims=True) for grad in gradients))
            gradients = [grad * (self._max_norm / tf.maximum(norms, self._max_norm)) for grad in gradients]
        self._adam.apply(gradients, self._weights)
        return tf.reduce_mean(losses)

    def minimise_losses(self, compute_losses: Callable[[], tf.Tensor]) -> None:
        """Take all the gradient steps of one update, as a loop inside the compiled graph."""
        tf.while_loop(
            lambda step, _: step < self._step_count,
            lambda step, _: (step + 1, self.apply_step(compute_losses)),
            (0, 0.0),
        )
