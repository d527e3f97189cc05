"""The daemon: claims the state folder, starts the worker and the listeners, and steps until it is stopped."""

import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from appliance.delivery.outbox import Outbox, delivering
from appliance.domain.about import About
from appliance.domain.result import NOTICE
from appliance.errors import ClotwatchError, InputError
from appliance.intake.events import watch
from appliance.intake.inbox import Inbox
from appliance.intake.receiver import Receiver
from appliance.ledger.copies import ledger_inodes, rescue
from appliance.ledger.database import LedgerError, StaleStateError, open_database
from appliance.ledger.ledger import Ledger
from appliance.service.actions import carry_out
from appliance.service.config import Config
from appliance.service.jobs import Jobs, OpenJobs
from appliance.service.monitoring import faults
from appliance.service.monitoring.health import read_health
from appliance.service.monitoring.heartbeat import notify
from appliance.service.monitoring.metrics import serving_metrics
from appliance.service.monitoring.monitor import Monitor
from appliance.service.retention.clock import RetentionClock
from appliance.service.retention.housekeeping import Housekeeping
from appliance.service.scheduler import Scheduler
from appliance.service.shadow import Shadowing
from appliance.service.worker import Worker, open_worker
from appliance.state import (
    CLOCK_NAME,
    DRAFTS_NAME,
    RECEIVED_NAME,
    REQUESTS_NAME,
    Claim,
    claim_state,
    make_folders,
)
from engines.errors import EngineError

log = logging.getLogger(__name__)

#: Lets a burst of events share one rescan.
PAUSE_S = 0.05
#: Between attempts to write to a disk that has refused.
DISK_RETRY_S = 5


