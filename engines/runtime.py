"""A runtime and its runners. The default is OpenVINO on the CPU, which is imported only when it is used."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence
    from concurrent.futures import Future
    from pathlib import Path

    from engines.arrays import Array
    from engines.gpu import Gpu
    from engines.model import Model, NetworkSpec
    from engines.runner import Evaluator, Loader, Runner


_ahead: dict[tuple[Path, NetworkSpec], Future[Runner]] = {}


def load_ahead(model: Model) -> None:
    """Start compiling for the CPU on another thread. `load_on_cpu` then waits for it, and gets its faults."""
    from concurrent.futures import ThreadPoolExecutor

    from engines.openvino_runner import import_openvino

    # Imports stay on this thread, since two threads that import one package may each see half of it.
    import_openvino()
    pool = ThreadPoolExecutor(1, "compile")
    for network in model.networks:
        _ahead[model.folder, model.spec(network)] = pool.submit(_compile_for_cpu, model, network)
    pool.shutdown(wait=False)


def load_on_cpu(model: Model, network: str) -> Runner:
    started = _ahead.pop((model.folder, model.spec(network)), None)
    return started.result() if started else _compile_for_cpu(model, network)


def _compile_for_cpu(model: Model, network: str) -> Runner:
    from engines.openvino_runner import OpenVinoRunner

    # Only these have tiles enough for two lanes. A third would cost more memory than it saves time.
    many_tiles = network in ("scout", "detector", "arteries") and not model.spec(network).slicing
    return OpenVinoRunner(model, network, lanes=min(2, len(os.sched_getaffinity(0))) if many_tiles else 1)


def _evaluate_on_cpu(onnx: bytes, inputs: Sequence[Array]) -> Array:
    from engines.openvino_runner import evaluate_on_cpu

    return evaluate_on_cpu(onnx, inputs)


@dataclass(frozen=True)
class Runtime:
    """A library that runs networks, the GPU that it runs them on if any, and the runners that it has made."""

    name: str = "cpu"
    loader: Loader = load_on_cpu
    gpu: Gpu | None = None
    evaluator: Evaluator = _evaluate_on_cpu
    runners: dict[tuple[Path, NetworkSpec], Runner] = field(default_factory=dict)

    def load(self, model: Model, networks: Sequence[str]) -> Runner:
        """Load all of these networks or none, and return the last."""
        keys = {(model.folder, model.spec(network)): network for network in networks}
        self.runners.update({key: self.loader(model, keys[key]) for key in keys if key not in self.runners})
        return self.runners[model.folder, model.spec(networks[-1])]

    def close(self) -> None:
        self.runners.clear()
        if self.gpu:
            self.gpu.close()
