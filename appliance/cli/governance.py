"""`clotwatch erase`, `backup` and `restore`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from appliance.errors import InputError
from appliance.reports.wording import local_time, printable
from appliance.service import backup as backups
from appliance.service.logs import mute_libraries
from appliance.service.monitoring.health import read_health
from appliance.service.requests import user_name
from appliance.service.retention import erasure
from appliance.service.retention.erasure import Traces
from appliance.service.retention.traces import Searcher, Whose
from appliance.terminal.exits import ExitCode
from appliance.terminal.output import warn


def erase(state: Path, patient_id: str, *, issuer: str | None, inbox: Path | None, yes: bool) -> ExitCode:
    def confirm(traces: Traces) -> None:
        if not yes:
            names = sorted({patient.display_name for patient in traces.patients} - {""})
            _ask(f"This erases {' / '.join(names) or 'the patient'} for good: {_amount(traces)}.")

    mute_libraries()
    if not (patient_id := patient_id.strip()):
        raise InputError("The patient ID is empty; give it as the scans state it.")
    if inbox is None and state.is_dir() and os.access(state, os.R_OK) and (beat := read_health(state).beat):
        inbox = beat.watched
    traces = erasure.erase(state, inbox and inbox.absolute(), Searcher(patient_id, issuer), _user(), confirm)
    if not (inbox and inbox.is_dir()):
        warn(["The inbox is not known or not there, and was not searched; give --inbox."])
    warn(f"{path} cannot be opened, and was not searched." for path in traces.paths(Whose.CLOSED))
    if left := traces.without_issuer:
        warn(
            [f"{left:,} series with that ID and no issuer stay; if they are theirs, repeat with --issuer=''."]
        )
    if not traces:
        raise InputError("Nothing is held of a patient with that ID; give it as the scans state it.")
    for line in (f"Erased {_amount(traces)}.", *_what_remains(traces)):
        print(printable(line))
    mixed = traces.paths(Whose.MIXED)
    warn(f"{path} mentions this patient among others, and was left; edit or delete it." for path in mixed)
    return ExitCode.FAILED if mixed else ExitCode.OK


def backup(state: Path, file: Path, *, scans: bool) -> None:
    manifest = backups.back_up(state, file, scans=scans)
    size_mb = file.stat().st_size / 1e6
    print(printable(f"Wrote {file}: the ledger and {manifest.files - 1:,} other files, {size_mb:,.1f} MB."))


def restore(state: Path, file: Path, *, yes: bool) -> None:
    def confirm(newer: int) -> None:
        if not yes:
            _ask(f"The ledger has results that the backup lacks, and would forget them: {newer:,}.")

    restored = backups.restore(state, file, _user(), confirm)
    print(f"Restored the backup of {local_time(restored.manifest.made_at)}.")
    if restored.erasures_since:
        warn(["Patients were erased after this backup was made, and may be back; erase them again."])


def _amount(traces: Traces) -> str:
    files, shared = len(traces.paths(Whose.THEIRS)), len(traces.paths(Whose.SHARED))
    parts = [f"{len(traces.series):,} series with their results and archived scans"]
    parts += [f"{files:,} other file{'s' * (files != 1)}"] * bool(files)
    parts += [f"their part of {shared:,} shared archive{'s' * (shared != 1)}"] * bool(shared)
    return ", ".join(parts)


def _what_remains(traces: Traces) -> Iterator[str]:
    for sent in traces.sent:
        study = f"study {sent.study_uid} (accession {sent.accession or 'none'})"
        if sent.reached:
            yield f"{sent.destination} still holds what it was sent of {study}; have it removed there."
        if sent.waiting:
            yield f"{sent.destination} will not get what it had yet to be sent of {study}."
    if not any(sent.reached for sent in traces.sent):
        yield "The ledger knows of no result that reached a PACS or any other destination."
    yield "The original images in the PACS, and any backup made before now, are untouched."


def _ask(what: str) -> None:
    print(printable(f"{what} Go on? [y/N] "), end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was changed; answer y, or give --yes.")


def _user() -> str:
    """Under sudo, the person rather than root."""
    sudoer = os.environ.get("SUDO_UID", "") if os.getuid() == 0 else ""
    return user_name(int(sudoer) if sudoer.isdecimal() else os.getuid())
