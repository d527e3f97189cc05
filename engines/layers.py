"""Cuts runs of layers out of an ONNX network and compares them with the CPU, to find a runtime's fault."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from engines.arrays import Array
from engines.model import Model
from engines.openvino_runner import evaluate_on_cpu, import_openvino
from engines.runner import Evaluator
from engines.tiling import round_up
from engines.verification import Comparison

#: Its sides differ, so that the index of a wrong value tells which axis is at fault.
SMALL_TILE_ZYX = (24, 64, 48)
#: As a share of a layer's largest value. A whole network in bf16, our coarsest arithmetic, stays under it.
MAX_ERROR = 0.05
#: The share of a layer's values that must be within `MAX_ERROR`.
_QUANTILE = 0.999
#: The most layers that a runtime is thought to fuse into one kernel.
_LONGEST_FUSION = 6


@dataclass(frozen=True)
class LayerComparison(Comparison):
    shape: tuple[int, ...]
    #: The lowest and highest index of a wrong value along each axis, if there is one.
    wrong_between: tuple[tuple[int, int], ...]

    @property
    def where(self) -> str:
        ranges = ", ".join(f"{low}-{high}" for low, high in self.wrong_between)
        return f"wrong at [{ranges}] of {self.shape}"


class Layers:
    """The nodes of a network that compute on its input, in order, with every shape fixed by that input's."""

    def __init__(self, network: onnx.ModelProto, input_shape: Sequence[int]) -> None:
        self._network, self.nodes = network, list[NodeProto]()
        activations = {network.graph.input[0].name}
        for node in network.graph.node:
            if node.op_type != "Shape" and activations.intersection(node.input):
                self.nodes.append(node)
                activations.update(node.output)
        self._shapes, computed = _trace(network, input_shape, activations)
        self._constants = {tensor.name: tensor for tensor in (*network.graph.initializer, *computed)}

    @classmethod
    def of(cls, model: Model, network: str, *, small: bool) -> Layers:
        spec = model.spec(network)
        tile_zyx = [round_up(side, spec.tile_zyx) for side in SMALL_TILE_ZYX] if small else spec.tile_zyx
        return cls(onnx.load_from_string(model.read_onnx(network)), (1, spec.channels, *tile_zyx))

    def cut(self, nodes: Sequence[NodeProto]) -> tuple[bytes, list[Array]]:
        """A graph of these nodes alone that ends with the last, and noise for each of its inputs."""
        needed, kept = {nodes[-1].output[0]: None}, list[NodeProto]()
        for node in reversed(nodes):
            if any(name in needed for name in node.output):
                kept.insert(0, node)
                needed = {name: None for name in (*node.input, *needed) if name and name not in node.output}
        inputs = [name for name in needed if name not in self._constants]
        *ends, output = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT16, self._shapes[name])
            for name in (*inputs, nodes[-1].output[0])
        )
        constants = [self._constants[name] for name in needed if name in self._constants]
        cut = helper.make_model(
            helper.make_graph(kept, "cut", ends, [output], constants),
            ir_version=self._network.ir_version,
            opset_imports=self._network.opset_import,
        )
        rng = np.random.default_rng(0)
        noise = [rng.random(self._shapes[name], np.float32) - 0.25 for name in inputs]
        return cut.SerializeToString(), [values.astype(np.float16) for values in noise]

    def compare(self, evaluate: Evaluator, nodes: Sequence[NodeProto]) -> LayerComparison:
        graph, inputs = self.cut(nodes)
        expected = evaluate_on_cpu(graph, inputs, "fp32")
        error = np.nan_to_num(
            abs(evaluate(graph, inputs) - expected) / max(float(abs(expected).max()), 0.01), nan=1e3
        )
        wrong_between = tuple(
            (int(along.min()), int(along.max())) for along in np.nonzero(error > MAX_ERROR) if along.size
        )
        name = " + ".join(f"{node.op_type} ({node.output[0]})" for node in nodes)
        return LayerComparison(
            name, float(np.quantile(error, _QUANTILE)), MAX_ERROR, error.shape, wrong_between
        )


