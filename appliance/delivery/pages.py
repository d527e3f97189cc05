"""What a pager is told: a `text` for a person, and fields for a program."""

from collections.abc import Iterator
from datetime import datetime

from appliance.delivery.destination import Payload
from appliance.domain.faults import Fault
from appliance.domain.history import Purpose
from appliance.domain.result import Verdict
from appliance.domain.urgency import is_old
from appliance.reports import wording

Page = dict[str, object]

#: DICOM's limit for a name or an ID. Anything longer would push the rest off a pager's screen.
_LONGEST = 64
_OF_RESULT = (
    "id",
    "verdict",
    "reason",
    "limitations",
    "extent",
    "heart",
    "findings",
    "replaces",
    "finished_at",
    "phantom",
    "notice",
)


def result_page(payload: Payload, now: datetime, *, identifiers: bool) -> Page:
    result, patient = payload.result, payload.patient
    page: Page = {
        "event": "reminder" if payload.purpose is Purpose.REMINDER else "result",
        "text": " ".join(_sentences(payload, now, identifiers=identifiers)),
        "summary": result.summary,
        "series": payload.series_id,
        "scanner": payload.scanner,
        "scanned_at": payload.scanned_at or None,
        **{field: getattr(result, field) for field in _OF_RESULT},
    }
    if identifiers:
        page |= {"accession": result.accession, "study_uid": result.study_uid}
        page |= {"patient_id": patient.id, "patient_name": patient.display_name}
    return page


def fault_page(fault: Fault) -> Page:
    return {"event": "fault", "text": f"Clotwatch has a fault. {fault}", "fault": fault.key}


def recovery_page(key: str, problem: str) -> Page:
    return {"event": "fault_ended", "text": f"This fault of Clotwatch has ended: {problem}", "fault": key}


def _sentences(payload: Payload, now: datetime, *, identifiers: bool) -> Iterator[str]:
    """Yields the page's text, the most urgent first, since a pager may show no more than a line."""
    result, old = payload.result, is_old(payload.scanned_at, now)
    if old:
        yield f"Scanned {payload.scanned_at}, over a day ago."
    if result.phantom:
        yield "PHANTOM."
    if payload.purpose is Purpose.REMINDER:
        yield "Still not acknowledged."
    if result.replaces:
        yield wording.describe_correction(result.replaces)
    if result.verdict is Verdict.SUSPECTED:
        yield f"{wording.HEADLINES[result.verdict]}."
    yield result.summary
    if identifiers:
        patient = payload.patient
        yield from _stated(
            ("Accession", result.accession), ("patient", patient.display_name), ("ID", patient.id)
        )
    yield from _stated(("Scanner", payload.scanner), ("scanned", "" if old else payload.scanned_at))
    yield f"Search the dashboard for #{payload.series_id}."
    yield result.notice


def _stated(*facts: tuple[str, str]) -> Iterator[str]:
    """A sentence of those facts that the scan states, if it states any."""
    if text := ", ".join(f"{label} {wording.printable(value[:_LONGEST])}" for label, value in facts if value):
        yield f"{text[0].upper()}{text[1:]}."
