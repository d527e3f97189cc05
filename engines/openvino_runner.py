"""The CPU runtime: OpenVINO, in the fastest arithmetic that the processor and the network allow."""

import os
import platform
import sys
from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any, Literal

import numpy as np

from engines import int8
from engines.arrays import Array, Shape
from engines.errors import ModelError
from engines.model import Model, NetworkSpec, Range
from engines.runner import Runner, input_shape, output_shape
from engines.tiling import round_up
from engines.upsampling import restore_transposed_convolutions

Precision = Literal["fp32", "bf16", "int8"]

_CONVERTER = "openvino.tools.ovc"
_SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    # Pinned threads cannot step aside when the receiver or a decoder wants their core.
    "ENABLE_CPU_PINNING": False,
    # Code is compiled for each shape of tile. By default thousands are kept, and a daemon would swell.
    "CPU_RUNTIME_CACHE_CAPACITY": 100,
}


@cache
def import_openvino() -> Any:
    """Import OpenVINO without its telemetry.

    Its package imports a model converter that we never use, which reports each import to Intel and
    takes longer to load than the runtime. The package treats the converter as optional, so we hide it.
    """
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    modules: dict[str, Any] = sys.modules
    modules.setdefault(_CONVERTER, None)
    try:
        import openvino
    finally:
        if modules[_CONVERTER] is None:
            del modules[_CONVERTER]
    return openvino


def describe_cpu() -> str:
    return str(import_openvino().Core().get_property("CPU", "FULL_DEVICE_NAME")).strip()


def fastest_precision(spec: NetworkSpec) -> Precision:
    """Without bf16, INT8 nearly halves the time on x86. On Arm it has not been measured."""
    if "BF16" in import_openvino().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        return "bf16"
    return "int8" if spec.int8_ranges and platform.machine() == "x86_64" else "fp32"


def measure_int8_ranges(model: Model, network: str, tile: Array) -> tuple[Range, ...]:
    ov = import_openvino()
    graph = ov.Core().read_model(model.read_onnx(network))
    restore_transposed_convolutions(ov, graph)
    return int8.measure_ranges(ov, _with_fp32_ends(graph), tile)


def evaluate_on_cpu(onnx: bytes, inputs: Sequence[Array], precision: Precision | None = None) -> Array:
    """Run a graph of static shapes once, as its file has it. By default OpenVINO picks the precision."""
    core = import_openvino().Core()
    compiled = core.compile_model(_with_fp32_ends(core.read_model(onnx)), "CPU", _settings(precision))
    return np.asarray(compiled(list(inputs))[0])


class _Lane:
    """One request to a compiled network, with its own input."""

    def __init__(self, spec: NetworkSpec, compiled: Any) -> None:
        self.spec, self._request = spec, compiled.create_infer_request()
        self._memory = np.zeros(prod(input_shape(spec)), np.float32)
        self.fit(spec.tile_zyx)

    def fit(self, extent_zyx: Shape) -> None:
        shape = (self.spec.channels, *(round_up(side, self.spec.tile_zyx) for side in extent_zyx))
        self.input: Array = self._memory[: prod(shape)].reshape(shape)

    def run(self) -> Array:
        # Only a request that is started this way is sure to get a stream of cores that is free.
        self._request.start_async(self.input[None], share_inputs=True)
        self._request.wait()
        output: Array = self._request.get_output_tensor().data[0]
        return output


class OpenVinoRunner(_Lane):
    """The cores are divided among `lanes`, which keeps them busy while a tile is resampled or compiled."""

    def __init__(
        self, model: Model, network: str, precision: Precision | None = None, lanes: int = 1
    ) -> None:
        self.spec, ov = model.spec(network), import_openvino()
        precision = precision or fastest_precision(self.spec)
        core, path = ov.Core(), model.path(network)
        try:
            graph = core.read_model(model.read_onnx(network))
            # On Arm, OpenVINO's fast transposed convolution is 2D only. The INT8 ranges count on that form.
            if platform.machine() == "x86_64" or precision == "int8":
                restore_transposed_convolutions(ov, graph)
            graph.reshape([1, *input_shape(self.spec)])
            gives = tuple(graph.output().shape)[1:]
            graph.reshape([1, self.spec.channels, -1, -1, -1])
            if precision == "int8":
                int8.quantise(ov, graph, self.spec.int8_ranges)
            settings = _settings(precision) | {"NUM_STREAMS": lanes}
            compiled = core.compile_model(_with_fp32_ends(graph), "CPU", settings)
        except (RuntimeError, ValueError) as error:
            raise ModelError(
                f"OpenVINO cannot run {path} on tiles of {input_shape(self.spec)}; export the model again."
            ) from error
        if gives != output_shape(self.spec):
            raise ModelError(
                f"{path} gives {gives} where its manifest says {output_shape(self.spec)}; "
                "export the model again."
            )
        super().__init__(self.spec, compiled)
        self._twins = [_Lane(self.spec, compiled) for _ in range(lanes - 1)]

    @property
    def lanes(self) -> Sequence[Runner]:
        return self, *self._twins


def _settings(precision: Precision | None) -> dict[str, object]:
    hint = {"INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32"}
    return _SETTINGS | hint if precision else _SETTINGS


def _with_fp32_ends(graph: Any) -> Any:
    ov = import_openvino()
    ends = ov.preprocess.PrePostProcessor(graph)
    for index in range(len(graph.inputs)):
        ends.input(index).tensor().set_element_type(ov.Type.f32)
    ends.output().tensor().set_element_type(ov.Type.f32)
    return ends.build()
