"""Has each result's images and reports written, in order. The ledger remembers which are still to do."""

import errno
import logging
import math
import os
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path

from msgspec.structs import replace

from appliance.domain.result import NO_FILES, Files, Verdict
from appliance.imaging.series import Series
from appliance.intake.inbox import Arrival
from appliance.ledger import reports
from appliance.ledger.ledger import Ledger
from appliance.ledger.reports import Unreported
from appliance.reports.files import save_result
from appliance.service.jobs import Jobs, Submit
from appliance.service.worker import MAX_ATTEMPTS, JobError, WorkerLostError

log = logging.getLogger(__name__)

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)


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
        """Collects a finished report and starts the next. Returns when the next step is due."""
        if self._job and self._job[1].done():
            (report, outcome), self._job = self._job, None
            self._collect(report, outcome)
        for report in reports.unreported(self._ledger) if start_work else ():
            if self._job:
                break
            self._start(report, arrivals.get(report.key), now)
        return min(self._missed_since.values(), default=math.inf) + self._patience_s

    def _start(self, report: Unreported, arrival: Arrival | None, now: float) -> None:
        result = report.result
        if not report.needed or (result.verdict is Verdict.SKIPPED and not result.replaces):
            self._finish(report, {})
        elif arrival:
            # An alert that moved here with a correction is drawn once the rest of its slices have come.
            if not (report.arriving and report.evidence and arrival.series.slices < result.slices):
                self._write(report, arrival.series, report.evidence)
        elif not report.evidence:
            self._write(report, reports.series_without_files(self._ledger, report), None)
        elif now >= self._missed_since.setdefault(report.id, now) + self._patience_s:
            log.error("Series %d gets its summary page alone: its files are gone.", report.series_id)
            reports.forget_files(self._ledger, report)
            self._write(report, reports.series_without_files(self._ledger, report), None)

    def _write(self, report: Unreported, series: Series | None, evidence: bytes | None) -> None:
        self._missed_since.pop(report.id, None)
        if series is None:
            self._finish(report, None)
        else:
            if evidence and self._lost_workers[report.id] >= MAX_ATTEMPTS:
                log.error("Series %d gets its summary page alone: drawing ends the worker.", report.series_id)
                evidence = None
            folder = self._results / report.key
            self._job = report, self._submit(Jobs.report, series, report.result, evidence, folder)

    def _collect(self, report: Unreported, outcome: Future[Files]) -> None:
        error = outcome.exception()
        if isinstance(error, JobError) and error.errno in _DISK_FAULTS:
            raise OSError(error.errno, os.strerror(error.errno))
        self._lost_workers[report.id] += 1
        if isinstance(error, WorkerLostError) and self._lost_workers[report.id] <= MAX_ATTEMPTS:
            return
        del self._lost_workers[report.id]
        if error:
            cause = error.place if isinstance(error, JobError) else type(error).__name__
            log.error("Series %d has no images or reports: %s.", report.series_id, cause)
        self._finish(report, None if error else outcome.result())

    def _finish(self, report: Unreported, files: Files | None) -> None:
        """Records the result's files: None if none could be made, and empty if none was wanted."""
        result = replace(report.result, files=files or {})
        if files is None or (files and result.findings and report.evidence and "seg" not in files):
            result = replace(result, warnings=(*result.warnings, NO_FILES))
        if reports.is_current(self._ledger, report):
            result = save_result(result, self._results / report.key)
        reports.mark_reported(self._ledger, report, result)
        self._missed_since.pop(report.id, None)
