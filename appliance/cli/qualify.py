"""`clotwatch qualify`."""

from pathlib import Path

import msgspec

from appliance.cli.doctor import print_check
from appliance.doctor.qualification import TARGET_GPU_GB, TARGET_MS, Qualification, Report
from appliance.errors import InputError
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series
from appliance.service.logs import mute_libraries
from appliance.storage import write_atomically
from appliance.terminal.exits import ExitCode
from engines.discovery import gpu_is_present
from engines.errors import BackendError
from engines.model import load_model


def qualify(scan: Path, *, out: Path, repeats: int, model: str, backend: str) -> ExitCode:
    """The report is written again after each check, so that it survives a crash of the driver."""
    if backend == "auto" and not gpu_is_present():
        raise BackendError("This machine has no NVIDIA GPU to qualify; give --backend cpu to rehearse.")
    mute_libraries()
    found = find_series([scan])
    if len(found) != 1:
        raise InputError(f"{scan} holds {len(found)} series; give one CT angiogram with emboli.")
    qualification = Qualification(load_model(model), read_volume(found[0]), repeats)
    report = qualification.report
    for check in qualification.run(backend):
        print_check(check)
        _save(report, out)
    _save(report, out)
    failed = [check.name for check in report.checks if not check.passed]
    print(f"\n{_verdict(report, failed)} The report is in {out}.")
    return ExitCode.FAILED if failed else ExitCode.OK


def _save(report: Report, out: Path) -> None:
    write_atomically(out, msgspec.json.format(msgspec.json.encode(report)) + b"\n")


def _verdict(report: Report, failed: list[str]) -> str:
    if failed:
        return f"NOT qualified; see: {', '.join(failed)}."
    if not report.qualified:
        return "Rehearsed on the CPU, which qualifies no GPU."
    return (
        f"Qualified. A scan takes {report.scan_ms['total']} ms (target {TARGET_MS}) and "
        f"{report.gpu_memory_gb} GB of GPU memory (target {TARGET_GPU_GB})."
    )
