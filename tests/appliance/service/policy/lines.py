"""Destinations whose every attempt begins and ends when a test says so, each behind a real courier."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from queue import SimpleQueue
from typing import Any, ClassVar

from appliance.delivery.destination import MESSAGE, Destination
from appliance.delivery.outbox import Courier
from appliance.delivery.receipt import Answer
from appliance.delivery.webhook import Webhook
from appliance.ledger.database import connect

REMIND_AFTER_S = 600


class PowerCutError(Exception):
    pass


class _Scripted:
    __slots__ = ()

    def send(self, payload, earlier, cancel):
        return self.line.carry(payload, earlier, cancel)


class Pager(_Scripted, Webhook, frozen=True, kw_only=True):
    line: Any


class Archive(_Scripted, Destination, frozen=True, kw_only=True):
    needs_files: ClassVar[bool] = True
    line: Any


class Worklist(_Scripted, Destination, frozen=True, kw_only=True):
    needs_files: ClassVar[bool] = False
    filed_by: ClassVar[str] = "accession"
    line: Any


_PAGING = {"url": "http://127.0.0.1", "remind_after_s": REMIND_AFTER_S, "reminders": 2}
KINDS = {
    "pager": (Pager, _PAGING),
    "pacs": (Archive, {}),
    "ris": (Worklist, {}),
    "on call": (Pager, _PAGING | {"verdicts": ()}),
}


class Line:
    """The courier runs on a thread and a connection of its own, as in the daemon."""

    def __init__(self, name, on_arrival):
        kind, settings = KINDS[name]
        self.name, self.destination = name, kind(name=name, line=self, **settings)
        #: The payloads that reached it, and the ids of those that a power cut left in doubt.
        self.heard, self.in_doubt = [], set()
        self.payload = None
        self._on_arrival, self._thread = on_arrival, ThreadPoolExecutor(1)
        self._begun, self._answers = SimpleQueue(), SimpleQueue()

    def open(self, state, ledger):
        def connect_quickly():
            db = connect(state)
            db.execute("PRAGMA synchronous = OFF")
            return db

        self._ledger = replace(ledger, db=self._thread.submit(connect_quickly).result())
        self.courier = Courier(self.destination)

    def close(self):
        self.cut_power()
        self._thread.submit(self._ledger.db.close)
        self._thread.shutdown()

    def carry(self, payload, earlier, cancel):
        self._begun.put((payload, cancel))
        if (answers := self._answers.get()) is None:
            raise PowerCutError
        return earlier.after([MESSAGE], answers, "it failed")

    def begin(self, *, arrives=False):
        """Returns whether an attempt is under way. If it `arrives` at once, only its answer is awaited."""
        if self.payload is None:
            self._attempt = self._thread.submit(self.courier.send_next, self._ledger)
            self._attempt.add_done_callback(lambda _: self._begun.put((None, None)))
            (self.payload, self._cancel), self._arrived = self._begun.get(), False
            if self.payload is None:
                self._attempt.result()
            elif arrives:
                self._arrive()
        return self.payload is not None

    def end(self, *, taken=True):
        if self.payload is not None:
            if taken := taken and not self._cancel.is_set():
                self._arrive()
            self._finish({MESSAGE: Answer.STORED if taken else Answer.NONE} if self._arrived else {})
            self._attempt.result()

    def cut_power(self):
        if self.payload is not None:
            self.in_doubt.add(self.payload.result.id)
            self._finish(None)
        self.courier = Courier(self.destination)

    def _arrive(self):
        if not self._arrived:
            self._arrived = True
            self._on_arrival(self, self.payload)
            self.heard.append(self.payload)

    def _finish(self, answers):
        self.payload = None
        self._answers.put(answers)
        self._begun.get()
