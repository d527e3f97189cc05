"""Takes each series from its first file to its result. One thread calls it, and it never waits."""

import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path

from appliance.domain.about import About
from appliance.domain.result import Result, Verdict
from appliance.imaging.preload import worth_preloading
from appliance.imaging.slices import Slice
from appliance.intake.inbox import Arrival, Inbox
from appliance.intake.timing import Timing
from appliance.ledger.entries import State
from appliance.ledger.ledger import Ledger
from appliance.ledger.studies import RANKS
from appliance.reports.wording import READ_UNAIDED, describe_failure
from appliance.service.logs import locate
from appliance.service.reporter import Reporter, Submit
from appliance.service.worker import MAX_ATTEMPTS, JobError, WorkerLostError
from appliance.state import RESULTS_NAME, SCANS_NAME

log = logging.getLogger(__name__)

#: How often in a row the whole daemon may end during one analysis. Mostly the series is not to blame.
MAX_INTERRUPTIONS = 10
VANISHED = "The files left the inbox before they were analysed; send the series again."

#: A result, and the evidence that it is drawn from.
Analysis = tuple[Result, bytes | None]


@dataclass
class Case:
    """A series that is owed a result."""

    key: str
    id: int
    changed_at: float
    #: None while its files are not in the inbox.
    arrival: Arrival | None = None
    runs: int = 0
    lost_workers: int = 0
    #: The outcome for `arrival`, until it may go out.
    held: Analysis | None = None
    preloaded: set[Slice] = field(default_factory=set)


