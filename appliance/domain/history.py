"""What the study policy is given: the history of a study, an event, and who is to be told."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal
from uuid import NAMESPACE_OID, uuid5

from msgspec.structs import replace

from appliance.domain.identity import Patient
from appliance.domain.images import Images, Place
from appliance.domain.result import NO_FILES, Result, Verdict
from appliance.domain.states import DeliveryState, Transfer


@dataclass(kw_only=True)
class SeriesRecord:
    """One series under one patient. The same images under another patient are another record."""

    id: int
    #: The key of its study.
    study: str
    study_uid: str
    series_uid: str
    patient: Patient
    accession: str
    slices: int
    finished: bool
    #: Every image that has ever arrived, whether or not its file is still there.
    images: Images
    result: Result | None = None
    #: The images that the result rests on. It is None for a result that release 0.1.0 made.
    analysed: Images | None = None
    #: Whether a correction has come since the result, so that it must be issued afresh.
    outdated: bool = False
    #: The series that has its images under a corrected identity.
    replaced_by: int | None = None
    #: The accession number that it had before a correction.
    former_accession: str | None = None

    @property
    def verdict(self) -> Verdict | None:
        return self.result.verdict if self.result else None


@dataclass(kw_only=True)
class StudyRecord:
    """A study's one current verdict."""

    key: str
    #: The series that the verdict rests on.
    series_id: int
    result: Result
    #: Why the result must not be sent, if it must not.
    withheld: str | None = None
    acknowledged: bool = False


class Purpose(StrEnum):
    RESULT = "result"
    #: It tells a destination to disregard what it holds under an identity that was corrected away.
    NOTICE = "notice"
    #: It repeats a `suspected` that nobody has acknowledged.
    REMINDER = "reminder"
    #: It repeats a result because a person asked for that.
    RESEND = "resend"


@dataclass(kw_only=True)
class Delivery:
    #: It is None until the ledger has recorded the delivery.
    id: int | None = None
    destination: str
    purpose: Purpose
    study: str
    series_id: int
    #: What is sent. Its `replaces` names what this destination was sent before.
    message: Result
    #: The id of the study's result that the message is, or is a copy of.
    conveys: str
    state: DeliveryState = DeliveryState.PENDING
    #: Whether any of it has reached the destination, or may have.
    reached: bool = False
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Subscriber:
    """What the policy needs to know of a destination."""

    name: str
    #: The verdicts that it asks for. It is also told when a verdict that it was sent changes.
    verdicts: frozenset[Verdict]
    #: What it files results under. One that files nothing is a pager, and is not told of revised findings.
    filed_by: Literal["study_uid", "accession"] | None = None
    needs_files: bool = False


@dataclass(kw_only=True)
class History:
    """A study, with the studies that share a UID with it or are linked to it by a correction."""

    study: str
    #: It rises with every decision that the ledger records.
    tick: int
    now: datetime
    series: dict[int, SeriesRecord]
    studies: dict[str, StudyRecord]
    #: The oldest first.
    deliveries: list[Delivery]
    #: The results that the ledger has yet to record, each with the id of the result that it was copied from.
    new_results: dict[str, str | None] = field(default_factory=dict)

    def members(self, study: str) -> Iterator[SeriesRecord]:
        return (series for series in self.series.values() if series.study == study)

    def holder(self, series: SeriesRecord) -> SeriesRecord:
        """The series that has these images now, after any number of corrections."""
        while series.replaced_by in self.series:
            series = self.series[series.replaced_by]
        return series

    def copy_of(self, result: Result, **changes: Any) -> Result:
        """Issues a result again under a new id, so that it gets images and reports of its own."""
        new_id = uuid5(NAMESPACE_OID, f"{result.id} {self.tick} {len(self.new_results)}").hex
        self.new_results[new_id] = result.id
        warnings = tuple(warning for warning in result.warnings if warning != NO_FILES)
        return replace(
            result, **{"id": new_id, "files": {}, "warnings": warnings, "replaces": None} | changes
        )


@dataclass(frozen=True)
class Arrived:
    """Files of a series have come."""

    series_id: int
    #: Those of its images that are new.
    images: Images


@dataclass(frozen=True)
class Judged:
    """An analysis has ended. One that failed has ended in `not_assessable`."""

    series_id: int
    result: Result
    #: The images that the analysis used. It is None if that is not known, as after a failure.
    places: frozenset[Place] | None = None
    #: How many of its images still had a file.
    present: int | None = None
    transfer: Transfer = Transfer.UNKNOWN


@dataclass(frozen=True)
class Attempted:
    """An attempt to deliver has ended."""

    delivery_id: int
    delivered: bool
    may_have_arrived: bool
    note: str | None = None


@dataclass(frozen=True)
class Acknowledged:
    """A person has seen this verdict of the study."""

    verdict: Verdict


@dataclass(frozen=True)
class ResendAsked:
    """A person wants the study's result sent again to where it is filed."""


@dataclass(frozen=True)
class Overdue:
    """The time has come to remind this destination of the study."""

    destination: str


@dataclass(frozen=True)
class Updated:
    """Something else has changed: a result's files were written, or the daemon has a new config."""


Event = Arrived | Judged | Attempted | Acknowledged | ResendAsked | Overdue | Updated
