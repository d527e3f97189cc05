"""The GPU itself: its primary context, our one stream, and the page-locked buffers for uploads."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from engines.arrays import Array
from engines.errors import BackendError
from engines.faults import gpu_faults, nvidia_calls
from engines.kernels.launch import KERNELS, compiled

#: 16 MiB of int16: large enough to fill the bus, and small enough that little waits for the first chunk.
STAGING_VOXELS = 1 << 23
#: One core fills a buffer more slowly than the bus empties it.
_COPYING_THREADS = 4


class Gpu:
    """Makes the first visible GPU, and one stream on it, current on this thread until it is closed."""

    def __init__(self) -> None:
        with nvidia_calls("The GPU cannot be opened"), ExitStack() as stack:
            import cupy
            from pycuda import driver

            driver.init()
            device = driver.Device(0)
            self.description = "{} (sm_{}{})".format(device.name(), *device.compute_capability())
            # CuPy, TensorRT and PyTorch all live in the primary context; any other could not share pointers.
            # CuPy takes its own hold first, since its kernels and arrays may outlive this object.
            cupy.cuda.runtime.setDevice(0)
            context = device.retain_primary_context()
            # Left to its destructor, pycuda would release it with the call that is meant for other contexts.
            stack.callback(context.detach)
            context.push()
            stack.callback(context.pop)
            self._stream = stack.enter_context(cupy.cuda.Stream(non_blocking=True))
            self._staging: list[tuple[Array, Any]] = [
                (driver.pagelocked_empty(STAGING_VOXELS, np.int16), cupy.cuda.Event(disable_timing=True))
                for _ in range(2)
            ]
            stack.callback(self._staging.clear)
            self._copiers = stack.enter_context(ThreadPoolExecutor(_COPYING_THREADS, "upload"))
            # CuPy pools memory by stream, so no later stream could reuse what this one leaves.
            stack.callback(cupy.get_default_memory_pool().free_all_blocks, self._stream)
            stack.callback(self._stream.synchronize)
            # A broken compiler should show now, while falling back is easy, and not in the middle of a scan.
            for name in KERNELS:
                compiled(name)
            self._undo = stack.pop_all()

    def upload(self, hu: Array) -> Array:
        """Copy int16 voxels to the device. One staging buffer fills while the other crosses the bus."""
        import cupy

        volume = cupy.empty(hu.shape, np.int16)
        source, target = hu.reshape(-1), volume.reshape(-1)
        for start, (buffer, sent) in zip(range(0, hu.size, STAGING_VOXELS), cycle(self._staging)):
            chunk = source[start : start + STAGING_VOXELS]
            sent.synchronize()
            parts = (np.array_split(each, _COPYING_THREADS) for each in (buffer[: chunk.size], chunk))
            list(self._copiers.map(partial(np.copyto, casting="safe"), *parts))
            target[start : start + chunk.size].set(buffer[: chunk.size], stream=self._stream)
            sent.record(self._stream)
        uploaded: Array = volume
        return uploaded

    def responds(self) -> bool:
        """Whether this process can still use the GPU. After a sticky error, every CUDA call fails."""
        try:
            with gpu_faults("The GPU is lost"):
                self._stream.synchronize()
        except BackendError:
            return False
        return True

    def memory_used_bytes(self) -> int:
        """What all processes hold on the card. CuPy's pool keeps what it frees, so our part is its peak."""
        import cupy

        free, total = cupy.cuda.runtime.memGetInfo()
        return int(total - free)

    def close(self) -> None:
        # A lost device fails every call. Each step is still tried: pycuda aborts if its context stays pushed.
        with suppress(Exception):
            self._undo.close()
