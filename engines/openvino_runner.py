"""The CPU runtime. OpenVINO computes in bf16 where the processor has it, and in FP32 elsewhere."""

import os
import sys
from functools import cache
from typing import Any

from engines.arrays import Array
from engines.errors import ModelError
from engines.model import Model
from engines.runner import input_shape, output_shape

_CONVERTER = "openvino.tools.ovc"
_SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    # Pinned threads cannot step aside when the receiver or a decoder wants their core.
    "ENABLE_CPU_PINNING": False,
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


class OpenVinoRunner:
    def __init__(self, model: Model, network: str) -> None:
        self.spec = model.spec(network)
        try:
            self._request = _compile(model.read_onnx(network), input_shape(self.spec)).create_infer_request()
        except RuntimeError as error:
            raise ModelError(
                f"OpenVINO cannot run {model.folder / self.spec.file} on tiles of {input_shape(self.spec)}; "
                "export the model again."
            ) from error
        # Views of the request's own tensors, so that nothing is copied on the way in or out.
        self.input: Array = self._request.get_input_tensor().data[0]
        self._output: Array = self._request.get_output_tensor().data[0]
        if self._output.shape != output_shape(self.spec):
            raise ModelError(
                f"{model.folder / self.spec.file} gives {self._output.shape} where its manifest says "
                f"{output_shape(self.spec)}; export the model again."
            )

    def run(self) -> Array:
        self._request.infer(share_outputs=True)
        return self._output


def _compile(onnx: bytes, shape: tuple[int, ...]) -> Any:
    ov = import_openvino()
    core = ov.Core()
    graph = core.read_model(onnx)
    graph.reshape([1, *shape])
    ends = ov.preprocess.PrePostProcessor(graph)
    ends.input().tensor().set_element_type(ov.Type.f32)
    ends.output().tensor().set_element_type(ov.Type.f32)
    return core.compile_model(ends.build(), "CPU", _SETTINGS)
