"""PyTorch on CUDA in TensorRT's place: a baseline, and proof of the GPU path where TensorRT cannot run."""

from collections.abc import Mapping
from copy import deepcopy

import numpy as np
import torch

from engines.arrays import Array
from engines.backend import Backend
from engines.gpu import Gpu
from engines.model import NetworkSpec
from engines.runner import input_shape, output_shape


class TorchRunner:
    """Runs an FP16 copy of `module`, which must give probabilities, on CuPy's buffers and current stream."""

    def __init__(self, module: torch.nn.Module, spec: NetworkSpec) -> None:
        import cupy

        self.spec = spec
        self.input: Array = cupy.zeros(input_shape(spec), np.float16)
        self._output: Array = cupy.empty(output_shape(spec), np.float16)
        self._stream = torch.cuda.get_stream_from_external(cupy.cuda.get_current_stream().ptr)
        with torch.cuda.stream(self._stream):
            self._module = deepcopy(module).eval().to("cuda", torch.float16)
            self._tile, self._result = (torch.as_tensor(a, device="cuda") for a in (self.input, self._output))
        self.run()
        self._stream.synchronize()

    def run(self) -> Array:
        with torch.cuda.stream(self._stream), torch.no_grad():
            tile = self._tile[None].contiguous(memory_format=torch.channels_last_3d)
            self._result.copy_(self._module(tile)[0])
        return self._output


def open_torch_backend(modules: Mapping[str, torch.nn.Module]) -> Backend:
    """A GPU back end that runs `modules[network]` in place of each of a model's ONNX files."""
    return Backend("torch", lambda model, network: TorchRunner(modules[network], model.spec(network)), Gpu())
