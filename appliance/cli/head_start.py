"""Tunes the process of `clotwatch scan` for a life of a few seconds."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from engines.discovery import gpu_is_present
from engines.errors import EngineError
from engines.model import load_model
from engines.runtime import load_ahead

#: About what the networks and a usual scan take. It is address space only, until it is used.
HEAP_BYTES = 3 << 29
#: The options of glibc's `mallopt`.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


@contextmanager
def head_start(model: str, backend: str) -> Iterator[None]:
    """Around the imports: the networks compile meanwhile, and no time goes on looking for garbage."""
    _allocate_in_huge_pages()
    gc.disable()
    try:
        if backend == "cpu" or (backend == "auto" and not gpu_is_present()):
            # The command finds the same fault, and reports it in its turn.
            with suppress(EngineError):
                load_ahead(load_model(model))
        yield
    finally:
        gc.freeze()
        gc.enable()


def _allocate_in_huge_pages() -> None:
    """Make this process's heap one run of huge pages, which it keeps until it ends.

    Most kernels give huge pages only on request. NumPy asks for them, but OpenVINO does not, and would spend
    half a second of processor time on touching its buffers 4 KiB at a time.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**31 - 1)):
            mallopt(option, value)
        with suppress(MemoryError):
            np.empty(HEAP_BYTES, np.uint8)
