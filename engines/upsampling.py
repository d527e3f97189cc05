"""Two equal forms of a U-Net's learnt upsampling, and the way from the file's form to the CPU's.

A transposed convolution of size and stride 2 gives each voxel eight children. So does a 1 x 1 x 1 convolution
to eight times the channels, followed by a pixel shuffle. ONNX files hold the second form, because
TensorRT-RTX fuses the first with the skip connection's addition, and is suspected of computing that wrongly.
On x86, OpenVINO is faster with the first, and gets it back as the file loads.
"""

from typing import Any

import numpy as np

from engines.arrays import Array

CHILDREN_ZYX = (2, 2, 2)
CHILDREN = 8
#: The pixel shuffle: (batch, dz, dy, dx, channel, z, y, x) to (batch, channel, z, dz, y, dy, x, dx).
SHUFFLE = (0, 4, 5, 1, 6, 2, 7, 3)


def pointwise_weights(transposed: Array) -> Array:
    """Turn (inputs, outputs, 2, 2, 2) into (8 * outputs, inputs, 1, 1, 1)."""
    return transposed.transpose(2, 3, 4, 1, 0).reshape(-1, len(transposed), 1, 1, 1)


def transposed_weights(pointwise: Array) -> Array:
    """Undo `pointwise_weights`."""
    by_child = pointwise.reshape(*CHILDREN_ZYX, -1, pointwise.shape[1])
    return np.ascontiguousarray(by_child.transpose(4, 3, 0, 1, 2))


def transposed_bias(pointwise: Array) -> Array:
    """The pointwise form repeats the bias for each child."""
    return pointwise[: len(pointwise) // CHILDREN]


def restore_transposed_convolutions(ov: Any, graph: Any) -> None:
    """Rewrite an OpenVINO graph in place. One that has no pixel shuffle is left as it is."""
    for shuffle in filter(_is_shuffle, graph.get_ordered_ops()):
        biased = _source(_source(shuffle))
        convolution = _source(biased)
        weights = transposed_weights(_source(convolution, 1).get_data())
        bias = transposed_bias(_source(_source(biased, 1)).get_data()).reshape(1, -1, 1, 1, 1)
        restored = ov.opset13.convolution_backprop_data(
            convolution.input_value(0), ov.opset13.constant(weights), list(CHILDREN_ZYX)
        )
        (folded,) = shuffle.output(0).get_target_inputs()
        folded.get_node().output(0).replace(ov.opset13.add(restored, ov.opset13.constant(bias)).output(0))
    graph.validate_nodes_and_infer_types()


def _is_shuffle(node: Any) -> bool:
    return bool(node.get_type_name() == "Transpose" and tuple(_source(node, 1).get_data()) == SHUFFLE)


def _source(node: Any, index: int = 0) -> Any:
    return node.input_value(index).get_node()
