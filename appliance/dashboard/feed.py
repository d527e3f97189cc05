"""What the dashboard shows, read from the state folder. Every query is bounded, however long the ledger."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from appliance.ledger import figures, reviews, studies
from appliance.ledger.database import reading
from appliance.ledger.entries import Entry, entries_of_study
from appliance.ledger.reviews import Agreement, Review
from appliance.ledger.studies import DeliveryRow, Filter, QueuedSeries, StudyRow
from appliance.service import requests
from appliance.service.monitoring.health import Health, read_health
from appliance.state import LEDGER_NAME, REQUESTS_NAME


@dataclass(frozen=True)
class Work:
    queue: list[QueuedSeries]
    queued: int
    studies: list[StudyRow]
    unacknowledged: int
    #: Rises with each new suspected study, whatever is searched for.
    latest_alert: int
    pending: int
    held: int
    latency: figures.Latency
    agreement: Agreement


@dataclass(frozen=True)
class Details:
    series: list[Entry]
    deliveries: list[DeliveryRow]
    #: By finding id. That of the verdict is under None.
    reviews: dict[str | None, Review]


@dataclass(frozen=True)
class Pulse:
    health: Health
    free_gb: float
    #: Changes when there may be other work to show.
    version: object


def read_pulse(state: Path) -> Pulse:
    """Reads the daemon's health without opening the ledger, which costs next to nothing."""
    files = (state / LEDGER_NAME, state / f"{LEDGER_NAME}-wal", state / REQUESTS_NAME)
    version = [(status.st_mtime_ns, status.st_size) for status in (f.stat() for f in files if f.exists())]
    return Pulse(read_health(state), shutil.disk_usage(state).free / 1e9, version)


def read_work(state: Path, search: str, shown: Filter) -> Work:
    # The requests are listed first, so that one which is carried out meanwhile is not missed.
    asked = {r.target: r for r in requests.waiting(state) if r.action is requests.Action.ACKNOWLEDGE}
    with reading(state) as db:
        queue, queued = studies.read_queue(db)
        pinned, rest = (studies.read_studies(db, shown, search, unacknowledged=u) for u in (True, False))
        rows = [_as_asked(study, asked.get(study.result_id)) for study in pinned + rest]
        return Work(
            queue=queue,
            queued=queued,
            studies=sorted(rows, key=lambda study: (not study.needs_acknowledging, -study.result_id)),
            unacknowledged=figures.count_unacknowledged(db) - sum(row.result_id in asked for row in pinned),
            latest_alert=studies.latest_alert(db),
            pending=sum(figures.count_deliveries(db, "pending").values()),
            held=sum(figures.count_deliveries(db, "held").values()),
            latency=figures.read_latency(db),
            agreement=reviews.read_agreement(db),
        )


def read_details(state: Path, study: StudyRow) -> Details:
    """Reads one study in full, with any reviews that the daemon has yet to record."""
    asked = list(_reviews_asked(state, study))
    with reading(state) as db:
        # What was said of an earlier verdict is not said of this one.
        recorded = [r for r in reviews.read_reviews(db, study.key) if r.verdict is study.result.verdict]
        return Details(
            series=entries_of_study(db, study.key),
            deliveries=studies.read_deliveries(db, study.key),
            reviews={review.finding_id: review for review in recorded + asked},
        )


def _reviews_asked(state: Path, study: StudyRow) -> Iterator[Review]:
    for request in requests.waiting(state):
        if request.review and request.target == study.result_id:
            judgement, finding_id = request.review
            yield Review(
                study=study.key,
                accession=study.result.accession,
                study_uid=study.result.study_uid,
                verdict=study.result.verdict,
                finding_id=finding_id,
                judgement=judgement,
                reviewed_by=request.by,
                reviewed_at=request.at,
            )


def _as_asked(study: StudyRow, request: requests.Request | None) -> StudyRow:
    if request is None or study.acknowledged_by:
        return study
    return msgspec.structs.replace(study, acknowledged_by=request.by, acknowledged_at=request.at)
