"""Whether this machine is fit for service: each layer against its reference, then phantoms end to end."""

import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import msgspec
from scipy import ndimage

from appliance.delivery.pacs import Pacs
from appliance.demo.dicom import write_series
from appliance.demo.phantom import make_phantom
from appliance.domain.result import Verdict
from appliance.errors import ClotwatchError
from appliance.imaging.series import find_series
from appliance.pipeline import Analyser
from appliance.service.config import Config
from engines.backend import Backend, open_backend
from engines.discovery import gpu_faults
from engines.errors import EngineError
from engines.model import Model, load_model
from engines.openvino_runner import OpenVinoRunner
from engines.verification import Comparison, compare_kernels, compare_runners

#: A scan of the usual size takes up to 1.5 GB, and the system needs the rest.
MIN_MEMORY_GB = 2


class Check(msgspec.Struct, frozen=True):
    name: str
    passed: bool
    detail: str


def run_checks(model: str, backend: str) -> Iterator[Check]:
    """Stops early only if the model cannot be loaded at all."""
    yield _machine()
    with ExitStack() as stack:
        start = perf_counter()
        try:
            loaded = load_model(model)
            opened = stack.enter_context(open_backend(backend))
            analyser = Analyser(loaded, opened)
        except EngineError as error:
            yield Check("back end", False, str(error))
            return
        seconds = perf_counter() - start
        ready = f"{opened.name} on {opened.device}; model {loaded.manifest.name} ready in {seconds:.1f} s"
        yield Check("back end", not opened.warnings, " ".join(opened.warnings) or ready)
        try:
            with gpu_faults("The comparisons broke off"):
                yield from _against_references(loaded, opened)
        except EngineError as error:
            yield Check("references", False, str(error))
        yield _phantom(analyser, clots=True)
        yield _phantom(analyser, clots=False)


def check_destinations(config: Config) -> Iterator[Check]:
    """Each PACS is called, and sent nothing. A webhook is not called, since that would page someone."""
    for destination in config.destinations:
        try:
            destination.check()
            if isinstance(destination, Pacs):
                destination.echo()
        except ClotwatchError as error:
            yield Check(destination.name, False, str(error))
        else:
            called = isinstance(destination, Pacs)
            yield Check(destination.name, True, "takes our key images" if called else "set up; not called")


def _machine() -> Check:
    memory_gb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    detail = (
        f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}, "
        f"{len(os.sched_getaffinity(0))} cores, {memory_gb:.1f} GB (needs {MIN_MEMORY_GB})"
    )
    return Check("machine", memory_gb >= MIN_MEMORY_GB, detail)


def _against_references(model: Model, backend: Backend) -> Iterator[Check]:
    for comparison in compare_kernels(backend.upload):
        yield _compared(comparison, "its plain definition")
    for network in model.networks:
        reference = OpenVinoRunner(model, network, "fp32")
        yield _compared(compare_runners(backend.load(model, network), reference), "the log-odds in FP32")


def _compared(comparison: Comparison, reference: str) -> Check:
    detail = f"{comparison.difference:.2g} off {reference} (limit {comparison.limit:g})"
    return Check(comparison.name, comparison.passed, detail)


def _phantom(analyser: Analyser, *, clots: bool) -> Check:
    """From DICOM files, as a scan would come."""
    phantom = make_phantom(0, clots=clots)
    with TemporaryDirectory(prefix="clotwatch-doctor-") as folder:
        write_series(phantom.volume, Path(folder), seed=0)
        (series,) = find_series([Path(folder)])
        result = analyser.analyse(series).result
    near_clot = ndimage.maximum_filter(phantom.clot, 3)
    hits = sum(bool(near_clot[phantom.volume.grid.nearest_voxels(f.point_mm)]) for f in result.findings)
    right = 0 < hits == len(result.findings) if clots else result.verdict is Verdict.NOT_DETECTED
    timings = ", ".join(f"{stage} {ms}" for stage, ms in result.timings_ms.items())
    found = f", {hits} of {len(result.findings)} findings in a clot" if result.findings else ""
    faults = [warning for warning in result.warnings if warning not in analyser.warnings]
    return Check(
        "phantom with clots" if clots else "phantom without",
        right and not faults,
        " ".join([f"{result.verdict}{found}; ms: {timings}", *faults]),
    )
