"""The forward pass of `rc.Actor` as a graph of ONNX operators, which each file format implements."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import rust_channel as rc
from popa_tf.policy import Policy
from popa_tf.policy.observation import get_input_kinds
from popa_tf.version import VERSION

type ApplyOperator = Callable[..., Any]
"""Adds an operator to the graph, given its ONNX name and its arguments (graph values or constants)."""

PRIOR_INPUTS = ("share_of_best_user", "share_of_best_band")
"""The logarithm of their product is the prior of the score."""
MIN_DIVISOR = float(np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class ActorGraph:
    """The model of all links of `policy`, or of the link with the index `link`."""

    policy: Policy
    link: int | None

    @property
    def state_shape(self) -> tuple[int | None, int]:
        """(rows, inputs). Rows is None if the model accepts any number."""
        is_link_independent = "limit_w" in self.policy.inputs and self.policy.agent_count == 1
        row_count = None if is_link_independent else self.policy.link_count
        return row_count if self.link is None else 1, len(self.policy.inputs)

    @property
    def has_score(self) -> bool:
        """Whether the policy has a score, and was trained under an access rule that uses it."""
        return self.policy.has_score and self.policy.conditions.access_rules != {"simultaneous"}

    def create_metadata(self) -> dict[str, str]:
        """Return the names and units of the inputs and outputs, and the turn settings, as JSON strings."""
        keywords, outputs = self.policy.observation.to_keywords(), [{"name": "power_w", "unit": "W"}]
        if self.has_score:
            outputs.append({"name": "score", "unit": "1"})
        inputs = [{"name": name, "unit": _get_unit(name)} for name in keywords.pop("inputs")]
        entries = {"inputs": inputs, "outputs": outputs, "stations": keywords}
        return {"popa_version": VERSION} | {name: json.dumps(value) for name, value in entries.items()}

    def build_outputs(self, op: ApplyOperator, state: Any) -> dict[str, Any]:
        """Build the graph from `state` [row, input], and return its outputs [row] by name."""
        policy = self.policy
        default_limits_w = self._select_link(policy.defaults.band_limits_w)[:, None]
        limit_w = self._select_input(op, state, "limit_w", default_limits_w)
        hidden = self._scale_inputs(op, self._normalise_inputs(op, state, limit_w))
        *hidden_weights, output_kernel, output_bias = policy.weights
        for kernel, bias in zip(hidden_weights[::2], hidden_weights[1::2], strict=True):
            hidden = op("Relu", self._apply_dense(op, hidden, kernel, bias))

        def build_output(index: int) -> Any:
            return self._apply_dense(op, hidden, output_kernel[..., [index]], output_bias[..., [index]])

        fraction = op("Sigmoid", build_output(0))
        if log_range := policy.power_decades * np.log(10):
            exponential = op("Exp", op("Mul", fraction, log_range))
            fraction = op("Div", op("Sub", exponential, 1.0), np.expm1(log_range))
        outputs = {"power_w": op("Mul", op("Min", fraction, 1.0), limit_w)}
        if self.has_score:
            ratio = op("Mul", *(self._select_input(op, state, name, np.ones(1)) for name in PRIOR_INPUTS))
            prior = op("Mul", op("Log", op("Max", ratio, rc.MIN_PRIOR_RATIO)), rc.PRIOR_WEIGHT)
            outputs["score"] = op("Add", build_output(2), prior)
        return {name: op("Reshape", value, np.array([-1])) for name, value in outputs.items()}

    def _select_link(self, rows: np.ndarray) -> np.ndarray:
        """Keep only the exported link's row of an array with one row for each link."""
        return rows if self.link is None or len(rows) == 1 else rows[self.link : self.link + 1]

    def _select_input(self, op: ApplyOperator, state: Any, name: str, default: np.ndarray) -> Any:
        """Return the column [row, 1] of the input `name`, or `default` if the state has no such input."""
        one_hot = np.array(self.policy.inputs)[:, None] == name
        return op("MatMul", state, one_hot) if one_hot.any() else default

    def _normalise_inputs(self, op: ApplyOperator, state: Any, limit_w: Any) -> Any:
        """Apply `rc.Actor.units`: multiply or divide by the limit, and divide by noise plus interference."""
        exponents, is_over_noise, references = map(np.array, zip(*self.policy.actor.units, strict=True))

        def select_or_one(mask: np.ndarray, value: Any) -> Any:
            return op("Add", op("Mul", value, mask), ~mask)

        divisor = select_or_one(exponents < 0, limit_w)
        if is_over_noise.any():
            noise_w = self._select_input(op, state, "noise_w", np.array([self.policy.noise_w]))
            interference_w = op("MatMul", state, np.arange(len(references))[:, None] == references)
            divisor = op("Mul", divisor, select_or_one(is_over_noise, op("Add", interference_w, noise_w)))
        dividend = op("Mul", state, select_or_one(exponents > 0, limit_w))
        return op("Div", dividend, op("Max", divisor, MIN_DIVISOR))

    def _scale_inputs(self, op: ApplyOperator, inputs: Any) -> Any:
        """Apply the policy's logarithmic or linear scaling to each input, and clip the result."""
        gain, offset, log_scale = self.policy.scaling
        is_linear = log_scale == 0
        is_signed = np.array([get_input_kinds()[name] == "signed" for name in self.policy.inputs])
        argument = op("Add", op("Mul", op("Abs", inputs), gain * ~is_linear), np.where(is_linear, 1, offset))
        sign = op("Add", op("Mul", op("Sign", inputs), is_signed), ~is_signed)
        logarithmic = op("Mul", op("Mul", op("Log", argument), log_scale / np.log(2)), sign)
        linear = op("Add", op("Mul", inputs, gain * is_linear), offset * is_linear)
        return op("Min", op("Max", op("Add", logarithmic, linear), -rc.INPUT_BOUND), rc.INPUT_BOUND)

    def _apply_dense(self, op: ApplyOperator, inputs: Any, kernel: np.ndarray, bias: np.ndarray) -> Any:
        kernel, bias = self._select_link(kernel), self._select_link(bias)
        if len(kernel) == 1:
            return op("Add", op("MatMul", inputs, kernel[0]), bias[0])
        products = op("MatMul", op("Reshape", inputs, np.array([len(kernel), 1, -1])), kernel)
        return op("Add", op("Reshape", products, np.array([len(kernel), -1])), bias)


def convert_to_constant(value: np.ndarray | float) -> np.ndarray:
    """Return `value` as a float32 array, unless it holds integers, which are shapes."""
    array = np.asarray(value)
    return array if array.dtype.kind == "i" else array.astype(np.float32)


def _get_unit(input_name: str) -> str:
    if input_name.endswith("_w"):
        return "W"
    return "bit/s/Hz" if get_input_kinds()[input_name] in ("rate", "signed") else "1"
