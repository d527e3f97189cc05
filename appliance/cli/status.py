"""`clotwatch status`."""

from collections.abc import Iterable
from pathlib import Path

from appliance.ledger.database import reading
from appliance.ledger.entries import Entry, iterate_entries
from appliance.ledger.figures import count_series
from appliance.reports.wording import printable
from appliance.service.monitoring.health import Liveness, read_health
from appliance.terminal.exits import ExitCode
from appliance.terminal.output import print_json, print_json_lines, warn

#: Without --json or --last.
TABLE_ROWS = 30


def status(state: Path, *, as_json: bool, last: int | None) -> None:
    with reading(state) as db:
        health = read_health(state)
        count = sum(count_series(db).values())
    last = last or (None if as_json else TABLE_ROWS)
    shown = f"The last {last} of {count:,} series; --last shows more. " if last and count > last else ""
    unwell = ", but is unwell" if health.faults and health.liveness is Liveness.RUNNING else ""
    footer = f"{shown}The daemon is {health.liveness}{unwell}."
    show_entries(iterate_entries(state, last), as_json=as_json, footer=footer, daemon=health.liveness)
    warn(map(str, health.faults))


def check(state: Path, *, as_json: bool) -> ExitCode:
    """Prints one line for a monitoring system, and fails unless the service is well."""
    with reading(state):
        health = read_health(state)
    if as_json:
        print_json({"well": health.well, "daemon": health.liveness, "faults": health.faults})
    else:
        problems = " ".join(fault.problem for fault in health.faults) or f"The daemon is {health.liveness}."
        print(printable(f"{'OK' if health.well else 'UNWELL'}: {problems}"), flush=True)
    warn(map(str, health.faults))
    return ExitCode.OK if health.well else ExitCode.FAILED


def show_entries(entries: Iterable[Entry], *, as_json: bool, footer: str = "", **more: object) -> None:
    if as_json:
        print_json_lines(entry.as_json() | more for entry in entries)
    else:
        from appliance.cli.tables import print_entries  # Rich takes longer to load than all the rest.

        print_entries(list(entries), footer)
