"""`clotwatch build`."""

from appliance.cli.progress import progress_bar
from appliance.reports.wording import printable
from engines.backend import open_backend
from engines.build import BuiltEngine, build_engines
from engines.discovery import gpu_is_present
from engines.model import Model, load_model


def build(*, model: str, backend: str) -> None:
    loaded = load_model(model)
    on_cpu = backend == "cpu" or (backend == "auto" and not gpu_is_present())
    with progress_bar("Building"):
        lines = _try_on_cpu(loaded) if on_cpu else map(_describe, build_engines(loaded, backend))
    for line in lines:
        print(printable(line), flush=True)


def _try_on_cpu(model: Model) -> list[str]:
    """An install script can then call `build` on any machine, and learn whether the model runs there."""
    with open_backend("cpu") as backend:
        for network in model.networks:
            backend.load(model, network)
    return [f"The model {model.manifest.name} loads on the CPU, which needs no engines."]


def _describe(engine: BuiltEngine) -> str:
    how = "cached" if engine.cached else f"built in {engine.seconds:.1f} s"
    return f"{engine.network}: {how}, {engine.path}"
