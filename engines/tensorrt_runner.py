"""The GPU runtime: TensorRT engines bound to CuPy buffers, on the current stream."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from engines.arrays import Array, to_host
from engines.errors import BackendError, ModelError
from engines.faults import nvidia_calls
from engines.gpu import Gpu
from engines.model import Model
from engines.openvino_runner import OpenVinoRunner
from engines.plans import PlanCache
from engines.runner import Runner, input_shape, output_shape
from engines.runtime import Runtime
from engines.tensorrt_library import TensorRt, import_tensorrt
from engines.verification import verified


class _RejectedPlanError(BackendError):
    """TensorRT does not take this plan, though it may take one that is built here and now."""


class Engine:
    """A plan that is ready to run, with an FP16 buffer for each of its inputs and outputs."""

    def __init__(self, library: TensorRt, plan: bytes, kernels: bytes | None = None) -> None:
        import cupy

        self._library, self._stream = library, cupy.cuda.get_current_stream()
        self._kernel_cache: Any = None
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        with nvidia_calls(f"{library.name} cannot start the engine"):
            self._runtime = library.api.Runtime(library.logger)
            self._engine = self._runtime.deserialize_cuda_engine(plan)
            if self._engine is None:
                raise _RejectedPlanError(
                    library.failure("cannot load the engine", "check that it supports this GPU")
                )
            self._context = self._create_context(kernels)
        if self._context is None:
            raise library.failure("cannot start the engine", "check that the GPU has memory free")
        for index in range(self._engine.num_io_tensors):
            self._bind(self._engine.get_tensor_name(index))

    def run(self) -> None:
        if not self._context.execute_async_v3(self._stream.ptr):
            raise self._library.failure("cannot run the engine", "check the GPU with nvidia-smi")

    def warm_up(self) -> bytes | None:
        """Make the first launch, which is slow. Returns the kernels that TensorRT-RTX has compiled."""
        self.run()
        self._stream.synchronize()
        kernels = None if self._kernel_cache is None else self._kernel_cache.serialize()
        return None if kernels is None else bytes(kernels)

    def _create_context(self, kernels: bytes | None) -> Any:
        """TensorRT-RTX compiles a plan's kernels at each start, unless it is given those of the last."""
        if not self._library.is_rtx:
            return self._engine.create_execution_context()
        self._config = self._engine.create_runtime_config()
        self._kernel_cache = self._config.create_runtime_cache()
        # It refuses those of another card or driver, and compiles them again.
        if kernels and not self._kernel_cache.deserialize(kernels):
            self._library.logger.errors.clear()
        self._config.set_runtime_cache(self._kernel_cache)
        return self._engine.create_execution_context(self._config)

    def _bind(self, name: str) -> None:
        import cupy

        api = self._library.api
        # TensorRT sees only an address, and would write past a buffer of a narrower type.
        if (dtype := self._engine.get_tensor_dtype(name)) != api.DataType.HALF:
            raise ModelError(f"The network's {name} is {dtype.name}, not HALF; export the model again.")
        buffer = cupy.zeros(tuple(self._context.get_tensor_shape(name)), np.float16)
        is_input = self._engine.get_tensor_mode(name) == api.TensorIOMode.INPUT
        (self.inputs if is_input else self.outputs).append(buffer)
        if not self._context.set_tensor_address(name, buffer.data.ptr):
            raise self._library.failure(f"cannot bind {name}", "check the GPU with nvidia-smi")


class TensorRtRunner:
    """One of a model's networks, from the engine cache."""

    def __init__(self, plans: PlanCache, model: Model, network: str) -> None:
        self.spec = model.spec(network)
        plan, kernels = plans.fetch(model, network), plans.read_kernels(model, network)
        try:
            self._engine = Engine(plans.library, plan.data, kernels)
        except _RejectedPlanError:
            if not plan.cached:
                raise
            self._engine = Engine(plans.library, plans.rebuild(model, network).data)
        shapes = [buffer.shape for buffer in (*self._engine.inputs, *self._engine.outputs)]
        expected = [(1, *input_shape(self.spec)), (1, *output_shape(self.spec))]
        if shapes != expected:
            raise ModelError(
                f"{self.spec.file} has {shapes} where its manifest says {expected}; export the model again."
            )
        self.input: Array = self._engine.inputs[0][0]
        self._output: Array = self._engine.outputs[0][0]
        # The first launch is where an unsupported GPU shows, so it must not wait for a patient.
        if (compiled := self._engine.warm_up()) and compiled != kernels:
            plans.write_kernels(model, network, compiled)

    def run(self) -> Array:
        self._engine.run()
        return self._output


def open_tensorrt(name: str, cache_dir: Path | None) -> Runtime:
    """Open the GPU with one of the two TensorRTs. Each engine is checked against the CPU as it loads."""
    library, gpu = import_tensorrt(name), Gpu()
    plans = PlanCache(library, gpu.description, cache_dir)

    def load(model: Model, network: str) -> Runner:
        runner = TensorRtRunner(plans, model, network)
        return verified(library.name, runner, OpenVinoRunner(model, network, "fp32"))

    return Runtime(library.name, load, gpu, partial(_evaluate, library))


def _evaluate(library: TensorRt, onnx: bytes, inputs: Sequence[Array]) -> Array:
    engine = Engine(library, library.build(onnx, inputs[0].shape, portable=False))
    for buffer, values in zip(engine.inputs, inputs, strict=True):
        buffer.set(values)
    engine.run()
    return to_host(engine.outputs[0])