class Daemon:
    def __init__(self, config: Config, open_jobs: OpenJobs) -> None:
        self._config, self._open_jobs = config, open_jobs
        self._stopping = False
        # Not an Event: a signal handler that set one could deadlock with the wait that it interrupts.
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        state, low_bytes = config.state, config.retention.min_free_gb * 1e9 / 2
        self._inbox = Inbox(config.inbox, state / RECEIVED_NAME)
        self._receiver = Receiver(state / RECEIVED_NAME, state / DRAFTS_NAME, low_bytes, self._wake)
        self._monitor = Monitor(config, self._inbox, self._receiver)
        self._ready = False

    def run(self, until: Callable[[], bool] = lambda: False) -> None:
        """Serves until `stop` is called or `until` holds. The series in hand is finished first."""
        config = self._config
        _prepare_inbox(config.inbox)
        with claim_state(config.state) as claim:
            try:
                self._run(claim, until)
            except (ClotwatchError, EngineError) as error:
                self._monitor.heartbeat.end(str(error))
                raise
        log.info("Stopped.")

    def stop(self) -> None:
        """Safe in a signal handler, and from any thread."""
        self._stopping = True
        self._wake()

    def _run(self, claim: Claim, until: Callable[[], bool]) -> None:
        config, monitor = self._config, self._monitor
        last_beat = read_health(config.state).beat
        clock = RetentionClock(config.state / CLOCK_NAME, last_beat.at.timestamp() if last_beat else None)
        monitor.heartbeat.beat(None)
        monitor.look_for_ledger()
        with ExitStack() as stack:
            worker = stack.enter_context(open_worker(self._open_jobs, config.timing.analysis_s))
            worker.ready.add_done_callback(self._wake)
            stack.enter_context(watch(config.inbox, self._look_at_inbox))
            stack.enter_context(watch(config.state / REQUESTS_NAME, self._wake))
            if config.receiver:
                from appliance.intake.server import listening  # pynetdicom is slow to import.

                stack.enter_context(listening(config.receiver, self._receiver))
            if config.metrics:
                stack.enter_context(serving_metrics(config.metrics, config.state))
            while not self._stopping:
                if claim.take_ledger():
                    self._work_on_ledger(claim, worker, clock, until)
                    claim.release_ledger()
                else:
                    monitor.report_borrowed(worker)
                    time.sleep(PAUSE_S)
            notify("STOPPING=1")

    def _work_on_ledger(
        self, claim: Claim, worker: Worker[Jobs], clock: RetentionClock, until: Callable[[], bool]
    ) -> None:
        """Returns when the daemon is to stop, a command wants the ledger, or its files have been deleted."""
        config, monitor = self._config, self._monitor

        def is_over() -> bool:
            if until():
                self._stopping = True
            return self._stopping or is_lost() or claim.ledger_wanted

        def is_lost() -> bool:
            return not claim.intact or ledger_inodes(config.state) != inodes

        with open_database(config.state) as db:
            inodes = ledger_inodes(config.state)
            ledger = Ledger(db, [destination.subscriber for destination in config.destinations])
            housekeeping = Housekeeping(config, db, clock, self._receiver.is_receiving)
            with (
                delivering(ledger, config.state, config.destinations) as outbox,
                Shadowing(config, db, self._wake) as shadowing,
            ):
                self._step_until(is_over, ledger, worker, outbox, housekeeping, shadowing)
            if is_lost():
                monitor.note_ledger_fault(faults.LEDGER_REWRITTEN)
                make_folders(config.state)
                rescue(db, config.state)

    def _step_until(
        self,
        is_over: Callable[[], bool],
        ledger: Ledger,
        worker: Worker[Jobs],
        outbox: Outbox,
        housekeeping: Housekeeping,
        shadowing: Shadowing,
    ) -> None:
        scheduler, monitor = self._new_scheduler(ledger, worker), self._monitor
        while not (over := is_over()) or scheduler.busy:
            self._greet(worker)
            looked, start_work = False, self._ready and not over
            try:
                carry_out(ledger, self._config.state, scheduler.retry)
                wait_s, looked = scheduler.step(start_work=start_work), True
                shadowing.step(scheduler, start_work=start_work)
                if not scheduler.busy:
                    monitor.note_write_error(None)
            except StaleStateError:
                # All unfinished work is in the ledger and the inbox, so a fresh scheduler loses nothing.
                scheduler, wait_s = self._new_scheduler(ledger, worker), 0
            except (OSError, LedgerError) as error:
                monitor.note_write_error(error)
                scheduler, wait_s = self._new_scheduler(ledger, worker), DISK_RETRY_S
            outbox.step()
            inbox_known = looked and self._inbox.reachable
            if not over and housekeeping.step(scheduler, inbox_known=inbox_known):
                wait_s = 0
            outbox.announce(monitor.report(worker, ledger.db, housekeeping))
            if scheduler.busy or not over:
                with suppress(Empty):
                    self._wakeups.get(timeout=min(wait_s, DISK_RETRY_S))
                time.sleep(PAUSE_S)

    def _greet(self, worker: Worker[Jobs]) -> None:
        """Raises what kept the worker from loading the model."""
        if not self._ready and worker.ready.done():
            for warning in worker.ready.result().warnings:
                log.warning("%s", warning)
            self._ready = True
            log.info("Watching the inbox. %s", NOTICE)
            notify("READY=1")

    def _new_scheduler(self, ledger: Ledger, worker: Worker[Jobs]) -> Scheduler:
        def submit(*job: Any, **keywords: Any) -> Future[Any]:
            outcome = worker.submit(*job, **keywords)
            outcome.add_done_callback(self._wake)
            return outcome

        config = self._config
        return Scheduler(
            inbox=self._inbox,
            ledger=ledger,
            state=config.state,
            timing=config.timing,
            submit=submit,
            about=lambda: worker.about or About(config.model, config.backend),
            transfers=self._receiver,
        )

    def _look_at_inbox(self) -> None:
        self._inbox.pace.hurry()
        self._wake()

    def _wake(self, *_: object) -> None:
        if self._wakeups.empty():
            self._wakeups.put(None)


def jobs_for(config: Config) -> OpenJobs:
    return partial(_open_jobs, config.model, config.backend, config.threshold, nifti=config.nifti)


def _open_jobs(
    model: str, backend: str, threshold: float | None, *, nifti: bool
) -> AbstractContextManager[Jobs]:
    from appliance.service.pipeline_jobs import open_pipeline_jobs  # Only the worker loads the runtimes.

    return open_pipeline_jobs(model, backend, threshold, nifti=nifti)


def _prepare_inbox(inbox: Path) -> None:
    try:
        if not inbox.exists():
            inbox.mkdir(mode=0o770, parents=True)
            log.warning("The inbox did not exist, and has been created.")
        os.scandir(inbox).close()
    except OSError as error:
        raise InputError(f"{inbox} cannot be watched ({error.strerror}); give a readable folder.") from error
