"""Takes each series from its first file to its result. One thread calls it, and it never waits.

It decides when a series is analysed and when its result is final. What the result then means for the study
is for the study policy to decide.
"""

import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from appliance.domain.about import About
from appliance.domain.history import Judged
from appliance.domain.result import Verdict
from appliance.domain.states import SeriesState, Transfer
from appliance.imaging.preload import worth_preloading
from appliance.intake.images import place_of
from appliance.intake.inbox import Arrival, Inbox
from appliance.intake.timing import Timing
from appliance.ledger.ledger import Ledger
from appliance.ledger.reports import unreported_keys
from appliance.reports.wording import READ_UNAIDED, describe_failure
from appliance.service.jobs import Jobs, Outcome, Submit
from appliance.service.logs import locate
from appliance.service.queue import NoReceiver, Queue, Transfers, Waiting
from appliance.service.reporter import Reporter
from appliance.service.worker import MAX_ATTEMPTS, JobError, WorkerLostError
from appliance.state import RESULTS_NAME, SCANS_NAME

log = logging.getLogger(__name__)

#: How often in a row the whole daemon may end during one analysis. Mostly the series is not to blame.
MAX_INTERRUPTIONS = 10
VANISHED = "The files left the inbox before they were analysed; send the series again."


@dataclass(frozen=True)
class _Running:
    series: Waiting
    arrival: Arrival
    outcome: Future[Outcome]


