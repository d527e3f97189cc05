"""`clotwatch status`."""

from collections.abc import Sequence
from pathlib import Path

from appliance.cli.output import print_json
from appliance.service.status import Entry, read_entries


def status(state: Path, *, as_json: bool) -> None:
    show_entries(read_entries(state), as_json=as_json)


def show_entries(entries: Sequence[Entry], *, as_json: bool) -> None:
    if as_json:
        for entry in entries:
            print_json(entry.as_json())
    else:
        from appliance.cli.tables import print_entries  # Rich takes longer to load than all the rest.

        print_entries(entries)
