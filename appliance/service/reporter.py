"""Has each published result's files written, in order. The ledger remembers which are owed."""

import errno
import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from appliance.domain.result import Files, Verdict
from appliance.intake.inbox import Arrival
from appliance.ledger.ledger import Ledger, Unreported
from appliance.reports.files import save_result
from appliance.reports.wording import NO_FILES
from appliance.service.worker import MAX_ATTEMPTS, JobError, WorkerLostError

log = logging.getLogger(__name__)

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)

Submit = Callable[..., Future[Any]]


class Reporter:
    def __init__(self, ledger: Ledger, results: Path, submit: Submit, patience_s: float) -> None:
        self._ledger, self._results, self._submit, self._patience_s = ledger, results, submit, patience_s
        self._job: tuple[Unreported, Future[Files]] | None = None
        self._missed_since: dict[int, float] = {}
        self._lost_workers: Counter[int] = Counter()

    @property
    def busy(self) -> bool:
        return self._job is not None

    def step(self, arrivals: Mapping[str, Arrival], now: float, *, start_work: bool) -> float:
        """Returns when the next step is due."""
        if self._job and self._job[1].done():
            (owed, outcome), self._job = self._job, None
            self._collect(owed, outcome)
        waiting = set()
        for owed in self._ledger.unreported() if start_work else ():
            if self._job:
                break
            if owed.key in waiting:
                continue
            if owed.result.verdict is Verdict.SKIPPED and not owed.result.replaces:
                self._finish(owed, {})
            elif arrival := arrivals.get(owed.key):
                job = ("report", arrival.series, owed.result, owed.evidence, self._results / owed.key)
                self._job = owed, self._submit(*job)
            elif now >= self._missed_since.setdefault(owed.id, now) + self._patience_s:
                log.error("Series %d has no images or reports: its files are gone.", owed.series_id)
                self._ledger.forget_files(owed.series_id)
                self._finish(owed, None)
            else:
                waiting.add(owed.key)
        return min(self._missed_since.values(), default=math.inf) + self._patience_s

    def _collect(self, owed: Unreported, outcome: Future[Files]) -> None:
        error = outcome.exception()
        if isinstance(error, JobError) and error.errno in _DISK_FAULTS:
            raise OSError(error.errno, os.strerror(error.errno))
        self._lost_workers[owed.id] += 1
        if isinstance(error, WorkerLostError) and self._lost_workers[owed.id] < MAX_ATTEMPTS:
            return
        del self._lost_workers[owed.id]
        if error:
            cause = error.place if isinstance(error, JobError) else type(error).__name__
            log.error("Series %d has no images or reports: %s.", owed.series_id, cause)
        self._finish(owed, None if error else outcome.result())

    def _finish(self, owed: Unreported, files: Files | None) -> None:
        warnings = owed.result.warnings
        if files is None or (owed.result.findings and owed.evidence and "seg" not in files):
            warnings += (NO_FILES,)
        result = replace(owed.result, files=files or {}, warnings=warnings)
        self._ledger.report(owed.id, save_result(result, self._results / owed.key))
        self._missed_since.pop(owed.id, None)
