"""A result as an HL7 v2.5.1 ORU^R01 message."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from hl7apy.core import Message, Segment
from hl7apy.v2_5_1 import ST

from appliance.delivery.destination import Payload
from appliance.domain.history import Purpose
from appliance.domain.identity import Patient
from appliance.domain.result import Result, Verdict
from appliance.reports import wording

if TYPE_CHECKING:
    from appliance.delivery.hl7 import Hl7

VERSION = "2.5.1"
#: HL7 keeps names that begin with 99 for local codes. The SR uses the same scheme.
SCHEME = "99CLOTWATCH"
# Never F: under the scan's accession number, a final result could pass for the radiologist's report.
PRELIMINARY, CORRECTED, WRONG = "P", "C", "W"
#: OBR-25 has no W. X says that there are no results.
_ORDER_STATUS = {WRONG: "X"}
_DISREGARD = (
    "Disregard Clotwatch's result for this examination: its images came again under another identity."
)

#: A field's text, or that of its components.
Value = str | tuple[str, ...]


@dataclass(frozen=True)
class _Observation:
    code: str
    label: str
    value: Value
    type: str = "TX"
    #: In UCUM.
    unit: str = ""
    flag: str = ""


def control_id(payload: Payload) -> str:
    """MSH-10, which holds 20 characters. A retry has the same, and a resend another."""
    return f"{payload.delivery_id}-{payload.result.id}"[:20]


def make_oru(payload: Payload, peer: Hl7) -> bytes:
    """The message in its MLLP frame."""
    result, status = payload.result, _status(payload)
    message = Message("ORU_R01", version=VERSION)
    header: dict[int, Value] = {
        3: "CLOTWATCH",
        4: peer.sending_facility,
        5: peer.receiving_application,
        6: peer.receiving_facility,
        7: _timestamp(datetime.now(UTC)),
        9: ("ORU", "R01", "ORU_R01"),
        10: control_id(payload),
        11: "P",
        18: "UNICODE UTF-8",
    }
    _fill(message.msh, "MSH", header)
    _add(message, "PID", _patient(payload.patient))
    request: dict[int, Value] = {
        1: "1",
        3: result.accession,
        4: ("PE_TRIAGE", "Pulmonary embolism triage by Clotwatch", SCHEME),
        7: re.sub(r"\D", "", payload.scanned_at),
        18: result.accession,
        22: _timestamp(result.finished_at),
        24: "CT",
        25: _ORDER_STATUS.get(status, status),
    }
    _add(message, "OBR", request)
    _add(message, "NTE", {1: "1", 3: result.notice})
    for number, seen in enumerate(_withdrawal() if status == WRONG else _observations(result), 1):
        unit = (seen.unit, seen.unit, "UCUM") if seen.unit else ""
        name = (seen.code, seen.label, SCHEME)
        _add(
            message,
            "OBX",
            {1: str(number), 2: seen.type, 3: name, 5: seen.value, 6: unit, 8: seen.flag, 11: status},
        )
    return str(message.to_mllp()).encode(errors="replace")


def _status(payload: Payload) -> str:
    if payload.purpose is Purpose.NOTICE:
        return WRONG
    return CORRECTED if payload.result.replaces else PRELIMINARY


def _patient(patient: Patient) -> dict[int, Value]:
    """DICOM puts a name's prefix before its suffix, and HL7 after it."""
    written = next((script for script in patient.name.split("=") if script.strip("^ ")), "")
    family, given, middle, prefix, suffix = (*written.split("^", 4), "", "", "", "")[:5]
    return {
        1: "1",
        3: (patient.id, "", "", patient.issuer),
        5: (family, given, middle, suffix, prefix),
        7: patient.birth_date if re.fullmatch(r"[0-9]{8}", patient.birth_date) else "",
        8: patient.sex if patient.sex in ("F", "M", "O") else "",
    }


def _observations(result: Result) -> Iterator[_Observation]:
    verdict = (result.verdict.upper(), wording.HEADLINES[result.verdict], SCHEME)
    # `not_detected` gets no N for normal, as it rules nothing out.
    flag = "A" if result.verdict is Verdict.SUSPECTED else ""
    yield _Observation("VERDICT", "Verdict", verdict, "CE", flag=flag)
    yield _Observation("SUMMARY", "Summary", "PHANTOM. " * result.phantom + result.summary, flag=flag)
    if result.replaces:
        yield _Observation("CORRECTION", "Correction", wording.describe_correction(result.replaces))
    for code, label, value, unit in _measurements(result):
        if value is not None:
            yield _Observation(code, label, f"{round(value, 2):g}", "NM", unit)
    for limitation in result.limitations:
        yield _Observation("LIMITATION", "Limitation", limitation)
    yield _Observation("STUDY_UID", "Study Instance UID", result.study_uid, "ST")
    yield _Observation("MODEL", "Model", f"{result.model} {result.model_version}".strip(), "ST")


def _measurements(result: Result) -> Iterator[tuple[str, str, float | None, str]]:
    if result.findings:
        yield "EMBOLI", "Number of emboli", len(result.findings), "1"
        yield "VOLUME", "Volume of emboli", sum(finding.volume_ml for finding in result.findings), "mL"
    if result.extent:
        yield "OBSTRUCTION", "Obstruction index, estimated", result.extent.obstruction_percent, "%"
    if heart := result.heart:
        yield "RV_LV", "RV/LV diameter ratio", heart.rv_lv_ratio, "1"
        yield "RV", "Right ventricle diameter", heart.rv_mm, "mm"
        yield "LV", "Left ventricle diameter", heart.lv_mm, "mm"
        yield "TRUNK", "Pulmonary trunk diameter", heart.trunk_mm, "mm"


def _withdrawal() -> Iterator[_Observation]:
    yield _Observation("VERDICT", "Verdict", ("WITHDRAWN", "Withdrawn", SCHEME), "CE")
    yield _Observation("SUMMARY", "Summary", _DISREGARD)


def _add(message: Any, name: str, fields: dict[int, Value]) -> None:
    segment = Segment(name, version=VERSION)
    _fill(segment, name, fields)
    message.add(segment)


def _fill(segment: Any, name: str, fields: dict[int, Value]) -> None:
    for number, value in fields.items():
        components = (value,) if isinstance(value, str) else value
        if encoded := "^".join(map(_escaped, components)).rstrip("^"):
            setattr(segment, f"{name}_{number}", encoded)


def _escaped(text: str) -> str:
    r"""A control character would end a segment or the frame. hl7apy would leave `\T\` as an escape."""
    return str(ST(re.sub(r"[\0-\x1f]", " ", text).replace("\\", "\\E\\")).to_er7())


def _timestamp(moment: datetime) -> str:
    return f"{moment.astimezone():%Y%m%d%H%M%S%z}"
