"""The result for one series. Its fields are the JSON interface; this module imports no numerics."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal, Protocol
from uuid import uuid4

import msgspec

NOTICE = "Research use only; not a cleared medical device."
#: Of the JSON. It rises when a field goes or changes its meaning, not when one is added.
SCHEMA_VERSION = 1

#: Absolute paths, by the kind of file.
Files = dict[str, str | list[str]]
Side = Literal["left", "right"]
Level = Literal["central", "lobar", "segmental", "subsegmental"]


class Verdict(StrEnum):
    SUSPECTED = "suspected"
    NOT_DETECTED = "not_detected"
    NOT_ASSESSABLE = "not_assessable"
    SKIPPED = "skipped"


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    #: In DICOM patient coordinates (LPS).
    point_mm: tuple[float, float, float]
    score: float
    volume_ml: float
    side: Side
    level: Level


class Quality(msgspec.Struct, frozen=True, kw_only=True):
    #: The pulmonary trunk's attenuation, with any clot left out.
    artery_hu: int | None = None
    #: Whether the series has a gap or ends inside lung, as a transfer that has stalled would.
    incomplete: bool = False


class Replaced(msgspec.Struct, frozen=True, kw_only=True):
    """A result that went out for the same study earlier."""

    id: str
    verdict: Verdict
    finished_at: datetime
    #: Whether it bore another patient name, ID or birth date.
    other_patient: bool = False


class Result(msgspec.Struct, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    #: Random. The UIDs of the result's DICOM objects derive from it.
    id: str = msgspec.field(default_factory=lambda: uuid4().hex)
    study_uid: str
    series_uid: str
    accession: str
    slices: int
    verdict: Verdict
    reason: str | None = None
    limitations: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    quality: Quality = Quality()
    replaces: Replaced | None = None
    model: str
    #: Changes with the weights and the operating point.
    model_version: str = ""
    backend: str
    #: Faults of the machine, not of the scan, such as a GPU that could not be used.
    warnings: tuple[str, ...] = ()
    timings_ms: dict[str, int] = {}
    finished_at: datetime
    files: Files = {}
    #: Whether the images are a generated phantom and show no patient.
    phantom: bool = False
    notice: str = NOTICE


class Identified(Protocol):
    @property
    def study_uid(self) -> str: ...
    @property
    def series_uid(self) -> str: ...
    @property
    def accession(self) -> str: ...
    @property
    def slices(self) -> int: ...
    @property
    def phantom(self) -> bool: ...


def result_for(series: Identified, verdict: Verdict, **fields: Any) -> Result:
    return Result(
        study_uid=series.study_uid,
        series_uid=series.series_uid,
        accession=series.accession,
        slices=series.slices,
        phantom=series.phantom,
        verdict=verdict,
        finished_at=datetime.now(UTC),
        **fields,
    )
