"""TensorRT-RTX's API over OpenVINO. An engine reads and writes FP16 at the addresses that it is given."""

import ctypes
import pickle
from enum import Enum
from math import prod
from types import SimpleNamespace

import numpy as np
import onnx

from engines.openvino_runner import import_openvino

DataType = Enum("DataType", ["HALF", "FLOAT"])
TensorIOMode = Enum("TensorIOMode", ["INPUT", "OUTPUT"])


class ILogger:
    Severity = Enum("Severity", ["INTERNAL_ERROR", "ERROR"])


class INetworkDefinition:
    def __init__(self):
        self._onnx, self._input = b"", SimpleNamespace(shape=None)

    def get_input(self, index):
        return self._input


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, model):
        self._network._onnx = model
        return True


class IBuilderConfig:
    def set_memory_pool_limit(self, pool, size):
        pass

    def set_compute_capability(self, capability, index):
        pass


class Builder:
    def __init__(self, card, logger):
        self._card = card

    def create_network(self, flags):
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        self._card.plans_built += 1
        model = onnx.load_from_string(network._onnx)
        self._card.miscompile(model.graph)
        return pickle.dumps((model.SerializeToString(), network._input.shape))


class Runtime:
    def __init__(self, card, logger):
        self._card = card

    def deserialize_cuda_engine(self, plan):
        try:
            return ICudaEngine(self._card, *pickle.loads(plan))
        except pickle.UnpicklingError:
            return None


class IRuntimeCache:
    def __init__(self):
        self._kernels = b""

    def serialize(self):
        return self._kernels

    def deserialize(self, blob):
        self._kernels = blob
        return True


class IRuntimeConfig:
    def __init__(self):
        self._cache = IRuntimeCache()

    def create_runtime_cache(self):
        return IRuntimeCache()

    def set_runtime_cache(self, cache):
        self._cache = cache


class ICudaEngine:
    def __init__(self, card, model, shape):
        core = import_openvino().Core()
        graph = core.read_model(model)
        graph.reshape({0: list(shape)})
        self._card, self._compiled = card, core.compile_model(graph, "CPU", {"ENABLE_CPU_PINNING": False})
        self._inputs = {f"input {index}": port for index, port in enumerate(graph.inputs)}
        self._ports = self._inputs | {"output": graph.output()}

    @property
    def num_io_tensors(self):
        return len(self._ports)

    def get_tensor_name(self, index):
        return list(self._ports)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name in self._inputs else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return DataType.HALF if self._ports[name].element_type.to_dtype() == np.float16 else DataType.FLOAT

    def create_runtime_config(self):
        return IRuntimeConfig()

    def create_execution_context(self, config):
        if not config._cache._kernels:
            self._card.engines_compiled += 1
            config._cache._kernels = b"compiled kernels"
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._buffers = engine, {}

    def get_tensor_shape(self, name):
        return tuple(self._engine._ports[name].shape)

    def set_tensor_address(self, name, address):
        shape = self.get_tensor_shape(name)
        memory = (ctypes.c_uint16 * prod(shape)).from_address(address)
        self._buffers[name] = np.frombuffer(memory, np.float16).reshape(shape)
        return True

    def execute_async_v3(self, stream):
        card, inputs = self._engine._card, [self._buffers[name] for name in self._engine._inputs]
        assert stream == card.streams[-1].ptr != 0, "an engine must share CuPy's stream, or they would race"
        if not card.lost:
            self._buffers["output"][...] = self._engine._compiled(inputs)[0]
        return not card.lost
