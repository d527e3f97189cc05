"""Qualifies a GPU machine: each kernel, operator and engine against the CPU, and then a real scan."""

import traceback
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import distributions
from time import perf_counter

import msgspec
from onnx import NodeProto

from appliance.doctor.agreement import disagreements
from appliance.doctor.analysis import check_engine, check_kernels, compared
from appliance.doctor.check import Check
from appliance.doctor.machine import check_machine
from appliance.doctor.timing import time_tile, time_volume
from appliance.domain.result import Finding, Verdict
from appliance.imaging.volume import Volume
from appliance.pipeline import Analyser
from engines.backend import Backend, open_backend
from engines.errors import EngineError, WrongNumbersError
from engines.layers import LayerComparison, Layers, distinct_operators, narrow, transposed_upsampling
from engines.model import Model

#: What a GPU should reach on a scan of the usual size. A miss is reported, and fails no check.
TARGET_MS = 100
TARGET_GPU_GB = 2
_PACKAGES = ("clotwatch", "cupy", "numpy", "openvino", "pycuda", "tensorrt")


class Report(msgspec.Struct, kw_only=True):
    """What `clotwatch qualify` writes. Whatever was not reached or does not apply is null or empty."""

    #: Whether every check passed on a GPU. A rehearsal on a CPU qualifies nothing.
    qualified: bool = False
    model: str
    model_version: str
    backend: str | None = None
    device: str | None = None
    versions: dict[str, str]
    checks: list[Check] = []
    #: Whether the upsampling in the files of release 0.1.0 is computed rightly. No shipped model has it.
    transposed_upsampling: Check | None = None
    scan_shape_zyx: tuple[int, ...]
    findings: tuple[Finding, ...] = ()
    cpu_findings: tuple[Finding, ...] = ()
    #: From the volume in host memory to its findings.
    scan_ms: dict[str, int] = {}
    tile_ms: dict[str, float] = {}
    gpu_memory_gb: float | None = None
    meets_targets: bool | None = None
    #: How long each step of the qualification took.
    step_seconds: dict[str, float] = {}


class Qualification:
    """One run of the checks. It goes on after a fault while a later step could still tell something."""

    def __init__(self, model: Model, volume: Volume, repeats: int) -> None:
        self._model, self._volume, self._repeats = model, volume, repeats
        installed = {each.name: each.version for each in distributions()}
        self.report = Report(
            model=model.manifest.name,
            model_version=model.version,
            versions={name: installed[name] for name in sorted(installed) if name.startswith(_PACKAGES)},
            scan_shape_zyx=volume.hu.shape,
        )
        self._engines_passed = False

    def run(self, backend_name: str) -> Iterator[Check]:
        """Yields each check as it ends, with `report` brought up to date."""
        yield from self._step("machine", [check_machine()])
        try:
            backend = open_backend(backend_name, strict=True)
        except EngineError as error:
            yield from self._step("back end", [Check("back end", False, str(error))])
            return
        with backend:
            self.report.backend, self.report.device = backend.name, backend.device
            yield from self._step("kernels", check_kernels(backend))
            yield from self._step("engines", self._engines(backend))
            # The scan comes before the operators, whose engines would count as its memory.
            if self._engines_passed:
                yield from self._step("scan", self._scan(backend))
            if backend.name == self.report.backend:
                yield from self._step("operators", self._operators(backend))
                self.report.qualified = bool(backend.gpu) and all(c.passed for c in self.report.checks)
                # This goes last, since it is the likeliest to bring the GPU down.
                layers = transposed_upsampling()
                trial = _check_layers(backend, layers, layers.nodes)
                (self.report.transposed_upsampling,) = _guarded("ConvTranspose + Add", trial)

    def _step(self, name: str, checks: Iterable[Check]) -> Iterator[Check]:
        start = perf_counter()
        for check in _guarded(name, checks):
            self.report.checks.append(check)
            yield check
        self.report.step_seconds[name] = round(perf_counter() - start, 1)

    def _engines(self, backend: Backend) -> Iterator[Check]:
        model, checks = self._model, []
        try:
            for network in model.networks:
                checks.append(check_engine(model, network, backend))
                self.report.tile_ms[network] = time_tile(backend.load(model, network), self._repeats)
        except WrongNumbersError as error:
            checks.append(Check("engines", False, str(error)))
        yield from checks
        self._engines_passed = all(check.passed for check in checks)
        for network in () if self._engines_passed else model.networks:
            wrong = narrow(model, network, backend.evaluate)
            detail = f"{wrong.name}: {_describe(wrong).detail}" if wrong else "none is far off the CPU's"
            yield Check(f"layers of {network}", not wrong, detail)

    def _scan(self, backend: Backend) -> Iterator[Check]:
        report = self.report
        seen, report.scan_ms = time_volume(Analyser(self._model, backend), self._volume, self._repeats)
        if backend.gpu:
            report.gpu_memory_gb = round(backend.gpu.memory_used_bytes() / 1e9, 2)
            report.meets_targets = (
                report.scan_ms["total"] <= TARGET_MS and report.gpu_memory_gb <= TARGET_GPU_GB
            )
        with open_backend("cpu") as cpu:
            expected = Analyser(self._model, cpu).examine(self._volume)
        report.findings, report.cpu_findings = seen.findings, expected.findings
        faults = list(disagreements(seen.findings, expected.findings, self._model.manifest.operating_point))
        if seen.verdict != expected.verdict:
            faults.insert(0, f"{seen.verdict}, where the CPU says {expected.verdict}")
        elif expected.verdict is not Verdict.SUSPECTED:
            faults.append(f"The scan is {expected.verdict}, which proves little; give one with emboli.")
        same = f"{len(seen.findings)} findings, as on the CPU, in {report.scan_ms['total']} ms"
        yield Check("scan", not faults, "; ".join(faults) or same)

    def _operators(self, backend: Backend) -> Iterator[Check]:
        for layers, node in distinct_operators(self._model):
            yield from _guarded(node.op_type, _check_layers(backend, layers, [node]))


def _guarded(name: str, checks: Iterable[Check]) -> Iterator[Check]:
    """A fault becomes a failed check. A bug gives its whole traceback, as there may be no second try."""
    try:
        yield from checks
    except EngineError as error:
        yield Check(name, False, str(error))
    except Exception:
        yield Check(name, False, traceback.format_exc())


def _check_layers(backend: Backend, layers: Layers, nodes: Sequence[NodeProto]) -> Iterator[Check]:
    yield _describe(layers.compare(backend.evaluate, nodes))


def _describe(comparison: LayerComparison) -> Check:
    check = compared(comparison, "FP32")
    return check if check.passed else Check(check.name, False, f"{check.detail}, {comparison.where}")
