"""Gathers the faults of all the daemon's parts."""

import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress

from appliance.domain.faults import Fault
from appliance.intake.inbox import Inbox
from appliance.intake.receiver import Receiver
from appliance.ledger.database import Connection, LedgerError
from appliance.ledger.failures import failing_destinations
from appliance.service.config import Config
from appliance.service.jobs import Jobs
from appliance.service.monitoring import faults
from appliance.service.monitoring.heartbeat import Heartbeat
from appliance.service.retention.housekeeping import Housekeeping
from appliance.service.worker import Worker
from appliance.state import INBOX_CLOSED_NAME, LEDGER_NAME, RESULTS_NAME
from appliance.storage import open_private

log = logging.getLogger(__name__)

#: Between two requests for access to the inbox.
ASK_EVERY_S = 5


class Monitor:
    def __init__(self, config: Config, inbox: Inbox, receiver: Receiver) -> None:
        self._config, self._inbox, self._receiver = config, inbox, receiver
        self.heartbeat = Heartbeat(config.state, config.inbox)
        self._ledger_fault: Fault | None = None
        self._write_fault: Fault | None = None
        self._asked_at = self._inbox_well_at = -math.inf

    def look_for_ledger(self) -> None:
        """Results without a ledger show that one was lost. Call it before a new ledger is made."""
        state = self._config.state
        if not (state / LEDGER_NAME).exists() and any((state / RESULTS_NAME).iterdir()):
            self.note_ledger_fault(faults.LEDGER_LOST)

    def note_ledger_fault(self, fault: Fault) -> None:
        """It stands until the daemon is restarted, or a command has put the ledger right."""
        log.error("%s", fault)
        self._ledger_fault = fault

    def note_write_error(self, error: Exception | None) -> None:
        fault = error and faults.cannot_write(str(error.strerror if isinstance(error, OSError) else error))
        if fault and not self._write_fault:
            log.error("%s", fault)
        elif self._write_fault and not fault:
            log.info("The state folder can be written again.")
        self._write_fault = fault or None

    def report_borrowed(self, worker: Worker[Jobs]) -> None:
        self._ledger_fault = None
        self.heartbeat.beat(worker.about, [faults.LEDGER_BORROWED], stalled=True)

    def report(self, worker: Worker[Jobs], db: Connection, housekeeping: Housekeeping) -> list[Fault]:
        """Beats, and returns the faults that are worth a page, the gravest first."""
        stalling = [faults.WORKER_STUCK] if worker.stuck else []
        if worker.load_error:
            stalling.append(faults.model_not_loaded(worker.load_error))
        if self._write_fault:
            stalling.append(self._write_fault)
        found = [*stalling, *housekeeping.faults(), *self._others(worker, db)]
        self.heartbeat.beat(worker.about, found, stalled=bool(stalling), hung=worker.stuck)
        now, others = time.monotonic(), [fault for fault in found if fault.kind != "inbox"]
        if others == found:
            self._inbox_well_at = now
        if others != found or housekeeping.shut_out:
            self._ask_for_access()
        # Access is mostly given within a second, and nobody need be paged for that.
        return others if now < self._inbox_well_at + ASK_EVERY_S else found

    def _others(self, worker: Worker[Jobs], db: Connection) -> Iterator[Fault]:
        if self._ledger_fault:
            yield self._ledger_fault
        if not self._inbox.reachable:
            yield faults.INBOX_UNREACHABLE
        if self._inbox.unreadable:
            yield faults.inbox_unreadable(self._inbox.unreadable)
        yield from self._receiver.faults()
        with suppress(LedgerError):
            yield from map(faults.destination_failing, failing_destinations(db))
        if worker.about and worker.about.warnings:
            yield faults.gpu_unusable(" ".join(worker.about.warnings))

    def _ask_for_access(self) -> None:
        """Has systemd open the inbox's folders to the daemon. Elsewhere, nothing watches the file."""
        if time.monotonic() > self._asked_at + ASK_EVERY_S:
            self._asked_at = time.monotonic()
            with suppress(OSError):
                os.close(open_private(str(self._config.state / INBOX_CLOSED_NAME), os.O_WRONLY | os.O_CREAT))
