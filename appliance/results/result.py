"""The result for one series. Its fields are the JSON interface; this module imports no numerics."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

import msgspec

NOTICE = "Research use only; not a cleared medical device."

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


class Result(msgspec.Struct, frozen=True, kw_only=True):
    study_uid: str
    series_uid: str
    accession: str
    slices: int
    verdict: Verdict
    reason: str | None = None
    limitations: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    quality: Quality = Quality()
    model: str
    backend: str
    #: Faults of the machine, not of the scan, such as a GPU that could not be used.
    warnings: tuple[str, ...] = ()
    timings_ms: dict[str, int] = {}
    finished_at: datetime
    files: dict[str, str | list[str]] = {}
    #: Whether the images are a generated phantom and show no patient.
    phantom: bool = False
    notice: str = NOTICE
