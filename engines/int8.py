"""Rewrites an OpenVINO graph so that its inner convolutions compute in 8-bit integers.

The first and last stay as they are: they are cheap, and the most sensitive.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.model import Range

#: AVX2 adds two products of an 8-bit activation and a weight in 16 bits. A larger weight could overflow them.
_MAX_WEIGHT = 63
#: Real chests drive a layer up to about this much further than the phantom does.
_HEADROOM = 1.25


def measure_ranges(ov: Any, graph: Any, tile: NDArray[np.float32]) -> tuple[Range, ...]:
    """The span of what each inner convolution is given when the graph sees `tile`, with room to spare."""
    probe = ov.Model([node.input_value(0) for node in _inner(graph)], graph.get_parameters())
    given = ov.Core().compile_model(probe, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(tile[None])
    spans = (_HEADROOM * np.array([min(v.min(), 0), max(v.max(), 0.01)], float) for v in given.values())
    return tuple((round(float(low), 2), round(float(high), 2)) for low, high in spans)


def quantise(ov: Any, graph: Any, ranges: tuple[Range, ...]) -> None:
    """Raises ValueError if the ranges are not those of this graph."""

    def stepped(value: Any, low: Any, high: Any, levels: int) -> Any:
        ends = [ov.opset13.constant(np.asarray(end), value.get_element_type()) for end in (low, high)]
        return ov.opset13.fake_quantize(value, *ends, *ends, levels).output(0)

    for node, (low, high) in zip(_inner(graph), ranges, strict=True):
        given, step = node.input_value(0), (high - low) / 255
        # Padding is zero, so zero must be one of the levels.
        low = round(low / step) * step
        # A skip connection takes the integers too, or both forms would be written to memory.
        takers, integers = given.get_target_inputs(), stepped(given, low, low + 255 * step, 256)
        for taker in takers:
            taker.replace_source_output(integers)
        weights, steps = round_weights(node.input_value(1).get_node().get_data().astype(np.float32))
        rounded = ov.opset13.constant(weights, given.get_element_type()).output(0)
        node.input(1).replace_source_output(stepped(rounded, -127 * steps, 127 * steps, 255))
    graph.validate_nodes_and_infer_types()


def round_weights(weights: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """To whole steps, with one size of step for each filter. Returns the weights and those sizes.

    Each tap hands its rounding error on to the next. Neighbouring voxels are alike, so the errors cancel,
    which halves the network's.
    """
    steps = np.maximum(abs(weights).max(axis=(1, 2, 3, 4), keepdims=True), 1e-3) / _MAX_WEIGHT
    sums = np.rint((weights / steps).reshape(*weights.shape[:2], -1).cumsum(axis=-1))
    whole = np.diff(sums, axis=-1, prepend=0).clip(-_MAX_WEIGHT, _MAX_WEIGHT)
    return (whole.reshape(weights.shape) * steps).astype(np.float32), steps.astype(np.float32)


def _inner(graph: Any) -> list[Any]:
    return [node for node in graph.get_ordered_ops() if node.get_type_name() == "Convolution"][1:-1]
