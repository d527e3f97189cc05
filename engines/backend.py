"""Chooses where networks run. Imports no numerics until one is opened, so that `--help` stays quick."""

from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from engines.discovery import gpu_is_present
from engines.errors import BackendError, EngineError
from engines.faults import gpu_faults
from engines.runtime import Runtime, load_on_cpu

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from pathlib import Path

    from engines.arrays import Array
    from engines.gpu import Gpu
    from engines.model import Model
    from engines.runner import Loader, Runner

BACKENDS = ("auto", "cpu", "tensorrt", "tensorrt-rtx")


class Backend:
    """A device and the runtime on it, with the CPU to fall back on. Open, use and close it on one thread.

    Loading may fall back to the CPU, so load before uploading a scan or reading `name` and `warnings`.
    """

    def __init__(
        self,
        name: str = "cpu",
        loader: Loader = load_on_cpu,
        gpu: Gpu | None = None,
        *,
        may_fall_back: bool = False,
    ) -> None:
        self.warnings: tuple[str, ...] = ()
        #: Whether the GPU was lost while at work. After a sticky CUDA error only a new process can use it.
        self.needs_new_process = False
        self._cpu = Runtime()
        self._preferred = self._current = Runtime(name, loader, gpu)
        self._may_fall_back = may_fall_back
        self._fault: str | None = None

    @property
    def name(self) -> str:
        return self._current.name

    @property
    def gpu(self) -> Gpu | None:
        return self._current.gpu

    @property
    def device(self) -> str:
        """The card or the processor, by name."""
        from engines.openvino_runner import describe_cpu

        return self.gpu.description if self.gpu else describe_cpu()

    def load(self, model: Model, network: str) -> Runner:
        """The network's runner, which is made once. On a GPU, the model's other networks load with it."""
        if self.gpu:
            # Runners that have been handed out must keep their GPU.
            rescued = (BackendError,) if self._may_fall_back and not self._current.runners else ()
            with self._falling_back(f"The {self.name} back end could not load the model", rescued):
                return self._current.load(model, (*model.networks, network))
        return self._current.load(model, (network,))

    def upload(self, hu: Array) -> Array:
        """Put a scan where the runners are."""
        return self.gpu.upload(hu) if self.gpu else hu

    def evaluate(self, onnx: bytes, inputs: Sequence[Array]) -> Array:
        """Run a bare ONNX graph once, unchecked, so that it can be compared with the CPU."""
        return self._current.evaluator(onnx, inputs)

    def run[T](self, work: Callable[[], T]) -> tuple[T, str | None]:
        """Do the work, and if the GPU fails, do it again on the CPU. Returns its result and that fault.

        `work` must call `upload` and `load` itself. The next work goes to the GPU again if that responds.
        """
        if not self.gpu:
            return work(), None
        # A ModelError counts too, since values that overflow in FP16 do not on the CPU.
        with self._falling_back("The GPU failed", (EngineError,)):
            return work(), None
        try:
            return work(), self._fault
        finally:
            self._current = self._preferred

    def close(self) -> None:
        self._preferred.close()
        self._cpu.close()
        self._preferred = self._current = self._cpu

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_gpu(self, name: str, cache_dir: Path | None) -> None:
        from engines.tensorrt_runner import open_tensorrt

        with self._falling_back("The GPU cannot be opened", (BackendError,) if self._may_fall_back else ()):
            self._preferred = self._current = open_tensorrt(name, cache_dir)

    @contextmanager
    def _falling_back(self, what_failed: str, rescued: tuple[type[EngineError], ...]) -> Iterator[None]:
        """The one way onto the CPU. It lasts, unless the GPU had loaded a model and still responds."""
        try:
            with gpu_faults(what_failed):
                yield
        except rescued as error:
            was_working = bool(self._current.runners)
            if was_working and self.gpu and self.gpu.responds():
                self._current = self._cpu
                self._fault = f"This scan was finished on the CPU, which is slower. {error}"
            else:
                self.close()
                self.needs_new_process = was_working
                self._fault = (
                    f"This machine has an NVIDIA GPU, but scans run on the CPU, which is slower. {error}"
                )
                self.warnings += (self._fault,)


def open_backend(name: str = "auto", cache_dir: Path | None = None, *, strict: bool = False) -> Backend:
    """Open one of `BACKENDS`. Only `auto` falls back to the CPU, unless `strict`, and says why."""
    if name not in BACKENDS:
        raise BackendError(f"There is no back end named {name}; choose one of: {', '.join(BACKENDS)}.")
    backend = Backend(may_fall_back=name == "auto" and not strict)
    if name != "cpu" and (name != "auto" or gpu_is_present()):
        backend._open_gpu(name, cache_dir)
    return backend
