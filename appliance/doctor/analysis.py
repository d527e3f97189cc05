"""Whether scans are analysed rightly: each kernel and engine against its reference, then whole phantoms."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from scipy import ndimage

from appliance.demo.dicom import write_series
from appliance.demo.phantom import make_phantom
from appliance.doctor.check import Check
from appliance.doctor.machine import check_machine
from appliance.domain.result import Verdict
from appliance.imaging.series import find_series
from appliance.pipeline import Analyser
from engines.backend import Backend, open_backend
from engines.errors import EngineError
from engines.faults import gpu_faults
from engines.model import Model, load_model
from engines.openvino_runner import OpenVinoRunner
from engines.verification import Comparison, compare_kernels, compare_runners


def run_checks(model: str, backend: str) -> Iterator[Check]:
    """Stops early only if the model cannot be loaded at all."""
    yield check_machine()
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
                yield from check_kernels(opened)
                yield from (check_engine(loaded, network, opened) for network in loaded.networks)
        except EngineError as error:
            yield Check("references", False, str(error))
        yield _phantom(analyser, clots=True)
        yield _phantom(analyser, clots=False)


def check_kernels(backend: Backend) -> Iterator[Check]:
    return (compared(comparison, "its plain definition") for comparison in compare_kernels(backend.upload))


def check_engine(model: Model, network: str, backend: Backend) -> Check:
    comparison = compare_runners(backend.load(model, network), OpenVinoRunner(model, network, "fp32"))
    return compared(comparison, "the log-odds in FP32")


def compared(comparison: Comparison, reference: str) -> Check:
    detail = f"{comparison.difference:.2g} off {reference} (limit {comparison.limit:g})"
    return Check(comparison.name, comparison.passed, detail)


def _phantom(analyser: Analyser, *, clots: bool) -> Check:
    """From DICOM files, as a scan would come."""
    phantom, known = make_phantom(0, clots=clots), analyser.warnings
    with TemporaryDirectory(prefix="clotwatch-doctor-") as folder:
        write_series(phantom.volume, Path(folder), seed=0)
        (series,) = find_series([Path(folder)])
        result = analyser.analyse(series).result
    near_clot = ndimage.maximum_filter(phantom.clot, 3)
    hits = sum(bool(near_clot[phantom.volume.grid.nearest_voxels(f.point_mm)]) for f in result.findings)
    right = 0 < hits == len(result.findings) if clots else result.verdict is Verdict.NOT_DETECTED
    timings = ", ".join(f"{stage} {ms}" for stage, ms in result.timings_ms.items())
    found = f", {hits} of {len(result.findings)} findings in a clot" if result.findings else ""
    faults = [warning for warning in result.warnings if warning not in known]
    return Check(
        "phantom with clots" if clots else "phantom without",
        right and not faults,
        " ".join([f"{result.verdict}{found}; ms: {timings}", *faults]),
    )
