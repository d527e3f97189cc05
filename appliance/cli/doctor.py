"""`clotwatch doctor`."""

from itertools import chain
from pathlib import Path

from appliance.doctor.analysis import run_checks
from appliance.doctor.check import Check
from appliance.doctor.destinations import check_destinations
from appliance.doctor.service import check_service
from appliance.domain.result import NOTICE
from appliance.reports.wording import printable
from appliance.service.config import load_config
from appliance.service.logs import mute_libraries
from appliance.terminal.exits import ExitCode
from appliance.terminal.output import print_json


def doctor(*, as_json: bool, file: Path | None, model: str | None, backend: str | None) -> ExitCode:
    """Each line is printed as its check ends, since building engines can take minutes."""
    mute_libraries()
    config, failed = load_config(file, inbox=None if file else ".", model=model, backend=backend), []
    service = check_service(config, configured=file is not None)
    for check in chain(service, check_destinations(config), run_checks(config.model, config.backend)):
        if as_json:
            print_json(check)
        else:
            print_check(check)
        if not check.passed:
            failed.append(check.name)
    if not as_json:
        verdict = f"NOT fit for service; see: {', '.join(failed)}." if failed else "Fit for service."
        print(f"\n{printable(verdict)} {NOTICE}")
    return ExitCode.FAILED if failed else ExitCode.OK


def print_check(check: Check) -> None:
    print(printable(f"{'ok' if check.passed else 'FAIL':<6}{check.name:<20} {check.detail}"), flush=True)
