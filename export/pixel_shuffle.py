"""Writes each transposed convolution of an ONNX graph as a pointwise convolution and a pixel shuffle.

`engines.upsampling` says why. Networks train with the transposed form, so only the file differs.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from engines.arrays import Array
from engines.errors import ModelError
from engines.upsampling import (
    CHILDREN,
    CHILDREN_ZYX,
    SHUFFLE,
    pointwise_weights,
    transposed_bias,
    transposed_weights,
)

#: Ends the name of a weight or a bias that is stored in the pointwise form.
_SUFFIX = ".pointwise"


def replace_transposed_convolutions(graph: GraphProto) -> None:
    nodes = [
        new
        for node in graph.node
        for new in (_pixel_shuffle(graph, node) if node.op_type == "ConvTranspose" else [node])
    ]
    used = {name for node in nodes for name in node.input}
    for field, kept in (
        (graph.node, nodes),
        (graph.initializer, [tensor for tensor in graph.initializer if tensor.name in used]),
        (graph.value_info, [value for value in graph.value_info if value.name in used]),
    ):
        del field[:]
        field.extend(kept)


def read_weights(graph: GraphProto) -> dict[str, Array]:
    """The graph's weights by name, as PyTorch holds them, whichever form of upsampling the file has."""
    weights = {}
    for tensor in graph.initializer:
        array = numpy_helper.to_array(tensor)
        if tensor.name.endswith(_SUFFIX):
            array = transposed_bias(array) if array.ndim == 1 else transposed_weights(array)
        weights[tensor.name.removesuffix(_SUFFIX)] = array
    return weights


def _pixel_shuffle(graph: GraphProto, node: NodeProto) -> Iterator[NodeProto]:
    stored = {tensor.name: tensor for tensor in graph.initializer}
    source, *parameters = node.input
    weights, *biases = (numpy_helper.to_array(stored[name]) for name in parameters)
    settings = {attribute.name: tuple(attribute.ints) for attribute in node.attribute}
    if not (weights.shape[2:] == settings["strides"] == CHILDREN_ZYX and biases) or any(
        settings.get("pads", ())
    ):
        raise ModelError(f"{node.name} cannot be exported; give it size 2, stride 2, a bias and no padding.")
    (result,), channels = node.output, weights.shape[1]

    def constant(name: str, value: Array) -> str:
        graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def step(operator: str, inputs: list[str], name: str, **attributes: Any) -> NodeProto:
        return helper.make_node(operator, inputs, [name], f"{name}.{operator}", **attributes)

    weight_name = constant(parameters[0] + _SUFFIX, pointwise_weights(weights))
    bias_name = constant(parameters[1] + _SUFFIX, np.tile(biases[0], CHILDREN))
    # In a Reshape, 0 keeps the batch. The sides are read from the input, so any tile fits.
    split = constant(f"{result}.split", np.array([0, *CHILDREN_ZYX, channels], np.int64))
    joined = constant(f"{result}.joined", np.array([0, channels], np.int64))
    factors = constant(f"{result}.factors", np.array(CHILDREN_ZYX, np.int64))
    yield step("Conv", [source, weight_name, bias_name], f"{result}.children")
    yield step("Shape", [source], f"{result}.coarse", start=2)
    yield step("Mul", [f"{result}.coarse", factors], f"{result}.fine")
    yield step("Concat", [split, f"{result}.coarse"], f"{result}.split_shape", axis=0)
    yield step("Concat", [joined, f"{result}.fine"], f"{result}.joined_shape", axis=0)
    yield step("Reshape", [f"{result}.children", f"{result}.split_shape"], f"{result}.apart")
    yield step("Transpose", [f"{result}.apart"], f"{result}.shuffled", perm=SHUFFLE)
    yield step("Reshape", [f"{result}.shuffled", f"{result}.joined_shape"], result)
