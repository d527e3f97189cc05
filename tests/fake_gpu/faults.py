"""A compiler's fault to plant in the stand-in, as `card.miscompile`."""

from itertools import pairwise

import numpy as np
from onnx import helper, numpy_helper


def spoil_fused_upsampling(graph):
    """Spoil all but the first 16 rows of a ConvTranspose, but only where an Add follows it."""
    for index, (node, following) in enumerate(pairwise(graph.node)):
        if (node.op_type, following.op_type) == ("ConvTranspose", "Add"):
            result, node.output[0] = node.output[0], "whole"
            constants = {"first": [0], "rows": [16], "y": [3], "none": [0] * 8, "last": [0]}
            graph.initializer.extend(numpy_helper.from_array(np.int64(v), n) for n, v in constants.items())
            graph.initializer.append(numpy_helper.from_array(np.float16(9), "rubbish"))
            for step in reversed(
                [
                    helper.make_node("Slice", ["whole", "first", "rows", "y"], ["kept"]),
                    helper.make_node("Shape", ["whole"], ["height"], start=3, end=4),
                    helper.make_node("Sub", ["height", "rows"], ["lost"]),
                    helper.make_node("Concat", ["none", "lost", "last"], ["pads"], axis=0),
                    helper.make_node("Pad", ["kept", "pads", "rubbish"], [result]),
                ]
            ):
                graph.node.insert(index + 1, step)
            return
