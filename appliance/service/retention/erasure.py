"""Removes one patient from the state folder and the inbox.

Files go before rows, so an erasure that is cut short can be run again, and leaves no file to alert anew.
"""

import os
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from appliance.domain.identity import Patient
from appliance.errors import InputError
from appliance.imaging.containers import ContainerError
from appliance.intake.listing import Version, list_files
from appliance.ledger import erasure
from appliance.ledger.audit import AuditEntry
from appliance.ledger.database import Connection, open_database, reading
from appliance.ledger.retention import series_with_key
from appliance.service.retention.archive import folders_of, key_of
from appliance.service.retention.traces import Searcher, Whose, packing_of
from appliance.state import DRAFTS_NAME, LEDGER_NAME, RECEIVED_NAME, RESULTS_NAME, SCANS_NAME, Loan
from appliance.storage import open_private


@dataclass
class Traces:
    """All that is held of the patient."""

    patients: set[Patient]
    series: list[erasure.PatientSeries]
    sent: list[erasure.Sent]
    #: Those of the state folder that go whole, and empty ones in the inbox that are named for the patient.
    folders: set[Path] = field(default_factory=set)
    files: dict[Path, Whose] = field(default_factory=dict)
    #: How many series were passed over for having the ID with no issuer. Release 0.1.0 recorded none.
    without_issuer: int = 0

    def paths(self, *kinds: Whose) -> list[Path]:
        return sorted(path for path, whose in self.files.items() if whose in kinds)

    def __bool__(self) -> bool:
        return bool(self.series or self.folders or self.paths(Whose.THEIRS, Whose.SHARED, Whose.MIXED))


def erase(
    state: Path, inbox: Path | None, searcher: Searcher, user: str, confirm: Callable[[Traces], None]
) -> Traces:
    """The long search is made while the daemon works on. `confirm` is shown what it found, and may raise."""
    if not any((state / name).exists() for name in (LEDGER_NAME, RESULTS_NAME)):
        raise InputError(f"{state} is no state folder; give the daemon's --state.")
    with closing(Loan(state)) as loan:
        with reading(state) as db:
            traces = _find(db, state, inbox, searcher)
        if len({patient.issuer for patient in traces.patients} - {""}) > 1:
            issuers = ", ".join(sorted({patient.issuer for patient in traces.patients}))
            raise InputError(f"Several issuers have used that ID ({issuers}); choose one with --issuer.")
        if traces:
            confirm(traces)
        with loan.ledger(), open_database(state) as db:
            traces = _find(db, state, inbox, searcher)
            _delete_files(traces, inbox, searcher)
            if traces:
                ids = [series.id for series in traces.series]
                erasure.delete_series(db, AuditEntry(datetime.now(UTC), user, "erase", ids))
            erasure.scrub(db)
    return traces


def _find(db: Connection, state: Path, inbox: Path | None, searcher: Searcher) -> Traces:
    series = erasure.series_of_patient(db, searcher.patient_id, searcher.issuer)
    searcher.learn(series, erasure.patient_ids(db))
    traces = Traces(searcher.patients, series, erasure.sent_of(db, series))
    keys = {each.key for each in series}
    if searcher.issuer:
        unissued = erasure.series_of_patient(db, searcher.patient_id, "")
        traces.without_issuer = sum(each.key not in keys for each in unissued)
    for folder in (*(state / SCANS_NAME).iterdir(), *(state / RESULTS_NAME).iterdir()):
        if key_of(folder) not in keys:
            known = series_with_key(db, key_of(folder)) is not None
            found = searcher.search(folder, _worth_searching(folder, known=known))
            if not known and Whose.THEIRS in found.values() and Whose.OTHERS not in found.values():
                keys.add(key_of(folder))
            else:
                traces.files |= searcher.search(folder) if Whose.THEIRS in found.values() else found
    traces.folders = {folder for key in keys for folder in folders_of(state, key) if folder.exists()}
    for root in (state / RECEIVED_NAME, state / DRAFTS_NAME, *([inbox] if inbox else [])):
        traces.files |= searcher.search(root)
    traces.files = {path: whose for path, whose in traces.files.items() if path.parent not in traces.folders}
    if inbox:
        traces.folders |= {folder for folder in _named_folders(inbox, searcher) if not list_files(folder)[0]}
    return traces


def _worth_searching(folder: Path, *, known: bool) -> dict[str, Version]:
    """A series' folder holds one patient's images, but an archive or a broken file in it may be anyone's."""
    if known and folder.parent.name == RESULTS_NAME:
        return {}
    files = list_files(folder)[0]
    if key_of(folder) != folder.name:
        return files
    images = [name for name in files if name.endswith(".dcm")]
    rest = [name for name in files if not name.endswith((".dcm", ".png", ".html", ".nii.gz"))]
    return {name: files[name] for name in (*images[:1], *rest)}


def _delete_files(traces: Traces, inbox: Path | None, searcher: Searcher) -> None:
    try:
        for path in traces.paths(Whose.SHARED):
            _repack(path, searcher)
        for path in traces.paths(Whose.THEIRS):
            path.unlink(missing_ok=True)
        for folder in traces.folders:
            if not (inbox and folder.is_relative_to(inbox)):
                shutil.rmtree(folder)
    except OSError as error:
        raise InputError(
            f"A file cannot be removed ({error.strerror}), so the ledger was left as it is; "
            "run this again with sudo, and with the inbox writable."
        ) from error
    if inbox:
        # A folder at the top of the inbox may be a scanner's, and stays unless it is named for the patient.
        emptied = (p.relative_to(inbox) for p in traces.paths(Whose.THEIRS) if p.is_relative_to(inbox))
        folders = {inbox / folder for path in emptied for folder in path.parents[:-2]}
        for folder in sorted(folders | _named_folders(inbox, searcher), reverse=True):
            with suppress(OSError):
                folder.rmdir()
    os.sync()


def _named_folders(inbox: Path, searcher: Searcher) -> set[Path]:
    list_files(inbox, folders := dict[str, Version]())
    return {Path(name) for name in folders if searcher.mentions(str(Path(name).relative_to(inbox)))}


def _repack(path: Path, searcher: Searcher) -> None:
    """Writes an archive again with only the other patients' files in it."""
    status, draft = path.stat(), path.with_name(f".{path.name}.erasing")
    try:
        with open(draft, "xb", opener=open_private) as file:
            _pack(file, packing_of(path) or "", searcher.others_in(path))
            file.flush()
            with suppress(PermissionError):
                os.fchown(file.fileno(), status.st_uid, status.st_gid)
            os.fchmod(file.fileno(), status.st_mode & 0o777)
            os.fsync(file.fileno())
        draft.replace(path)
    except ContainerError as error:
        raise InputError(
            f"{path} holds other patients too, and is damaged; delete it, and run this again."
        ) from error
    finally:
        draft.unlink(missing_ok=True)


def _pack(file: IO[bytes], packing: str, members: Iterable[tuple[str, bytes]]) -> None:
    if packing == ".zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
            for name, content in members:
                packed.writestr(name, content)
        return
    mode: Any = "w" if packing == ".tar" else f"w:{packing[1:]}"
    with tarfile.open("", mode, file) as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, BytesIO(content))
