"""Compiles a model's TensorRT engines ahead of time, so that the first scan does not wait for them."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from engines.discovery import gpu_is_present
from engines.errors import BackendError
from engines.faults import gpu_faults
from engines.gpu import Gpu
from engines.model import Model
from engines.plans import PlanCache
from engines.tensorrt_library import MODULES, import_tensorrt


@dataclass(frozen=True)
class BuiltEngine:
    network: str
    path: Path
    seconds: float
    #: Whether the cache held it already.
    cached: bool


def build_engines(model: Model, backend: str = "auto", cache_dir: Path | None = None) -> list[BuiltEngine]:
    """Build for this machine's GPU. Without one, TensorRT-RTX builds portable plans."""
    if backend != "auto" and backend not in MODULES:
        raise BackendError(f"The {backend} back end has no engines to build; choose {' or '.join(MODULES)}.")
    library = import_tensorrt(backend)
    with gpu_faults("The engines cannot be built"), ExitStack() as stack:
        portable = library.is_rtx and not gpu_is_present()
        gpu = None if portable else stack.enter_context(closing(Gpu())).description
        plans = PlanCache(library, gpu, cache_dir)
        return [_build(plans, model, network) for network in model.networks]


def _build(plans: PlanCache, model: Model, network: str) -> BuiltEngine:
    start = perf_counter()
    plan = plans.fetch(model, network)
    return BuiltEngine(network, plan.path, perf_counter() - start, plan.cached)
