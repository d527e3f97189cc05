"""The result for one series. Its fields are the JSON interface; this module imports no numerics."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from hashlib import blake2b
from math import dist
from typing import Any, Literal, Protocol, Self, get_args
from uuid import uuid4

import msgspec

NOTICE = "Research use only; not a cleared medical device."
NO_FILES = "Not all images and reports of this result could be made."
#: Of the JSON. It rises when a field goes or changes its meaning, not when one is added.
SCHEMA_VERSION = 1
#: The RV/LV ratio from which the right ventricle counts as enlarged on CT (ESC guidelines, 2019).
STRAINED_RATIO = 1.0
NOT_DETECTED_LINE = "No embolus detected; the scan still needs a radiologist's reading."

#: Absolute paths, by the kind of file.
Files = dict[str, str | list[str]]
#: In DICOM patient coordinates (LPS).
Point = tuple[float, float, float]
Side = Literal["left", "right"]
Sides = Literal["left", "right", "bilateral"]
#: From the heart outwards. `central` is the trunk or a main artery, and `lobar` includes the interlobar ones.
Level = Literal["central", "lobar", "segmental", "subsegmental"]
LEVELS: tuple[Level, ...] = get_args(Level)
#: A lobe's name stands for its artery and all that artery's branches. The lingula is in the left upper lobe.
Artery = Literal[
    "trunk",
    "right main",
    "right interlobar",
    "right upper lobe",
    "right middle lobe",
    "right lower lobe",
    "left main",
    "left interlobar",
    "left upper lobe",
    "left lower lobe",
]


class Verdict(StrEnum):
    SUSPECTED = "suspected"
    NOT_DETECTED = "not_detected"
    NOT_ASSESSABLE = "not_assessable"
    SKIPPED = "skipped"


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    #: Names the embolus within its study. It comes from the point, and a revised result keeps it.
    id: str = ""
    point_mm: Point
    score: float
    volume_ml: float
    #: None where the scan's orientation is in doubt.
    side: Side | None
    #: The most proximal level that the clot reaches, and the artery there; None where that is in doubt.
    level: Level
    artery: Artery | None = None

    def __post_init__(self) -> None:
        if not self.id:
            msgspec.structs.force_setattr(self, "id", finding_id(*self.point_mm))


def finding_id(*point_mm: float) -> str:
    return blake2b(repr([round(mm * 10) for mm in point_mm]).encode(), digest_size=6).hexdigest()


def by_severity(finding: Finding) -> tuple[int, bool, float]:
    """A sort key that puts the most proximal finding first, and the largest of those."""
    return LEVELS.index(finding.level), finding.artery != "trunk", -finding.volume_ml


class Extent(msgspec.Struct, frozen=True, kw_only=True):
    """How far the findings reach, taken together."""

    level: Level
    sides: Sides | None
    #: Whether clot lies across the trunk's fork, in both main arteries.
    saddle: bool = False
    #: An estimate of Qanadli's index. It is None where the arteries could not be traced.
    obstruction_percent: int | None = None

    @classmethod
    def of(cls, findings: Sequence[Finding], saddle: bool = False, obstruction: int | None = None) -> Self:
        worst = min(findings, key=by_severity)
        both = saddle or any(finding.side != worst.side for finding in findings)
        sides: Sides | None = "bilateral" if both else worst.side
        return cls(level=worst.level, sides=sides, saddle=saddle, obstruction_percent=obstruction)


class Caliper(msgspec.Struct, frozen=True):
    """A diameter as a radiologist marks it: two points on one axial slice."""

    site: Literal["rv", "lv", "trunk"]
    start_mm: Point
    end_mm: Point

    @property
    def length_mm(self) -> float:
        return dist(self.start_mm, self.end_mm)


class Heart(msgspec.Struct, frozen=True, kw_only=True):
    """The widest axial diameters of the ventricles and the trunk. Each is None where it is in doubt."""

    rv_mm: float | None = None
    lv_mm: float | None = None
    rv_lv_ratio: float | None = None
    trunk_mm: float | None = None
    #: Why a measurement is missing.
    reason: str | None = None
    calipers: tuple[Caliper, ...] = ()

    @classmethod
    def of(cls, calipers: Iterable[Caliper], reason: str | None = None) -> Self:
        calipers = tuple(calipers)
        lengths_mm = {caliper.site: round(caliper.length_mm, 1) for caliper in calipers}
        rv, lv, trunk = lengths_mm.get("rv"), lengths_mm.get("lv"), lengths_mm.get("trunk")
        ratio = round(rv / lv, 2) if rv and lv else None
        return cls(rv_mm=rv, lv_mm=lv, rv_lv_ratio=ratio, trunk_mm=trunk, reason=reason, calipers=calipers)

    @property
    def strained(self) -> bool:
        """Whether the ratio is raised, to the one decimal that people are shown."""
        return round(self.rv_lv_ratio or 0, 1) >= STRAINED_RATIO


class Quality(msgspec.Struct, frozen=True, kw_only=True):
    #: The pulmonary trunk's attenuation, with any clot left out.
    artery_hu: int | None = None
    #: Whether the series has a gap or ends inside lung, as a transfer that has stalled would.
    incomplete: bool = False
    #: Of a skipped series: whether it is a CT of the chest, such as a reformat or a MIP of an angiogram.
    shows_chest: bool = False
    #: False where the anatomy contradicts the header on which way the patient lies. No side is named then.
    sides_known: bool = True


class Replaced(msgspec.Struct, frozen=True, kw_only=True):
    """A result that went out for the same study earlier."""

    id: str
    verdict: Verdict
    finished_at: datetime
    #: Whether it bore another patient name, ID or birth date.
    other_patient: bool = False
    #: Whether it bore an accession number that has since been corrected.
    other_accession: bool = False

    @classmethod
    def naming(cls, result: Result, **how: bool) -> Replaced:
        return cls(id=result.id, verdict=result.verdict, finished_at=result.finished_at, **how)


class Result(msgspec.Struct, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    #: Random. The UIDs of the result's DICOM objects derive from it.
    id: str = msgspec.field(default_factory=lambda: uuid4().hex)
    study_uid: str
    series_uid: str
    accession: str
    slices: int
    verdict: Verdict
    #: One line for a worklist or a pager. It is always worked out from the other fields.
    summary: str = ""
    reason: str | None = None
    limitations: tuple[str, ...] = ()
    #: Ranks scans, whatever their verdict: the score of the best finding or candidate, or 0.
    score: float = 0.0
    #: None without findings, and in results that release 0.1.0 made.
    extent: Extent | None = None
    heart: Heart | None = None
    #: The most severe first.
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

    def emptied(self, reason: str) -> Result:
        """A `not_assessable` for the same series, with nothing in it of what the images show."""
        series = ("study_uid", "series_uid", "accession", "slices", "phantom")
        making = ("id", "model", "model_version", "backend", "finished_at")
        kept = {name: getattr(self, name) for name in (*series, *making)}
        return Result(**kept, verdict=Verdict.NOT_ASSESSABLE, reason=reason)

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "summary", _summarise(self))


def _summarise(result: Result) -> str:
    if result.verdict is Verdict.NOT_DETECTED:
        return NOT_DETECTED_LINE
    if result.verdict is Verdict.SUSPECTED and result.findings:
        site = _site(result.findings, result.extent or Extent.of(result.findings))
        volume_ml = sum(finding.volume_ml for finding in result.findings)
        ratio = result.heart and result.heart.rv_lv_ratio
        return f"{site}, {millilitres(volume_ml)}. RV/LV {f'{ratio:.1f}' if ratio else 'not measured'}."
    verdict = result.verdict.replace("_", " ").capitalize()
    return f"{verdict}: {result.reason.removesuffix('.')}." if result.reason else f"{verdict}."


def _site(findings: Sequence[Finding], extent: Extent) -> str:
    """The worst clot and where clots lie, such as "Segmental emboli, right lower lobe"."""
    worst = min(findings, key=by_severity)
    if extent.saddle:
        what = "saddle embolus"
    elif worst.artery == "trunk":
        what = "pulmonary trunk embolus"
    elif worst.artery and worst.level == "central":
        both = {"left main", "right main"} <= {finding.artery for finding in findings}
        named = "both main arteries" if both else f"{worst.artery} artery"
        what = f"central emboli ({named})" if len(findings) > 1 else f"{named} embolus"
    else:
        what = f"{extent.level} {'emboli' if len(findings) > 1 else 'embolus'}"
    if extent.sides == "bilateral":
        where = "both lungs"
    elif all(finding.artery == worst.artery for finding in findings) and "lobe" in (worst.artery or ""):
        where = str(worst.artery)
    elif worst.level == "central" and {finding.artery for finding in findings} == {worst.artery} - {None}:
        return what.capitalize()
    else:
        where = f"{extent.sides} lung" if extent.sides else "side unknown"
    return f"{what.capitalize()}, {where}"


def millilitres(volume_ml: float) -> str:
    return f"{volume_ml:.1f} mL" if volume_ml >= 0.1 else "under 0.1 mL"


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
