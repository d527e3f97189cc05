"""The CPU runtime. OpenVINO computes in bf16 where the processor has it, and in FP32 elsewhere."""

import os
import sys
from functools import cache
from math import prod
from typing import Any

import numpy as np

from engines.arrays import Array, Shape
from engines.errors import ModelError
from engines.model import Model
from engines.runner import input_shape, output_shape
from engines.tiling import round_up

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


class OpenVinoRunner:
    def __init__(self, model: Model, network: str, *, exact: bool = False) -> None:
        """An `exact` runner computes in FP32 on any processor, to serve as a reference."""
        settings = _SETTINGS | ({"INFERENCE_PRECISION_HINT": "f32"} if exact else {})
        self.spec, ov = model.spec(network), import_openvino()
        core, path = ov.Core(), model.path(network)
        try:
            graph = core.read_model(model.read_onnx(network))
            graph.reshape([1, *input_shape(self.spec)])
            gives = tuple(graph.output().shape)[1:]
            graph.reshape([1, self.spec.channels, -1, -1, -1])
            self._request = core.compile_model(_with_fp32_ends(graph), "CPU", settings).create_infer_request()
        except RuntimeError as error:
            raise ModelError(
                f"OpenVINO cannot run {path} on tiles of {input_shape(self.spec)}; export the model again."
            ) from error
        if gives != output_shape(self.spec):
            raise ModelError(
                f"{path} gives {gives} where its manifest says {output_shape(self.spec)}; "
                "export the model again."
            )
        self._memory = np.zeros(prod(input_shape(self.spec)), np.float32)
        self.fit(self.spec.tile_zyx)

    def fit(self, extent_zyx: Shape) -> None:
        shape = (self.spec.channels, *(round_up(side, self.spec.tile_zyx) for side in extent_zyx))
        self.input: Array = self._memory[: prod(shape)].reshape(shape)

    def run(self) -> Array:
        output: Array = self._request.infer(self.input[None], share_inputs=True, share_outputs=True)[0][0]
        return output


def _with_fp32_ends(graph: Any) -> Any:
    ov = import_openvino()
    ends = ov.preprocess.PrePostProcessor(graph)
    ends.input().tensor().set_element_type(ov.Type.f32)
    ends.output().tensor().set_element_type(ov.Type.f32)
    return ends.build()