def distinct_operators(model: Model) -> Iterator[tuple[Layers, NodeProto]]:
    """One node for each operator in a model, and another for each different setting of it."""
    seen = set()
    for network in model.networks:
        layers = Layers.of(model, network, small=True)
        for node in layers.nodes:
            if (kind := (node.op_type, *sorted(map(str, node.attribute)))) not in seen:
                seen.add(kind)
                yield layers, node


def narrow(model: Model, network: str, evaluate: Evaluator) -> LayerComparison | None:
    """The first and fewest layers that are computed wrongly. They are several if only their fusion is."""
    for small in (True, False):
        layers = Layers.of(model, network, small=small)
        # A detector's probabilities are all near 0 on noise and would hide a fault, so the logits go first.
        logits = max(count for count, node in enumerate(layers.nodes, 1) if node.op_type == "Conv")
        for count in (logits, len(layers.nodes)):
            if not layers.compare(evaluate, layers.nodes[:count]).passed:
                return _shortest_wrong_run(layers, evaluate, count)
    return None


def _shortest_wrong_run(layers: Layers, evaluate: Evaluator, wrong: int) -> LayerComparison:
    """The first `wrong` layers together are known to be wrong. Bisection finds the last of the run."""
    right = 0
    while wrong - right > 1:
        middle = (right + wrong) // 2
        if layers.compare(evaluate, layers.nodes[:middle]).passed:
            right = middle
        else:
            wrong = middle
    for start in range(wrong - 1, max(wrong - 1 - _LONGEST_FUSION, 0), -1):
        if not (comparison := layers.compare(evaluate, layers.nodes[start:wrong])).passed:
            return comparison
    return layers.compare(evaluate, layers.nodes[:wrong])


def transposed_upsampling() -> Layers:
    """A ConvTranspose and the Add of a skip connection, as in the files that release 0.1.0 exported."""
    shapes = {"stem": (16, 2, 3, 3, 3), "down": (32, 16, 3, 3, 3), "up": (32, 16, 2, 2, 2)}
    rng = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(rng.normal(0, 0.1, s).astype(np.float16), n) for n, s in shapes.items()
    ]
    nodes = [
        helper.make_node("Conv", ["tile", "stem"], ["skip"], pads=[1] * 6),
        helper.make_node("Conv", ["skip", "down"], ["coarse"], pads=[1] * 6, strides=[2] * 3),
        helper.make_node("ConvTranspose", ["coarse", "up"], ["fine"], strides=[2] * 3),
        helper.make_node("Add", ["fine", "skip"], ["sum"]),
    ]
    tile, total = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT16, [None] * 5) for name in ("tile", "sum")
    )
    graph = helper.make_graph(nodes, "upsampling", [tile], [total], weights)
    network = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    return Layers(network, (1, 2, *SMALL_TILE_ZYX))


def _trace(
    network: onnx.ModelProto, input_shape: Sequence[int], activations: set[str]
) -> tuple[dict[str, tuple[int, ...]], list[TensorProto]]:
    """The shape of each activation, and the value of each other tensor, such as the target of a Reshape."""
    ov, probe = import_openvino(), onnx.ModelProto()
    probe.CopyFrom(network)
    names = [name for node in network.graph.node for name in node.output]
    del probe.graph.output[:]
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    graph = ov.Core().read_model(probe.SerializeToString())
    graph.reshape(list(input_shape))
    results = dict(zip(names, graph.get_results(), strict=True))
    shapes = {name: tuple(result.shape) for name, result in results.items()}
    shapes[network.graph.input[0].name] = tuple(input_shape)
    if not (others := [name for name in names if name not in activations]):
        return shapes, []
    constants = ov.Model([results[name] for name in others], graph.get_parameters())
    values = ov.Core().compile_model(constants, "CPU")(np.zeros(input_shape, np.float16))
    return shapes, [numpy_helper.from_array(values[index], name) for index, name in enumerate(others)]
