"""What the dashboard shows, read from the state folder. Every query is bounded, however long the ledger."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec

from appliance.ledger import figures, studies
from appliance.ledger.database import reading
from appliance.ledger.entries import Entry, entries_of_study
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


@dataclass(frozen=True)
class Pulse:
    health: Health
    free_gb: float
    #: Changes when there may be other work to show.
    version: object


def read_pulse(state: Path) -> Pulse:
    """It does not open the ledger, and so costs next to nothing."""
    files = (state / LEDGER_NAME, state / f"{LEDGER_NAME}-wal", state / REQUESTS_NAME)
    version = [(status.st_mtime_ns, status.st_size) for status in (f.stat() for f in files if f.exists())]
    return Pulse(read_health(state), shutil.disk_usage(state).free / 1e9, version)


def read_work(state: Path, search: str, shown: Filter) -> Work:
    # First, so that an acknowledgement is in one place or the other.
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
        )


def read_details(state: Path, study: StudyRow) -> tuple[list[Entry], list[DeliveryRow]]:
    with reading(state) as db:
        return entries_of_study(db, study.key), studies.read_deliveries(db, study.key)


def _as_asked(study: StudyRow, request: requests.Request | None) -> StudyRow:
    if request is None or study.acknowledged_by:
        return study
    return msgspec.structs.replace(study, acknowledged_by=request.by, acknowledged_at=request.at)
