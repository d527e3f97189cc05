"""Standard TensorRT (10 and 11) and TensorRT-RTX, which share the API that we use, and their builder."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from engines.errors import BackendError
from engines.faults import nvidia_calls

#: Back end names and their modules, in the order that `auto` prefers.
MODULES = {"tensorrt": "tensorrt", "tensorrt-rtx": "tensorrt_rtx"}
#: The scratch memory that any one layer may use; a Jetson shares 8 GB between its CPU and its GPU.
WORKSPACE_BYTES = 1 << 30


@dataclass(frozen=True)
class TensorRt:
    name: str
    api: Any
    logger: Any

    @property
    def is_rtx(self) -> bool:
        return self.name == "tensorrt-rtx"

    def failure(self, what_failed: str, advice: str) -> BackendError:
        """TensorRT fails by returning None or False, and tells only its logger why."""
        cause = self.logger.errors[0] if self.logger.errors else "no cause given"
        self.logger.errors.clear()
        return BackendError(f"{self.name} {self.api.__version__} {what_failed} ({cause}); {advice}.")

    def build(self, onnx: bytes, shape: tuple[int, ...], *, portable: bool) -> bytes:
        """Compile a graph for a shape of its first input. A portable plan needs TensorRT-RTX and no GPU."""
        self.logger.errors.clear()
        with nvidia_calls(f"{self.name} cannot start its builder"):
            builder = self.api.Builder(self.logger)
        # TensorRT 11 has no FP16 flag: the precision is that of the ONNX file.
        network = builder.create_network(1 << int(self.api.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = self.api.OnnxParser(network, self.logger)
        if not parser.parse(onnx):
            self.logger.errors[:0] = [parser.get_error(i).desc() for i in range(parser.num_errors)]
            raise self.failure("cannot read the network", "export the model again")
        with nvidia_calls(f"{self.name} cannot build the engine"):
            # A static shape needs no optimisation profile, and lets every kernel be specialised.
            network.get_input(0).shape = shape
            plan = builder.build_serialized_network(network, self._config(builder, portable))
        if plan is None:
            raise self.failure("cannot build the engine", "check that it supports this GPU and this model")
        return bytes(plan)

    def _config(self, builder: Any, portable: bool) -> Any:
        config = builder.create_builder_config()
        config.set_memory_pool_limit(self.api.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
        if self.is_rtx and not portable:
            config.num_compute_capabilities = 1
            config.set_compute_capability(self.api.ComputeCapability.CURRENT, 0)
        return config


def import_tensorrt(backend: str) -> TensorRt:
    """The library of that name, or for `auto` the first that is installed."""
    for name, module in MODULES.items():
        if backend in (name, "auto") and find_spec(module):
            return _import(name)
    if backend == "tensorrt-rtx":
        raise BackendError("TensorRT-RTX is not installed; install clotwatch[rtx].")
    raise BackendError("TensorRT is not installed; install clotwatch[gpu].")


@cache  # TensorRT keeps the first logger that it is given for the life of the process.
def _import(name: str) -> TensorRt:
    with nvidia_calls(f"{name} cannot be imported"):
        api = import_module(MODULES[name])

    class Logger(api.ILogger):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            api.ILogger.__init__(self)
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if severity in (api.ILogger.Severity.INTERNAL_ERROR, api.ILogger.Severity.ERROR):
                self.errors.append(" ".join(message.split()))

    return TensorRt(name, api, Logger())
