"""Serialisation of an `ActorGraph` as an ONNX model, without TensorFlow."""

from typing import Any

from onnx import TensorProto, helper, numpy_helper

from popa_tf.deploy.graph import ActorGraph, convert_to_constant

OPSET = 15
IR_VERSION = 8
"""The file format version that was released with `OPSET`, so that older runtimes can read the model."""


def serialise_onnx(graph: ActorGraph) -> bytes:
    """Return the ONNX file."""
    nodes: list[Any] = []
    constants: list[TensorProto] = []

    def register_value(value: Any) -> str:
        """Return the name of a node's output, or add a constant and return its name."""
        if isinstance(value, str):
            return value
        constants.append(numpy_helper.from_array(convert_to_constant(value), f"constant_{len(constants)}"))
        return constants[-1].name

    def apply_operator(operator: str, *arguments: Any) -> str:
        nodes.append(helper.make_node(operator, [*map(register_value, arguments)], [f"value_{len(nodes)}"]))
        return nodes[-1].output[0]

    outputs = graph.build_outputs(apply_operator, "state")
    nodes += [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
    link_axis, input_count = graph.state_shape[0] or "links", graph.state_shape[1]
    onnx_graph = helper.make_graph(
        nodes,
        "popa",
        [helper.make_tensor_value_info("state", TensorProto.FLOAT, [link_axis, input_count])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [link_axis]) for name in outputs],
        constants,
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(onnx_graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="popa")
    helper.set_model_props(model, graph.create_metadata())
    return model.SerializeToString()
