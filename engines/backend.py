"""Chooses where networks run. Imports no numerics until one is opened, so that `--help` stays quick."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from engines.discovery import gpu_faults, gpu_is_present
from engines.errors import BackendError

if TYPE_CHECKING:
    from pathlib import Path

    from engines.arrays import Array
    from engines.gpu import Gpu
    from engines.model import Model
    from engines.runner import Loader, Runner

BACKENDS = ("auto", "cpu", "tensorrt", "tensorrt-rtx")


class Backend:
    """A device and the runtime on it. Open, use and close it on one thread.

    Loading may fall back to the CPU, so load before uploading a scan or reading `name` and `warnings`.
    """

    def __init__(
        self,
        name: str,
        loader: Loader,
        gpu: Gpu | None = None,
        *,
        may_fall_back: bool = False,
        warnings: tuple[str, ...] = (),
    ) -> None:
        self.name = name
        self.warnings = warnings
        self._loader = loader
        self._gpu = gpu
        self._may_fall_back = may_fall_back
        self._runners: dict[tuple[Path, object], Runner] = {}

    @property
    def on_gpu(self) -> bool:
        return self._gpu is not None

    @property
    def device(self) -> str:
        """The card or the processor, by name."""
        from engines.openvino_runner import describe_cpu

        return self._gpu.description if self._gpu else describe_cpu()

    def load(self, model: Model, network: str) -> Runner:
        """The network's runner, which is made once and lasts until the back end is closed."""
        key = (model.folder, model.spec(network))
        if key not in self._runners and self._gpu:
            self._load_on_gpu(model)
        if key not in self._runners:
            self._runners[key] = self._loader(model, network)
        return self._runners[key]

    def upload(self, hu: Array) -> Array:
        """Put a scan where the runners are."""
        return self._gpu.upload(hu) if self._gpu else hu

    def close(self) -> None:
        self._runners.clear()
        gpu, self._gpu = self._gpu, None
        if gpu:
            gpu.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _load_on_gpu(self, model: Model) -> None:
        """Load all of a model's networks or none, so that they never end up on different devices."""
        try:
            with gpu_faults(f"The {self.name} back end could not load the model"):
                self._runners |= {
                    (model.folder, model.spec(network)): self._loader(model, network)
                    for network in model.networks
                }
        except BackendError as error:
            if not self._may_fall_back or self._runners:
                raise
            self.close()
            self.name, self._loader = "cpu", _load_on_cpu
            self.warnings += (_fallback_warning(error),)


def open_backend(name: str = "auto", cache_dir: Path | None = None) -> Backend:
    """Open one of `BACKENDS`. Only `auto` falls back to the CPU, and says why if there is a GPU."""
    if name not in BACKENDS:
        raise BackendError(f"There is no back end named {name}; choose one of: {', '.join(BACKENDS)}.")
    if name == "cpu" or (name == "auto" and not gpu_is_present()):
        return Backend("cpu", _load_on_cpu)
    try:
        return _open_tensorrt(name, cache_dir)
    except BackendError as error:
        if name != "auto":
            raise
        return Backend("cpu", _load_on_cpu, warnings=(_fallback_warning(error),))


def _open_tensorrt(name: str, cache_dir: Path | None) -> Backend:
    from engines.gpu import Gpu
    from engines.openvino_runner import OpenVinoRunner
    from engines.plans import PlanCache
    from engines.tensorrt_library import import_tensorrt
    from engines.tensorrt_runner import TensorRtRunner
    from engines.verification import verified

    library = import_tensorrt(name)
    gpu = Gpu()
    plans = PlanCache(library, gpu.description, cache_dir)

    def load(model: Model, network: str) -> Runner:
        runner = TensorRtRunner(plans, model, network)
        return verified(library.name, runner, OpenVinoRunner(model, network, "fp32"))

    return Backend(library.name, load, gpu, may_fall_back=name == "auto")


def _load_on_cpu(model: Model, network: str) -> Runner:
    from engines.openvino_runner import OpenVinoRunner

    return OpenVinoRunner(model, network)


def _fallback_warning(error: BackendError) -> str:
    return f"This machine has an NVIDIA GPU, but scans run on the CPU, which is slower. {error}"
