"""What people made of the verdicts, and how often they agreed."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

import msgspec

from appliance.domain.result import Verdict
from appliance.ledger.database import timestamp


class Judgement(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    #: The scan has an embolus that is not among the findings.
    MISSED = "missed"


class Review(msgspec.Struct, frozen=True, kw_only=True):
    study: str
    accession: str
    study_uid: str
    #: The verdict that the reviewer saw.
    verdict: Verdict
    #: It is None for the study as a whole.
    finding_id: str | None
    judgement: Judgement
    reviewed_by: str
    reviewed_at: datetime

    @property
    def has_embolus(self) -> bool | None:
        """What a study's review says of the patient. None if the verdict said nothing on that."""
        if self.judgement is Judgement.MISSED:
            return True
        if self.verdict not in (Verdict.SUSPECTED, Verdict.NOT_DETECTED):
            return None
        return (self.verdict is Verdict.SUSPECTED) == (self.judgement is Judgement.RIGHT)


@dataclass(frozen=True)
class Agreement:
    """For each kind, how many the reviewers agreed with, out of how many."""

    suspected: tuple[int, int] = (0, 0)
    not_detected: tuple[int, int] = (0, 0)
    findings: tuple[int, int] = (0, 0)
    #: The studies in which an embolus was missed, whatever their verdict.
    missed: int = 0


_LATEST = "reviews.id IN (SELECT max(id) FROM reviews {} GROUP BY study, finding_id)"


def record(
    db: sqlite3.Connection,
    result_id: int,
    finding_id: str | None,
    judgement: Judgement,
    by: str,
    at: datetime,
) -> None:
    """Records a review of a result, or of one of its findings. Any other finding's is ignored."""
    insert = """
        INSERT INTO reviews (result_id, study, finding_id, judgement, reviewed_by, reviewed_at)
        SELECT results.id, study, ?2, ?3, ?4, ?5 FROM results JOIN series ON series.id = series_id
        WHERE results.id = ?1 AND (?2 ISNULL OR ?2 IN (SELECT id FROM findings WHERE result_id = ?1))"""
    db.execute(insert, (result_id, finding_id, judgement, by, timestamp(at)))


def read_reviews(db: sqlite3.Connection, study: str | None = None) -> Iterator[Review]:
    """The latest review of each study and of each finding: of one study, or else of all."""
    query = f"""
        SELECT reviews.*, json_extract(json, '$.accession') AS accession, study_uid, verdict
        FROM reviews JOIN results ON results.id = result_id JOIN series ON series.id = series_id
        WHERE {_LATEST.format("WHERE study = :study" if study else "")} ORDER BY reviews.id"""
    for row in db.execute(query, {"study": study}):
        yield msgspec.convert(dict(row), Review)


def read_agreement(db: sqlite3.Connection) -> Agreement:
    """Counts the latest reviews. A `suspected` with a missed embolus besides was still right."""
    query = f"""
        SELECT iif(finding_id ISNULL, verdict, 'findings') AS kind,
            sum(judgement = 'right' OR (judgement, verdict) = ('missed', 'suspected')), count(*),
            sum(judgement = 'missed' OR (judgement, verdict) = ('wrong', 'not_detected'))
        FROM reviews JOIN results ON results.id = result_id WHERE {_LATEST.format("")} GROUP BY kind"""
    rows = db.execute(query).fetchall()
    counts = {kind: (agreed, total) for kind, agreed, total, _ in rows}
    kinds = ("suspected", "not_detected", "findings")
    return Agreement(**{kind: counts.get(kind, (0, 0)) for kind in kinds}, missed=sum(row[3] for row in rows))