@dataclass(frozen=True)
class Job:
    case: Case
    arrival: Arrival
    outcome: Future[Analysis]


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
        sender_finished: Callable[[Arrival], bool] = lambda _: False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._inbox, self._ledger, self._timing, self._clock = inbox, ledger, timing, clock
        self._submit, self._about, self._sender_finished = submit, about, sender_finished
        self._scans = state / SCANS_NAME
        self._reporter = Reporter(ledger, state / RESULTS_NAME, submit, timing.stall_s)
        self._cases = {key: Case(key, series_id, clock()) for key, series_id in ledger.unfinished().items()}
        self._job: Job | None = None
        self._preloading: Future[None] | None = None
        #: Every series that has files, as of the last step.
        self.seen: dict[str, Arrival] = {}

    @property
    def busy(self) -> bool:
        return self._job is not None or self._reporter.busy

    @property
    def owed(self) -> set[str]:
        """The keys of the series whose files are still needed."""
        return {*self._cases, *(owed.key for owed in self._ledger.unreported())}

    def retry(self, series_id: int) -> None:
        """Without its files, a series keeps the result that it has."""
        key = self._ledger.key_of(series_id)
        if key is None or not (key in self.seen or (self._scans / key).is_dir()):
            log.warning("Series %d cannot be retried: its files are gone or were replaced.", series_id)
        elif key not in self._cases:
            self._ledger.reopen(series_id)
            self._cases[key] = Case(key, series_id, self._clock(), self.seen.get(key))

    def step(self, *, start_work: bool = True) -> float:
        """Look at the inbox and move each series on. Returns the seconds until the next step is due."""
        # Both are read before the rescan, so that it vouches for the analysis and for the silence.
        finished = self._job if self._job and self._job.outcome.done() else None
        looked_at = self._clock()
        self._look()
        if finished:
            self._collect(finished)
        due = []
        for case in list(self._cases.values()):
            if case.arrival and case.key not in self.seen and not self._is_running(case):
                self._lose(case, case.arrival)
            elif self._due_at(case) <= looked_at:
                due.append(case)
        ready = [case for case in due if not self._conclude(case)]
        # A verdict's images come before the next verdict, while its volume is still in memory.
        report_at = self._reporter.step(self.seen, looked_at, start_work=start_work)
        self._start(ready, start_work=start_work)
        times = (report_at, *map(self._due_at, self._cases.values()))
        return max(0.0, min([self._timing.rescan_s, *(at - self._clock() for at in times if at > looked_at)]))

    def _look(self) -> None:
        """A series that is opened again is joined by the files that were archived."""
        self._take_in(self._inbox.rescan())
        if self._inbox.recall(folder for key in self.owed if (folder := self._scans / key).is_dir()):
            self._take_in(self._inbox.rescan())

    def _take_in(self, arrivals: dict[str, Arrival]) -> None:
        for key, arrival in arrivals.items():
            if arrival is not self.seen.get(key):
                self._receive(key, arrival)
        self.seen = arrivals

    def _receive(self, key: str, arrival: Arrival) -> None:
        if key not in self._cases and self._ledger.has_judged(key, arrival.stamps):
            return
        series_id = self._ledger.receive(arrival.series)
        if key not in self._cases:
            log.info("Series %d is arriving.", series_id)
            self._cases[key] = Case(key, series_id, self._clock(), runs=self._ledger.revision(series_id))
        case = self._cases[key]
        case.arrival, case.held, case.changed_at = arrival, None, self._clock()

    def _lose(self, case: Case, last: Arrival) -> None:
        """Its files are gone, perhaps only for a moment, or have turned out to be another series'."""
        case.arrival, case.held, case.changed_at = None, None, self._clock()
        present = {path for arrival in self.seen.values() for path in arrival.series.files}
        regrouped = not last.identified or present.issuperset(last.series.files)
        if regrouped and not self._ledger.revision(case.id):
            self._ledger.forget(case.id)
            del self._cases[case.key]

    def _collect(self, job: Job) -> None:
        case, self._job = job.case, None
        self._ledger.end_analysis(case.id)
        # If files came or moved meanwhile, the outcome is about a stack that no longer exists.
        current = self.seen.get(case.key) == job.arrival
        if error := job.outcome.exception():
            self._break_off(case, error, job.arrival if current else None)
        elif current:
            case.held = job.outcome.result()
        elif job.outcome.result()[0].verdict is Verdict.SUSPECTED:
            self._publish(case, job.outcome.result(), job.arrival, State.RECEIVING)
        if case.key in self._cases and not (case.held and self._due_at(case) <= self._clock()):
            self._ledger.set_state(case.id, State.RECEIVING)

    def _break_off(self, case: Case, error: BaseException, arrival: Arrival | None) -> None:
        if isinstance(error, WorkerLostError):
            log.error("Series %d: the analysis %s.", case.id, error)
            case.lost_workers += 1
            if case.lost_workers < MAX_ATTEMPTS:
                return
            reason = f"The analysis {error}, in {MAX_ATTEMPTS} attempts; {READ_UNAIDED}."
        else:
            log.error(
                "Series %d: %s.", case.id, error.place if isinstance(error, JobError) else locate(error)
            )
            reason = error.reason if isinstance(error, JobError) else describe_failure(error)
        if arrival:
            self._fail(case, reason, arrival.stamps)

    def _is_running(self, case: Case) -> bool:
        return self._job is not None and self._job.case is case

    def _due_at(self, case: Case) -> float:
        if self._is_running(case):
            return math.inf
        if case.arrival is None:
            return case.changed_at + self._timing.stall_s
        finished = self._sender_finished(case.arrival)
        if case.held is None:
            return case.changed_at + self._timing.quiet_before_analysis(0 if finished else case.runs)
        quiet_s = self._timing.quiet_before_verdict(
            case.held[0], whole=case.arrival.whole, sender_finished=finished
        )
        return case.changed_at + quiet_s

    def _conclude(self, case: Case) -> bool:
        """Of a case that is due. Returns False if it first needs an analysis."""
        if case.arrival is None:
            self._fail(case, VANISHED, frozenset())
            return True
        if case.held is None:
            return False
        result, _ = case.held
        if (current := self._ledger.current(case.id)) and _stands(current, result):
            self._ledger.uphold(case.id, case.arrival.stamps)
            log.info("Series %d stays %s; what came again shows no more.", case.id, current.verdict)
        else:
            self._publish(case, case.held, case.arrival, State.DONE)
        del self._cases[case.key]
        return True

    def _start(self, ready: list[Case], *, start_work: bool) -> None:
        for case, arrival in _in_turn(ready):
            if self.busy or not start_work:
                self._ledger.set_state(case.id, State.QUEUED)
            elif self._ledger.begin_analysis(case.id) >= MAX_INTERRUPTIONS:
                reason = f"The daemon ended {MAX_INTERRUPTIONS} times on this series; {READ_UNAIDED}."
                self._fail(case, reason, arrival.stamps)
            else:
                case.runs += 1
                self._job = Job(case, arrival, self._submit("analyse", arrival.series))
        if start_work and not self.busy and (self._preloading is None or self._preloading.done()):
            self._preload()

    def _preload(self) -> None:
        for case in self._cases.values():
            headers = case.arrival.series.headers if case.arrival and not case.held else ()
            fresh = {image for h in headers for image in h.slices if worth_preloading(image)} - case.preloaded
            if fresh:
                case.preloaded |= fresh
                self._preloading = self._submit("preload", list(fresh))
                return

    def _publish(self, case: Case, analysis: Analysis, arrival: Arrival, state: State) -> None:
        result, evidence = analysis
        self._ledger.publish(case.id, result, evidence, arrival.stamps, state)
        revision = self._ledger.revision(case.id)
        log.info("Series %d: %s (%d slices, revision %d).", case.id, result.verdict, result.slices, revision)
        for warning in result.warnings:
            if warning not in self._about().warnings:
                log.warning("%s", warning)

    def _fail(self, case: Case, reason: str, stamps: frozenset[bytes]) -> None:
        self._ledger.fail(case.id, reason, stamps, model=self._about().model, backend=self._about().backend)
        del self._cases[case.key]
        log.error("Series %d failed; `clotwatch status` gives the reason.", case.id)


def _stands(current: Result, later: Result) -> bool:
    """Stragglers say nothing of the slices that were judged, and a spoilt copy nothing against a clot."""
    if RANKS.index(later.verdict) >= RANKS.index(current.verdict):
        return False
    unfounded = current.verdict is Verdict.SUSPECTED and later.verdict is not Verdict.NOT_DETECTED
    return later.slices < current.slices or (unfounded and later.slices == current.slices)


def _in_turn(cases: list[Case]) -> list[tuple[Case, Arrival]]:
    """Studies in order of arrival, and the best series of each first. One that lost a worker goes last."""
    waiting = [(case, case.arrival) for case in cases if case.arrival]
    studies = list(dict.fromkeys(arrival.series.study_key for _, arrival in waiting))
    return sorted(
        waiting, key=lambda w: (w[0].lost_workers, studies.index(w[1].series.study_key), w[1].series.rank)
    )
