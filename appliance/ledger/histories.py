"""Puts a study's history before the policy, and records what the policy decides."""

import logging
import sqlite3
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from appliance.domain.history import Delivery, Event, History, Purpose, SeriesRecord, StudyRecord, Subscriber
from appliance.domain.identity import is_unique
from appliance.domain.images import Images
from appliance.domain.policy import decide
from appliance.domain.result import Replaced, Result
from appliance.domain.states import DeliveryState, SeriesState
from appliance.ledger.database import as_json, decode_result, move, patient_of

log = logging.getLogger(__name__)

#: An anonymiser may give a thousand patients one UID. Only the latest series that share one are compared.
MAX_SHARING_A_UID = 50

_IMAGES = msgspec.msgpack.Decoder(Images)
_IN_STUDIES = "IN (SELECT value FROM json_each(?))"


def apply(
    db: sqlite3.Connection,
    study: str,
    event: Event,
    subscribers: Sequence[Subscriber],
    now: str,
    evidence: bytes | None = None,
) -> History:
    """Decides an event and records the outcome, within the caller's transaction.

    `evidence` belongs to the result that the event brings.
    """
    before = _load(db, study, now)
    after = decide(before, event, subscribers)
    changes = db.total_changes
    _save_results(db, after, now, evidence)
    for series in after.series.values():
        if series != before.series[series.id]:
            _save_series(db, series)
    for record in after.studies.values():
        if record != before.studies.get(record.key):
            _save_study(db, record, now)
    earlier = {delivery.id: delivery for delivery in before.deliveries}
    for delivery in after.deliveries:
        if delivery != earlier.get(delivery.id):
            _save_delivery(db, delivery, earlier.get(delivery.id), now)
    if db.total_changes != changes:
        db.execute("UPDATE clock SET tick = ?", (after.tick,))
    return after


def message_of(row: sqlite3.Row) -> Result:
    """A delivery's result as its destination gets it."""
    replaces = row["replaces"] and msgspec.json.decode(row["replaces"], type=Replaced)
    return replace(decode_result(row["json"]), replaces=replaces)


def _load(db: sqlite3.Connection, study: str, now: str) -> History:
    keys = (as_json(sorted(_related_studies(db, study))),)
    series = f"""
        SELECT series.*, images, analysed,
            (SELECT json FROM results WHERE series_id = series.id AND revision NOTNULL
                ORDER BY revision DESC LIMIT 1) AS json
        FROM series JOIN inputs ON series_id = id WHERE study {_IN_STUDIES} ORDER BY id"""
    studies = f"""
        SELECT key, series_id, json, withheld, acknowledged_at
        FROM studies JOIN results ON results.id = result_id WHERE key {_IN_STUDIES}"""
    deliveries = f"""
        SELECT deliveries.*, series_id, json FROM deliveries JOIN results ON results.id = result_id
        WHERE study {_IN_STUDIES} ORDER BY deliveries.id"""
    return History(
        study=study,
        tick=db.execute("SELECT tick + 1 FROM clock").fetchone()[0],
        now=datetime.fromisoformat(now),
        series={row["id"]: _series(row) for row in db.execute(series, keys)},
        studies={row["key"]: _study(row) for row in db.execute(studies, keys)},
        deliveries=[_delivery(row) for row in db.execute(deliveries, keys)],
    )


def _related_studies(db: sqlite3.Connection, study: str) -> set[str]:
    related = {study}
    for column in ("study_uid", "series_uid"):
        uids = db.execute(f"SELECT DISTINCT {column} FROM series WHERE study = ?", (study,)).fetchall()
        sharing = f"SELECT study FROM series WHERE {column} = ? ORDER BY id DESC LIMIT {MAX_SHARING_A_UID}"
        related |= {key for (uid,) in uids if is_unique(uid) for (key,) in db.execute(sharing, (uid,))}
    links = f"""
        SELECT new.study FROM series AS old JOIN series AS new ON new.id = old.replaced_by
        WHERE old.study {_IN_STUDIES}
        UNION SELECT old.study FROM series AS new JOIN series AS old ON old.replaced_by = new.id
        WHERE new.study {_IN_STUDIES}"""
    while more := {key for (key,) in db.execute(links, [as_json(list(related))] * 2)} - related:
        related |= more
    return related


def _series(row: sqlite3.Row) -> SeriesRecord:
    same = (
        "id",
        "study",
        "study_uid",
        "series_uid",
        "accession",
        "slices",
        "replaced_by",
        "former_accession",
    )
    return SeriesRecord(
        **{name: row[name] for name in same},
        patient=patient_of(row),
        finished=SeriesState(row["state"]).finished,
        images=_IMAGES.decode(row["images"]),
        result=row["json"] and decode_result(row["json"]),
        analysed=row["analysed"] and _IMAGES.decode(row["analysed"]),
        outdated=bool(row["outdated"]),
    )


