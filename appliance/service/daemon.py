"""The daemon: claims the state folder, warms the model, and steps the scheduler until it is stopped."""

import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue

from appliance.errors import InputError
from appliance.imaging.series import Series
from appliance.intake.events import watch
from appliance.intake.inbox import Inbox
from appliance.results.result import NOTICE, Result
from appliance.service.config import Config
from appliance.service.ledger import open_ledger
from appliance.service.scheduler import Scheduler
from appliance.service.state import RESULTS_NAME, claim_state
from appliance.service.worker import OpenAnalyser, Worker, open_worker

log = logging.getLogger(__name__)

#: Lets a burst of events share one rescan.
PAUSE_S = 0.05


class Daemon:
    def __init__(self, config: Config, open_analyser: OpenAnalyser) -> None:
        self._config = config
        self._open_analyser = open_analyser
        self._stopping = False
        # Not an Event: a signal handler that set one could deadlock with the wait that it interrupts.
        self._wakeups: SimpleQueue[None] = SimpleQueue()

    def run(self, until: Callable[[], bool] = lambda: False) -> None:
        """Serve until `stop` is called or `until` holds. The analysis in hand is finished first."""
        config = self._config
        _prepare_inbox(config.inbox, config.state)
        with (
            claim_state(config.state),
            open_ledger(config.state) as ledger,
            open_worker(self._open_analyser) as worker,
            watch(config.inbox, self._wake),
        ):
            for warning in worker.warnings:
                log.warning("%s", warning)
            log.info("Watching the inbox. %s", NOTICE)
            scheduler = Scheduler(
                inbox=Inbox(config.inbox),
                ledger=ledger,
                results=config.state / RESULTS_NAME,
                timing=config.timing,
                submit=lambda series: self._submit(worker, series),
            )
            self._serve(scheduler, until)
        log.info("Stopped.")

    def stop(self) -> None:
        """Safe in a signal handler, and from any thread."""
        self._stopping = True
        self._wake()

    def _serve(self, scheduler: Scheduler, until: Callable[[], bool]) -> None:
        while True:
            wait_s = scheduler.step(start_work=not self._stopping)
            if (self._stopping or until()) and not scheduler.busy:
                return
            with suppress(Empty):
                self._wakeups.get(timeout=wait_s)
            time.sleep(PAUSE_S)

    def _submit(self, worker: Worker, series: Series) -> Future[Result]:
        outcome = worker.submit(series)
        outcome.add_done_callback(partial(self._done, worker))
        return outcome

    def _done(self, worker: Worker, outcome: Future[Result]) -> None:
        for warning in () if outcome.exception() else outcome.result().warnings:
            if warning not in worker.warnings:
                log.warning("%s", warning)
        self._wake()

    def _wake(self) -> None:
        if self._wakeups.empty():
            self._wakeups.put(None)


def _prepare_inbox(inbox: Path, state: Path) -> None:
    if Path(os.path.realpath(state)).is_relative_to(os.path.realpath(inbox)):
        raise InputError("The state folder lies in the inbox, which is never written; keep the two apart.")
    try:
        if not inbox.exists():
            inbox.mkdir(mode=0o770, parents=True)
            log.warning("The inbox did not exist, and has been created.")
        os.scandir(inbox).close()
    except OSError as error:
        raise InputError(f"{inbox} cannot be watched ({error.strerror}); give a readable folder.") from error
