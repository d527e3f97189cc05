"""`clotwatch audit`."""

import sys
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from appliance.ledger.audit import AuditEntry
from appliance.reports.wording import local_time, printable
from appliance.service.trail import read_trail
from appliance.terminal.output import print_json_lines


def audit(state: Path, *, as_json: bool) -> None:
    entries = read_trail(state)
    if as_json:
        print_json_lines(entries)
    elif entries:
        user_width = max(len(entry.user) for entry in entries)
        sys.stdout.writelines(f"{_line(entry, user_width)}\n" for entry in entries)
        sys.stdout.flush()
    else:
        print("Nobody has done anything yet.")


def _line(entry: AuditEntry, user_width: int) -> str:
    series = f"series {_as_ranges(entry.series)}" if entry.series else ""
    subject = "; ".join(filter(None, (series, entry.detail)))
    line = f"{local_time(entry.at)}  {entry.user:<{user_width}}  {entry.action:<11}  {subject}"
    return printable(line.rstrip())


def _as_ranges(numbers: Sequence[int]) -> str:
    """Such as "3, 7-12"."""
    runs = (list(run) for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0][1]}-{run[-1][1]}" if run[1:] else str(run[0][1]) for run in runs)
