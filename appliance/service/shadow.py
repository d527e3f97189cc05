"""Runs a second model after the first, in a process of its own at the lowest priority.

Its results are recorded and never delivered, and no fault of its own can hold up a scan.
"""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self

from appliance.domain.policy import allow_for
from appliance.domain.result import Result
from appliance.errors import InputError
from appliance.imaging.series import find_series
from appliance.ledger import shadows
from appliance.ledger.database import Connection
from appliance.ledger.shadows import Unshadowed
from appliance.service.config import Config, Shadow
from appliance.service.jobs import AnalyserJobs
from appliance.service.scheduler import Scheduler
from appliance.service.worker import JobError, Worker, open_worker
from appliance.state import SCANS_NAME
from engines.errors import EngineError
from engines.model import load_model

log = logging.getLogger(__name__)

#: It gets only what time the live model leaves, so it may take this many times as long.
PATIENCE = 10
#: Files may move to the archive while they are being read, and a second try finds them there.
MAX_TRIES = 2
#: Of the series whose files are gone, this many are passed over at each step.
_PER_STEP = 200


class ShadowJobs(AnalyserJobs):
    def analyse(self, wanted: Unshadowed, paths: list[Path]) -> Result | None:
        """None unless it saw as many images as the live model did, since the comparison would be unfair."""
        try:
            series = next((series for series in find_series(paths) if series.key == wanted.key), None)
        except InputError:
            return None
        if series is None or series.slices < wanted.slices:
            return None
        result = self._analyser.analyse(series).result
        return result if all(file.exists() for file in series.files) else None


@contextmanager
def open_shadow_jobs(settings: Shadow) -> Iterator[ShadowJobs]:
    os.nice(19)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # If memory runs out, this process goes first.
    from appliance.pipeline import open_analyser  # Only a worker loads the runtimes.

    with open_analyser(settings.model, settings.backend, settings.threshold) as analyser:
        yield ShadowJobs(analyser)


class Shadowing:
    """Takes the newest results first, then those whose scans are still in the archive."""

    def __init__(
        self,
        config: Config,
        db: Connection,
        wake: Callable[[object], None],
    ) -> None:
        self._config, self._db, self._wake = config, db, wake
        self._stack = ExitStack()
        self._worker: Worker[ShadowJobs] | None = None
        self._running: tuple[Unshadowed, Future[Result | None]] | None = None
        self._waiting: dict[str, Unshadowed] = {}
        self._tries: Counter[Unshadowed] = Counter()
        self._listed_up_to = 0
        #: It is None while there is no shadow model to run.
        self._version: str | None = None
        if settings := config.shadow:
            try:
                self._version = load_model(settings.model).with_threshold(settings.threshold).version
            except EngineError as error:
                self._give_up(str(error))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def step(self, scheduler: Scheduler, *, start_work: bool) -> None:
        """Never waits. It starts an analysis only while the live model has nothing to do."""
        if self._running and self._running[1].done():
            running, self._running = self._running, None
            self._collect(*running)
        if self._version and start_work and not self._running and not scheduler.busy:
            fresh, self._listed_up_to = shadows.unshadowed(self._db, self._version, self._listed_up_to)
            for series in fresh:
                self._waiting.pop(series.key, None)
                self._waiting[series.key] = series
            self._start_next(scheduler)

    def _start_next(self, scheduler: Scheduler) -> None:
        needed = scheduler.needed if self._waiting else set()
        for key in list(islice((key for key in reversed(self._waiting) if key not in needed), _PER_STEP)):
            series, archived = self._waiting.pop(key), self._config.state / SCANS_NAME / key
            paths = list(scheduler.seen[key].series.files) if key in scheduler.seen else []
            if paths := paths + [archived] * archived.is_dir():
                outcome = self._open_worker().submit(ShadowJobs.analyse, series, paths)
                outcome.add_done_callback(self._wake)
                self._running = series, outcome
                return

    def _open_worker(self) -> Worker[ShadowJobs]:
        if self._worker is None:
            assert self._config.shadow is not None
            jobs, limit_s = partial(open_shadow_jobs, self._config.shadow), self._config.timing.analysis_s
            self._worker = self._stack.enter_context(open_worker(jobs, PATIENCE * limit_s))
        return self._worker

    def _collect(self, series: Unshadowed, outcome: Future[Result | None]) -> None:
        error, tries = outcome.exception(), self._tries.pop(series, 0) + 1
        if self._worker and self._worker.load_error:
            self._give_up(self._worker.load_error)
        elif not error and (result := outcome.result()):
            result = allow_for(shadows.transfer_of(self._db, series), result)
            shadows.record(self._db, series, result)
            log.info("Series %d: the shadow model says %s.", series.series_id, result.verdict)
        elif tries < MAX_TRIES:
            self._tries[series] = tries
            self._waiting.setdefault(series.key, series)
        else:
            cause = error.place if isinstance(error, JobError) else error or "some of its files are gone"
            log.warning("Series %d gets no shadow result: %s.", series.series_id, cause)

    def _give_up(self, cause: str) -> None:
        self._version = None
        self._stack.close()
        log.error("The shadow model is off until the next start. %s", cause)
