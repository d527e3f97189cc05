"""`clotwatch status`."""

from collections.abc import Iterable
from pathlib import Path

from appliance.ledger.database import reading
from appliance.ledger.entries import Entry, iterate_entries
from appliance.ledger.figures import count_series
from appliance.service.monitoring.health import read_health
from appliance.terminal.output import print_json_lines, warn

#: Without --json or --last.
TABLE_ROWS = 30


def status(state: Path, *, as_json: bool, last: int | None) -> None:
    with reading(state) as db:
        health = read_health(state)
        count = sum(count_series(db).values())
    last = last or (None if as_json else TABLE_ROWS)
    shown = f"The last {last} of {count:,} series; --last shows more. " if last and count > last else ""
    footer = f"{shown}The daemon is {health.liveness}."
    show_entries(iterate_entries(state, last), as_json=as_json, footer=footer, daemon=health.liveness)
    warn([health.trouble] if health.trouble else [])


def show_entries(entries: Iterable[Entry], *, as_json: bool, footer: str = "", **more: object) -> None:
    if as_json:
        print_json_lines(entry.as_json() | more for entry in entries)
    else:
        from appliance.cli.tables import print_entries  # Rich takes longer to load than all the rest.

        print_entries(list(entries), footer)
