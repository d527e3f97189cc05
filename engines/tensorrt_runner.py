"""The GPU runtime: a TensorRT engine bound to two CuPy buffers, on the current stream."""

from typing import Any

import numpy as np

from engines.arrays import Array
from engines.errors import ModelError
from engines.model import Model
from engines.plans import PlanCache
from engines.runner import input_shape, output_shape


class TensorRtRunner:
    def __init__(self, plans: PlanCache, model: Model, network: str) -> None:
        import cupy

        self.spec = model.spec(network)
        self._library = plans.library
        self._stream = cupy.cuda.get_current_stream()
        self._runtime = self._library.api.Runtime(self._library.logger)
        self._engine = self._load_engine(plans, model, network)
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise self._library.failure("cannot start the engine", "check that the GPU has memory free")
        self.input: Array = cupy.zeros(input_shape(self.spec), np.float16)
        self._output: Array = cupy.empty(output_shape(self.spec), np.float16)
        self._bind()
        # The first launch is slow and is where an unsupported GPU shows, so it must not wait for a patient.
        self.run()
        self._stream.synchronize()

    def run(self) -> Array:
        if not self._context.execute_async_v3(self._stream.ptr):
            raise self._library.failure("cannot run the engine", "check the GPU with nvidia-smi")
        return self._output

    def _load_engine(self, plans: PlanCache, model: Model, network: str) -> Any:
        plan = plans.fetch(model, network)
        engine = self._runtime.deserialize_cuda_engine(plan.data)
        if engine is None and plan.cached:
            engine = self._runtime.deserialize_cuda_engine(plans.rebuild(model, network).data)
        if engine is None:
            raise self._library.failure("cannot load the engine", "check that it supports this GPU")
        return engine

    def _bind(self) -> None:
        api = self._library.api
        for name in map(self._engine.get_tensor_name, range(self._engine.num_io_tensors)):
            is_input = self._engine.get_tensor_mode(name) == api.TensorIOMode.INPUT
            buffer: Any = self.input if is_input else self._output
            # TensorRT sees only an address, and would write past a buffer that is too small.
            shape, dtype = tuple(self._context.get_tensor_shape(name)), self._engine.get_tensor_dtype(name)
            if shape != (1, *buffer.shape) or dtype != api.DataType.HALF:
                raise ModelError(
                    f"{self.spec.file} has {dtype.name} {shape[1:]} where its manifest says HALF "
                    f"{buffer.shape}; export the model again."
                )
            if not self._context.set_tensor_address(name, buffer.data.ptr):
                raise self._library.failure(f"cannot bind {name}", "check the GPU with nvidia-smi")