class Scheduler:
    def __init__(
        self,
        *,
        inbox: Inbox,
        ledger: Ledger,
        state: Path,
        timing: Timing,
        submit: Submit,
        about: Callable[[], About],
        transfers: Transfers | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._inbox, self._ledger, self._timing, self._clock = inbox, ledger, timing, clock
        self._submit, self._about, self._scans = submit, about, state / SCANS_NAME
        self._queue = Queue(ledger, transfers or NoReceiver(), clock)
        self._reporter = Reporter(ledger, state / RESULTS_NAME, submit, timing.stall_s)
        self._running: _Running | None = None
        self._preloading: Future[None] | None = None

    @property
    def busy(self) -> bool:
        return self._running is not None or self._reporter.busy

    @property
    def seen(self) -> dict[str, Arrival]:
        """Every series that has files, by key, as of the last step."""
        return self._queue.seen

    @property
    def needed(self) -> set[str]:
        """The keys of the series whose files are still needed."""
        return self._queue.needed | unreported_keys(self._ledger)

    def retry(self, series_id: int) -> None:
        """Queues a finished series again. Without its files, it keeps the result that it has."""
        key = self._ledger.key_of(series_id)
        if key is None or not (key in self.seen or (self._scans / key).is_dir()):
            log.warning("Series %d cannot be retried: its files are gone or were replaced.", series_id)
        else:
            self._queue.reopen(key)

    def step(self, *, start_work: bool = True) -> float:
        """Looks at the inbox and moves each series on. Returns the seconds until the next step is due."""
        # Both are read before the rescan, so that it vouches for the analysis and for the silence.
        finished = self._running if self._running and self._running.outcome.done() else None
        looked_at = self._clock()
        self._look()
        if finished:
            self._collect(finished)
        self._queue.note_losses(but=self._running.series if self._running else None)
        due = [series for series in self._queue if self._due_at(series) <= looked_at]
        ready = [series for series in due if not self._conclude(series)]
        # A verdict's images come before the next verdict, while its volume is still in memory.
        report_at = self._reporter.step(self.seen, looked_at, start_work=start_work)
        self._start(ready, start_work=start_work)
        times = (report_at, *map(self._due_at, self._queue))
        return max(0.0, min([self._timing.rescan_s, *(at - self._clock() for at in times if at > looked_at)]))

    def _look(self) -> None:
        """Rescans the inbox. A series that is opened again is joined by its archived files."""
        self._queue.take_in(self._inbox.rescan())
        if self._inbox.recall(folder for key in self.needed if (folder := self._scans / key).is_dir()):
            self._queue.take_in(self._inbox.rescan())

    def _collect(self, run: _Running) -> None:
        series, self._running = run.series, None
        self._ledger.end_analysis(series.row)
        # If files came or moved meanwhile, the outcome is about a stack that no longer exists.
        current = self.seen.get(series.key) == run.arrival
        if error := run.outcome.exception():
            self._break_off(series, error, run.arrival if current else None)
        elif current:
            series.outcome = run.outcome.result()
        elif run.outcome.result().result.verdict is Verdict.SUSPECTED:
            self._judge(series, run.outcome.result(), run.arrival, SeriesState.RECEIVING)
        if not series.row.state.finished and not (series.outcome and self._due_at(series) <= self._clock()):
            self._ledger.set_state(series.row, SeriesState.RECEIVING)

    def _break_off(self, series: Waiting, error: BaseException, arrival: Arrival | None) -> None:
        if isinstance(error, WorkerLostError):
            log.error("Series %d: the analysis %s.", series.row.id, error)
            series.lost_workers += 1
            if series.lost_workers < MAX_ATTEMPTS:
                return
            reason = f"The analysis {error}, in {MAX_ATTEMPTS} attempts; {READ_UNAIDED}."
        else:
            place = error.place if isinstance(error, JobError) else locate(error)
            log.error("Series %d: %s.", series.row.id, place)
            reason = error.reason if isinstance(error, JobError) else describe_failure(error)
        if arrival:
            self._fail(series, reason, arrival.stamps)

    def _due_at(self, series: Waiting) -> float:
        if self._running and self._running.series is series:
            return math.inf
        if series.arrival is None:
            return series.changed_at + self._timing.stall_s
        transfer, proven = self._queue.transfer(series), series.arrival.series.proven_whole
        if series.outcome is None:
            runs = 0 if transfer is Transfer.RELEASED else series.runs
            return series.changed_at + self._timing.quiet_before_analysis(runs, proven=proven)
        result, whole = series.outcome.result, series.arrival.whole
        quiet_s = self._timing.quiet_before_verdict(result, transfer, whole=whole, proven=proven)
        return series.changed_at + quiet_s

    def _conclude(self, series: Waiting) -> bool:
        """Finishes a series that is due. Returns False if it first needs an analysis."""
        if series.arrival is None:
            self._fail(series, VANISHED, frozenset())
        elif series.outcome:
            self._judge(series, series.outcome, series.arrival, SeriesState.DONE)
        return series.row.state.finished

    def _start(self, ready: list[Waiting], *, start_work: bool) -> None:
        for series, arrival in self._queue.in_turn(ready):
            if self.busy or not start_work:
                self._ledger.set_state(series.row, SeriesState.QUEUED)
            elif self._ledger.begin_analysis(series.row) >= MAX_INTERRUPTIONS:
                reason = f"The daemon ended {MAX_INTERRUPTIONS} times on this series; {READ_UNAIDED}."
                self._fail(series, reason, arrival.stamps)
            else:
                series.runs += 1
                self._running = _Running(series, arrival, self._submit(Jobs.analyse, arrival.series))
        if start_work and not self.busy and (self._preloading is None or self._preloading.done()):
            self._preload()

    def _preload(self) -> None:
        for series in self._queue:
            headers = series.arrival.series.headers if series.arrival and not series.outcome else ()
            fresh = {
                image for h in headers for image in h.slices if worth_preloading(image)
            } - series.preloaded
            if fresh:
                series.preloaded |= fresh
                self._preloading = self._submit(Jobs.preload, list(fresh))
                return

    def _judge(self, series: Waiting, outcome: Outcome, arrival: Arrival, state: SeriesState) -> None:
        row, result, transfer = series.row, outcome.result, self._queue.transfer(series)
        given = frozenset(place_of(image) for header in arrival.series.headers for image in header.slices)
        places = given if outcome.places is None else outcome.places
        event = Judged(row.id, result, places, len(given), transfer)
        standing = self._ledger.judge(row, event, outcome.evidence, arrival.stamps, state)
        if standing.id == result.id:
            log.info("Series %d: %s (%d slices).", row.id, standing.verdict, result.slices)
        else:
            log.info("Series %d stays %s; what came again shows no more.", row.id, standing.verdict)
        for warning in (warning for warning in result.warnings if warning not in self._about().warnings):
            log.warning("%s", warning)
        if state.finished:
            barred = (result.verdict, transfer) == (Verdict.NOT_DETECTED, Transfer.OPEN)
            self._queue.remove(series, until_released=barred and result.quality.incomplete)

    def _fail(self, series: Waiting, reason: str, stamps: frozenset[bytes]) -> None:
        self._ledger.fail(series.row, reason, stamps, self._about())
        self._queue.remove(series)
        log.error("Series %d failed; `clotwatch status` gives the reason.", series.row.id)
