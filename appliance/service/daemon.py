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
from appliance.errors import InputError
from appliance.intake.events import watch
from appliance.intake.inbox import Inbox
from appliance.intake.receiver import Receiver
from appliance.ledger.database import LedgerError, StaleStateError, open_database
from appliance.ledger.ledger import Ledger
from appliance.service.actions import carry_out
from appliance.service.config import Config
from appliance.service.jobs import Jobs, OpenJobs
from appliance.service.monitoring import heartbeat
from appliance.service.monitoring.metrics import serving_metrics
from appliance.service.retention.housekeeping import Housekeeping
from appliance.service.scheduler import Scheduler
from appliance.service.shadow import Shadowing
from appliance.service.worker import Worker, open_worker
from appliance.state import DRAFTS_NAME, RECEIVED_NAME, REQUESTS_NAME, claim_state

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
        self._heartbeat = heartbeat.Heartbeat(state)
        self._about: About | None = None
        self._disk_fault: str | None = None

    def run(self, until: Callable[[], bool] = lambda: False) -> None:
        """Serve until `stop` is called or `until` holds. The series in hand is finished first."""
        config = self._config
        _prepare_inbox(config.inbox, config.state)
        for destination in config.destinations:
            destination.check()
        with ExitStack() as stack:
            stack.enter_context(claim_state(config.state))
            self._heartbeat.beat(None, inbox_reachable=True, fault=None, progressing=True)
            db = stack.enter_context(open_database(config.state))
            ledger = Ledger(db, [destination.subscriber for destination in config.destinations])
            worker = stack.enter_context(open_worker(self._open_jobs, config.timing.analysis_s))
            worker.ready.add_done_callback(self._wake)
            for folder in (config.inbox, config.state / REQUESTS_NAME):
                stack.enter_context(watch(folder, self._wake))
            if config.receiver:
                from appliance.intake.server import listening  # pynetdicom is slow to import.

                stack.enter_context(listening(config.receiver, self._receiver))
            if config.metrics:
                stack.enter_context(serving_metrics(config.metrics, config.state))
            outbox = stack.enter_context(delivering(ledger, config.state, config.destinations))
            shadowing = stack.enter_context(Shadowing(config, db, self._wake))
            self._serve(ledger, worker, outbox, shadowing, until)
            heartbeat.notify("STOPPING=1")
        log.info("Stopped.")

    def stop(self) -> None:
        """Safe in a signal handler, and from any thread."""
        self._stopping = True
        self._wake()

    def _serve(
        self,
        ledger: Ledger,
        worker: Worker[Jobs],
        outbox: Outbox,
        shadowing: Shadowing,
        until: Callable[[], bool],
    ) -> None:
        config = self._config
        scheduler, housekeeping = self._new_scheduler(ledger, worker), Housekeeping(config, ledger.db)
        while True:
            self._greet(worker)
            try:
                carry_out(ledger, config.state, scheduler.retry)
                start_work = self._about is not None and not self._stopping
                wait_s = scheduler.step(start_work=start_work)
                shadowing.step(scheduler, start_work=start_work)
                if self._disk_fault and not scheduler.busy:
                    log.info("The state folder can be written again.")
                    self._disk_fault = None
            except StaleStateError:
                # All unfinished work is in the ledger and the inbox, so a fresh scheduler loses nothing.
                scheduler, wait_s = self._new_scheduler(ledger, worker), 0
            except (OSError, LedgerError) as error:
                self._note_disk_fault(error)
                scheduler, wait_s = self._new_scheduler(ledger, worker), DISK_RETRY_S
            outbox.step()
            if housekeeping.step(scheduler, inbox_reachable=self._inbox.reachable and not self._disk_fault):
                wait_s = 0
            fault = "the worker does not answer" if worker.stuck else self._disk_fault
            self._heartbeat.beat(
                self._about, inbox_reachable=self._inbox.reachable, fault=fault, progressing=not worker.stuck
            )
            if (self._stopping or until()) and not scheduler.busy:
                return
            with suppress(Empty):
                self._wakeups.get(timeout=min(wait_s, DISK_RETRY_S))
            time.sleep(PAUSE_S)

    def _greet(self, worker: Worker[Jobs]) -> None:
        """Raises what kept the worker from loading the model."""
        if self._about is None and worker.ready.done():
            self._about = worker.ready.result()
            for warning in self._about.warnings:
                log.warning("%s", warning)
            log.info("Watching the inbox. %s", NOTICE)
            heartbeat.notify("READY=1")
        self._about = self._about and worker.about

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
            about=lambda: self._about or About(config.model, config.backend),
            transfers=self._receiver,
        )

    def _note_disk_fault(self, error: Exception) -> None:
        fault = (
            f"the state folder cannot be written ({error.strerror if isinstance(error, OSError) else error})"
        )
        if self._disk_fault is None:
            log.error("Scans must wait: %s.", fault)
        self._disk_fault = fault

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


def _prepare_inbox(inbox: Path, state: Path) -> None:
    real_inbox, real_state = (Path(os.path.realpath(folder)) for folder in (inbox, state))
    if real_state.is_relative_to(real_inbox):
        raise InputError("The state folder lies in the inbox; keep the two apart.")
    try:
        if not inbox.exists():
            inbox.mkdir(mode=0o770, parents=True)
            log.warning("The inbox did not exist, and has been created.")
        os.scandir(inbox).close()
    except OSError as error:
        raise InputError(f"{inbox} cannot be watched ({error.strerror}); give a readable folder.") from error
