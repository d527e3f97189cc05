"""Sends what the ledger owes each destination, on a thread for each, so that none holds up another."""

import logging
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from threading import Event, Thread

from appliance.delivery.destination import Destination, Payload
from appliance.ledger.database import connect, timestamp
from appliance.ledger.studies import decode

log = logging.getLogger(__name__)

MAX_BACK_OFF_S = 60
POLL_S = 1.0

#: For each study the first that is owed, so that a correction never overtakes what it corrects.
_OWED = """
    SELECT deliveries.id, attempts, tried_at, note, result_id FROM deliveries
    WHERE id IN (SELECT min(id) FROM deliveries WHERE state = 'pending' AND destination = ? GROUP BY study)
        AND (NOT needs_files OR (SELECT reported FROM results WHERE id = result_id))
    ORDER BY attempts, id"""


class Courier:
    def __init__(
        self,
        db: sqlite3.Connection,
        destination: Destination,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._db, self._destination, self._clock = db, destination, clock

    def send_next(self) -> bool:
        """Returns whether anything was due. Fresh results go before retries."""
        now = self._clock()
        due = (
            row for row in self._db.execute(_OWED, (self._destination.name,)).fetchall() if _is_due(row, now)
        )
        if (delivery := next(due, None)) is None:
            return False
        payload, name = self._payload(delivery["result_id"]), self._destination.name
        receipt = self._destination.send(payload)
        state, note = "pending" if receipt.error else "sent", receipt.error or receipt.note
        if not receipt.error:
            log.info("Series %d was delivered to %s%s.", payload.series_id, name, f", {note}" if note else "")
        elif note != delivery["note"]:
            log.error("Series %d was not delivered to %s (%s); trying on.", payload.series_id, name, note)
        update = (
            "UPDATE deliveries SET state = ?, attempts = attempts + 1, tried_at = ?, note = ? WHERE id = ?"
        )
        with self._db:
            self._db.execute(update, (state, timestamp(self._clock()), note, delivery["id"]))
        return True

    def _payload(self, result_id: int) -> Payload:
        query = """
            SELECT json, series_id, patient_name, patient_id FROM results JOIN series ON series.id = series_id
            WHERE results.id = ?"""
        text, *rest = self._db.execute(query, (result_id,)).fetchone()
        return Payload(decode(text), *rest)


def hold_stranded(db: sqlite3.Connection, destinations: Sequence[Destination]) -> None:
    """What is owed to a destination that the config no longer names."""
    names = [destination.name for destination in destinations]
    update = f"""
        UPDATE deliveries SET state = 'held', note = 'the config no longer names it'
        WHERE state = 'pending' AND destination NOT IN ({", ".join("?" * len(names))})"""
    with db:
        if count := db.execute(update, names).rowcount:
            log.warning("%d deliveries are held, as the config no longer names their destination.", count)


@contextmanager
def delivering(state: Path, destinations: Sequence[Destination]) -> Iterator[Callable[[], None]]:
    """Gives a function that tells the couriers to look now."""
    stopping, calls = Event(), [Event() for _ in destinations]

    def serve(destination: Destination, call: Event) -> None:
        with closing(connect(state)) as db:
            courier = Courier(db, destination)
            while not stopping.is_set():
                call.clear()
                try:
                    if not courier.send_next():
                        call.wait(POLL_S)
                except sqlite3.OperationalError:
                    # What was sent could not be noted, and would be sent again at once.
                    stopping.wait(MAX_BACK_OFF_S)

    def wake() -> None:
        for call in calls:
            call.set()

    threads = [Thread(target=serve, args=pair, daemon=True) for pair in zip(destinations, calls, strict=True)]
    for thread in threads:
        thread.start()
    try:
        yield wake
    finally:
        stopping.set()
        wake()
        for thread in threads:
            thread.join(timeout=5)


def _is_due(delivery: sqlite3.Row, now: datetime) -> bool:
    if not delivery["attempts"]:
        return True
    waited_s = (now - datetime.fromisoformat(delivery["tried_at"])).total_seconds()
    # Less than nothing, if the clock has been set back.
    return not 0 <= waited_s < min(2 ** min(delivery["attempts"] - 1, 10), MAX_BACK_OFF_S)