def _study(row: sqlite3.Row) -> StudyRecord:
    return StudyRecord(
        key=row["key"],
        series_id=row["series_id"],
        result=decode_result(row["json"]),
        withheld=row["withheld"],
        acknowledged=row["acknowledged_at"] is not None,
    )


def _delivery(row: sqlite3.Row) -> Delivery:
    return Delivery(
        **{name: row[name] for name in ("id", "destination", "study", "series_id", "conveys", "note")},
        purpose=Purpose(row["purpose"]),
        message=message_of(row),
        state=DeliveryState(row["state"]),
        reached=bool(row["reached"]),
    )


def _save_results(db: sqlite3.Connection, history: History, now: str, evidence: bytes | None) -> None:
    """Records the new results. A copy gets its source's evidence, but a notice shows no images."""
    found: dict[str, tuple[Result, int, str]] = {
        **{d.message.id: (d.message, d.series_id, d.purpose) for d in history.deliveries},
        **{s.result.id: (s.result, s.series_id, "study") for s in history.studies.values()},
        **{s.result.id: (s.result, s.id, "series") for s in history.series.values() if s.result},
    }
    insert = """
        INSERT INTO results (
            uid, series_id, revision, verdict, model, model_version, last_file_at, published_at,
            json, evidence
        )
        SELECT :uid, id,
            iif(:own, (SELECT coalesce(max(revision), 0) + 1 FROM results WHERE series_id = :series), NULL),
            :verdict, :model, :model_version, last_file_at, :now, :json, :evidence
        FROM series WHERE id = :series"""
    outlines: dict[str | None, bytes | None] = {None: evidence}
    for uid, source in history.new_results.items():
        if source not in outlines:
            outlines[source] = db.execute("SELECT evidence FROM results WHERE uid = ?", (source,)).fetchone()[
                0
            ]
        outlines[uid] = outlines[source]
        if uid not in found:
            continue
        result, series_id, role = found[uid]
        values: dict[str, Any] = {
            name: getattr(result, name) for name in ("verdict", "model", "model_version")
        }
        values |= {
            "uid": uid,
            "series": series_id,
            "own": role == "series",
            "now": now,
            "json": as_json(result),
        }
        row_id = db.execute(
            insert, values | {"evidence": None if role == Purpose.NOTICE else outlines[uid]}
        ).lastrowid
        db.executemany(
            "INSERT INTO findings VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                (row_id, n, f.id, f.side, f.level, f.volume_ml, f.score)
                for n, f in enumerate(result.findings, 1)
            ),
        )


def _save_series(db: sqlite3.Connection, series: SeriesRecord) -> None:
    db.execute(
        "UPDATE series SET accession = ?, former_accession = ?, replaced_by = ?, outdated = ? WHERE id = ?",
        (series.accession, series.former_accession, series.replaced_by, series.outdated, series.id),
    )
    analysed = None if series.analysed is None else msgspec.msgpack.encode(series.analysed)
    db.execute(
        "UPDATE inputs SET images = ?, analysed = ? WHERE series_id = ?",
        (msgspec.msgpack.encode(series.images), analysed, series.id),
    )


def _save_study(db: sqlite3.Connection, study: StudyRecord, now: str) -> None:
    """Records the study's verdict. Its time and its acknowledgement last until the verdict changes."""
    upsert = """
        INSERT INTO studies (key, result_id, verdict, verdict_at, withheld)
        VALUES (?1, (SELECT id FROM results WHERE uid = ?2), ?3, ?4, ?5)
        ON CONFLICT (key) DO UPDATE SET result_id = excluded.result_id, verdict = ?3, withheld = ?5,
            verdict_at = iif(verdict = ?3, verdict_at, ?4),
            acknowledged_by = iif(verdict = ?3, acknowledged_by, NULL),
            acknowledged_at = iif(verdict = ?3, acknowledged_at, NULL)"""
    db.execute(upsert, (study.key, study.result.id, study.result.verdict, now, study.withheld))


def _save_delivery(db: sqlite3.Connection, delivery: Delivery, earlier: Delivery | None, now: str) -> None:
    row_id, message = delivery.id, delivery.message
    if earlier and row_id:
        move(db, row_id, earlier.state, delivery.state)
        update = "UPDATE deliveries SET reached = ?, note = ? WHERE id = ?"
        db.execute(update, (delivery.reached, delivery.note, row_id))
    else:
        insert = """
            INSERT INTO deliveries (
                result_id, study, destination, purpose, conveys, state, note, replaces, created_at
            ) SELECT id, ?, ?, ?, ?, ?, ?, ?, ? FROM results WHERE uid = ?"""
        fields = [
            getattr(delivery, f) for f in ("study", "destination", "purpose", "conveys", "state", "note")
        ]
        db.execute(insert, (*fields, message.replaces and as_json(message.replaces), now, message.id))
    if delivery.state is DeliveryState.HELD:
        log.warning(
            "Series %d is held back from %s: %s.", delivery.series_id, delivery.destination, delivery.note
        )
