"""The result for one series. Its fields are the JSON interface; this module imports no numerics."""

from datetime import UTC, datetime
from enum import StrEnum
from hashlib import blake2b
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
    #: Names the embolus within its study. It comes from the point, and a revised result keeps it.
    id: str = ""
    #: In DICOM patient coordinates (LPS).
    point_mm: tuple[float, float, float]
    score: float
    volume_ml: float
    side: Side
    level: Level

    def __post_init__(self) -> None:
        if not self.id:
            msgspec.structs.force_setattr(self, "id", finding_id(*self.point_mm))


def finding_id(*point_mm: float) -> str:
    return blake2b(repr([round(mm * 10) for mm in point_mm]).encode(), digest_size=6).hexdigest()


class Quality(msgspec.Struct, frozen=True, kw_only=True):
    #: The pulmonary trunk's attenuation, with any clot left out.
    artery_hu: int | None = None
    #: Whether the series has a gap or ends inside lung, as a transfer that has stalled would.
    incomplete: bool = False
    #: Of a skipped series: whether it is a CT of the chest, such as a reformat or a MIP of an angiogram.
    shows_chest: bool = False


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
    #: One line for a worklist or a pager. It is empty in results that release 0.1.0 made.
    summary: str = ""
    reason: str | None = None
    limitations: tuple[str, ...] = ()
    #: Ranks scans, whatever their verdict: the score of the best finding or candidate, or 0.
    score: float = 0.0
    findings: tuple[Finding, ...] = ()
    #: The best of what fell short of the operating point. These are not reported as emboli.
    candidates: tuple[Finding, ...] = ()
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
