"""`clotwatch build`."""

import grp
import os
import pwd
from pathlib import Path

from appliance.reports.wording import printable
from appliance.service.config import load_config
from appliance.service.install import CONFIG
from appliance.terminal.progress import progress_bar
from engines.backend import open_backend
from engines.build import BuiltEngine, build_engines
from engines.discovery import gpu_is_present
from engines.errors import BackendError
from engines.model import Model, load_model

#: The unit's CacheDirectory, which is its home folder too.
SERVICE_CACHE = Path("/var/cache/clotwatch")
SERVICE_CONFIG = Path("/") / CONFIG


def build(*, model: str | None, backend: str | None) -> None:
    """Where the service is installed, build for it: in its cache, and by default its model and back end."""
    chose_a_cache = "CACHE_DIRECTORY" in os.environ or "XDG_CACHE_HOME" in os.environ
    has_service = SERVICE_CACHE.is_dir() and not chose_a_cache
    file = None
    if has_service and os.geteuid() in (0, SERVICE_CACHE.stat().st_uid):
        file = SERVICE_CONFIG if SERVICE_CONFIG.exists() else None
        _become_the_service()
    elif has_service:
        print("The service has a cache of its own; run this command with sudo to fill that one.")
    config = load_config(file, inbox=None if file else ".", model=model, backend=backend)
    with progress_bar("Building"):
        lines = _build(config.model, config.backend)
    for line in lines:
        print(printable(line), flush=True)


def _become_the_service() -> None:
    """The service must own what is written, and root must not run engines that the service could alter."""
    user = pwd.getpwuid(SERVICE_CACHE.stat().st_uid)
    if os.geteuid() != user.pw_uid:
        # The unit grants the groups that own the GPU's device nodes.
        os.setgroups([group.gr_gid for group in grp.getgrall() if group.gr_name in ("video", "render")])
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
    os.environ["HOME"] = os.environ["CACHE_DIRECTORY"] = str(SERVICE_CACHE)


def _build(model: str, backend: str) -> list[str]:
    loaded = load_model(model)
    if backend == "cpu" or (backend == "auto" and not gpu_is_present()):
        return _try_on_cpu(loaded)
    engines = build_engines(loaded, backend)
    if gpu_is_present():
        _compile_kernels(loaded, backend)
    return list(map(_describe, engines))


def _compile_kernels(model: Model, backend: str) -> None:
    """CuPy and TensorRT-RTX compile their kernels on first use and cache them, so a phantom uses them."""
    from appliance.demo.phantom import make_phantom
    from appliance.pipeline import Analyser

    with open_backend(backend, strict=True) as opened:
        if fault := Analyser(model, opened).examine(make_phantom(0, clots=True).volume).gpu_fault:
            raise BackendError(fault)


def _try_on_cpu(model: Model) -> list[str]:
    """An install script can then call `build` on any machine, and learn whether the model runs there."""
    with open_backend("cpu") as backend:
        for network in model.networks:
            backend.load(model, network)
    return [f"The model {model.manifest.name} loads on the CPU, which needs no engines."]


def _describe(engine: BuiltEngine) -> str:
    how = "cached" if engine.cached else f"built in {engine.seconds:.1f} s"
    return f"{engine.network}: {how}, {engine.path}"
