"""Tells the faults of a GPU from bugs of our own, and puts the former into a sentence."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from traceback import walk_tb

from engines.errors import BackendError, EngineError

#: How the names of the packages that drive a GPU begin. Their exceptions have no common base.
_GPU_PACKAGES = ("cuda", "cupy", "pycuda", "tensorrt", "torch")


def gpu_faults(what_failed: str) -> AbstractContextManager[None]:
    """Around our own GPU code: a fault of the GPU becomes a `BackendError`, and a bug passes unchanged."""
    return _explained(what_failed, _is_gpu_fault)


def nvidia_calls(what_failed: str) -> AbstractContextManager[None]:
    """Around nothing but calls into NVIDIA's libraries, which can fail with any type of exception.

    Without a driver, for instance, TensorRT's constructors raise TypeError.
    """
    return _explained(what_failed, lambda _: True)


def _is_gpu_fault(error: Exception) -> bool:
    """From inside CuPy, a TypeError means our misuse, but an OSError means a broken installation."""
    if isinstance(error, MemoryError) or type(error).__module__.startswith(_GPU_PACKAGES):
        return True
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    of_installation = type(error) is RuntimeError or isinstance(error, ImportError | OSError)
    return of_installation and any(module.startswith(_GPU_PACKAGES) for module in modules)


@contextmanager
def _explained(what_failed: str, is_gpu_fault: Callable[[Exception], bool]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, EngineError) or not is_gpu_fault(error):
            raise
        if isinstance(error, ModuleNotFoundError):
            raise BackendError(
                f"{what_failed}: {error.name} is not installed; install clotwatch[gpu]."
            ) from error
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise BackendError(
            f"{what_failed} ({cause}); check the card and its driver with nvidia-smi."
        ) from error
