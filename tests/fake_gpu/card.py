"""Stands in for CuPy, pycuda and TensorRT-RTX, so that the product's own GPU code runs unchanged on a CPU.

It cannot show races between streams, FP16 arithmetic inside an engine, a vendor's bugs, time or memory.
"""

import sys
from contextlib import contextmanager
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import ndimage

from engines import tensorrt_library
from engines.kernels import launch
from tests.fake_gpu import arrays, kernels, tensorrt


class CUDARuntimeError(RuntimeError):
    __module__ = "cupy_backends.cuda.api.runtime"


class Card:
    """The state of the imagined GPU, which tests read and spoil."""

    def __init__(self):
        #: As after a sticky error: every call fails.
        self.lost = False
        #: Changes each ONNX graph that is built, as a faulty compiler would.
        self.miscompile = lambda graph: None
        self.plans_built = self.engines_compiled = 0
        self.kernels_launched = set()
        self.streams, self.contexts = [Stream(self, ptr=0)], []

    def check(self):
        if self.lost:
            raise CUDARuntimeError("cudaErrorIllegalAddress: an illegal memory access was encountered")


class Stream:
    def __init__(self, card, ptr=1, non_blocking=False):
        self._card, self.ptr, self.synchronize = card, ptr, card.check

    def __enter__(self):
        self._card.streams.append(self)
        return self

    def __exit__(self, *_):
        self._card.streams.pop()


class RawKernel:
    def __init__(self, card, code, name, options):
        self._card, self._name, self.compile = card, name, card.check

    def __call__(self, grid, block, arguments):
        self._card.check()
        self._card.kernels_launched.add(self._name)
        kernels.launch(self._name, grid, block, arguments)


def _cupy(card):
    runtime = SimpleNamespace(setDevice=lambda _: card.check(), memGetInfo=lambda: (8 << 30, 8 << 30))
    return {
        "__version__": "stand-in",
        "__getattr__": partial(arrays.member_of, "cupy", np),
        "ndarray": arrays.DeviceArray,
        "asarray": arrays.asarray,
        "asnumpy": arrays.asnumpy,
        "empty": arrays.empty,
        "RawKernel": partial(RawKernel, card),
        "get_default_memory_pool": lambda: SimpleNamespace(free_all_blocks=lambda stream: card.check()),
        "cuda": SimpleNamespace(
            runtime=runtime,
            Stream=partial(Stream, card),
            Event=lambda disable_timing: SimpleNamespace(synchronize=card.check, record=lambda stream: None),
            get_current_stream=lambda: card.streams[-1],
        ),
    }


def _pycuda_driver(card):
    context = SimpleNamespace(
        push=lambda: card.contexts.append("primary"), pop=card.contexts.pop, detach=card.check
    )
    device = SimpleNamespace(
        name=lambda: "Stand-in", compute_capability=lambda: (0, 0), retain_primary_context=lambda: context
    )
    return SimpleNamespace(init=card.check, Device=lambda index: device, pagelocked_empty=np.empty)


def _tensorrt(card):
    return vars(tensorrt) | {
        "__version__": "stand-in",
        "Builder": partial(tensorrt.Builder, card),
        "Runtime": partial(tensorrt.Runtime, card),
        "NetworkDefinitionCreationFlag": SimpleNamespace(STRONGLY_TYPED=0),
        "MemoryPoolType": Mock(["WORKSPACE"]),
        "ComputeCapability": Mock(["CURRENT"]),
    }


def _forget_imports():
    launch.compiled.cache_clear()
    tensorrt_library._import.cache_clear()


@contextmanager
def plugged_in(cache_dir):
    """While this lasts, the `tensorrt-rtx` back end opens, and caches its engines in `cache_dir`."""
    card = Card()
    modules = {
        "cupy": _cupy(card),
        "cupyx.scipy.ndimage": {"__getattr__": partial(arrays.member_of, "ndimage", ndimage)},
        "pycuda": {"driver": _pycuda_driver(card)},
        "tensorrt_rtx": _tensorrt(card),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CACHE_DIRECTORY", str(cache_dir))
        for name, members in modules.items():
            module = ModuleType(name)
            vars(module).update(members, __spec__=ModuleSpec(name, None))
            patch.setitem(sys.modules, name, module)
        _forget_imports()
        try:
            yield card
        finally:
            _forget_imports()
    assert (len(card.streams), card.contexts) == (1, []), "the GPU was left open"
