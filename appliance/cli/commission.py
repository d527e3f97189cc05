"""`clotwatch commission`: sends a phantom through the running service to each destination."""

import secrets
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

from appliance.cli.doctor import print_check
from appliance.demo.dicom import write_series
from appliance.demo.phantom import make_phantom
from appliance.doctor.check import Check
from appliance.domain.result import Verdict
from appliance.errors import InputError
from appliance.ledger.commissioning import Progress, progress_of
from appliance.ledger.database import reading
from appliance.reports.wording import printable
from appliance.service.config import Config, load_config
from appliance.service.monitoring.health import Liveness, read_health
from appliance.terminal.exits import ExitCode

POLL_S = 0.25
#: For the reports to be written, and for each destination's first attempt.
DELIVERY_S = 90


def commission(file: Path, *, save: Path | None) -> ExitCode:
    if save:
        print(printable(f"Wrote the phantom {_write_phantom(save)} to {save}."))
        return ExitCode.OK
    failed = []
    for check in _checks(load_config(file)):
        print_check(check)
        failed += [check.name] * (not check.passed)
    print(printable(f"\nNOT passed; see: {', '.join(failed)}." if failed else "\nPassed."))
    return ExitCode.FAILED if failed else ExitCode.OK


def _checks(config: Config) -> Iterator[Check]:
    def progress() -> Progress:
        with reading(config.state) as db:
            return progress_of(db, accession)

    with reading(config.state):
        health = read_health(config.state)
    yield Check("service", health.well, health.trouble or str(health.liveness))
    if health.liveness is not Liveness.RUNNING:
        return
    accession = _write_phantom(config.inbox)
    sent_at = time.monotonic()
    yield Check(
        "inbox", True, f"took a phantom with clots; its patient ID and accession number are {accession}"
    )
    seen = _wait(progress, lambda now: now.finished, config.timing.stall_s + config.timing.analysis_s)
    if not (result := seen.result) or result.verdict is not Verdict.SUSPECTED:
        yield Check("verdict", False, result.summary if result else "none came; see `clotwatch status`")
        return
    yield Check("verdict", True, f"suspected, after {time.monotonic() - sent_at:.1f} s: {result.summary}")
    names = [each.name for each in config.destinations if Verdict.SUSPECTED in each.subscriber.verdicts]
    seen = _wait(progress, lambda now: now.outcomes.keys() >= set(names) or not now.pending, DELIVERY_S)
    for name in names:
        delivered, note = seen.outcomes.get(
            name, (False, "it was not sent; restart the service if it is new")
        )
        yield Check(name, delivered, ", ".join(filter(None, ["delivered" * delivered, note])))


def _write_phantom(folder: Path) -> str:
    """Returns its accession number, which is its patient ID too. They and the UIDs are new each time."""
    number = 10**7 + secrets.randbelow(9 * 10**7)
    accession, volume = f"PHANTOM-{number}", make_phantom(0, clots=True).volume
    try:
        write_series(volume, folder, seed=number, accession=accession, scanned_at=datetime.now().astimezone())
    except OSError as error:
        raise InputError(f"{folder} cannot be written ({error.strerror}); run this with sudo.") from error
    return accession


def _wait(look: Callable[[], Progress], is_done: Callable[[Progress], bool], limit_s: float) -> Progress:
    deadline = time.monotonic() + limit_s
    while not is_done(seen := look()) and time.monotonic() < deadline:
        time.sleep(POLL_S)
    return seen
