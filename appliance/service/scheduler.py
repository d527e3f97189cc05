"""Takes each series from its first file to its result. One thread calls it, and it never blocks."""

import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from appliance.errors import InputError
from appliance.imaging.series import Series
from appliance.intake.inbox import Arrival, Inbox
from appliance.intake.timing import Timing
from appliance.results.files import save_result
from appliance.results.result import Result, Verdict
from appliance.results.wording import describe_failure
from appliance.service.ledger import Ledger
from appliance.service.logs import locate
from appliance.service.status import State

log = logging.getLogger(__name__)

#: One analysis may be lost to a power cut; several in a row point to the series.
MAX_ATTEMPTS = 3
CRASHED = (
    f"The daemon died {MAX_ATTEMPTS} times on this series; have the scan read without it, and report this."
)
VANISHED = "The files left the inbox before they were analysed; send the series again."


@dataclass
class Case:
    """A series that is owed a result."""

    key: str
    id: int
    changed_at: float
    #: None while its files are not in the inbox.
    arrival: Arrival | None = None
    runs: int = 0
    #: The result for `arrival`, until it may go out.
    held: Result | None = None


@dataclass(frozen=True)
class Job:
    case: Case
    arrival: Arrival
    outcome: Future[Result]


class Scheduler:
    def __init__(
        self,
        *,
        inbox: Inbox,
        ledger: Ledger,
        results: Path,
        timing: Timing,
        submit: Callable[[Series], Future[Result]],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._inbox = inbox
        self._ledger = ledger
        self._results = results
        self._timing = timing
        self._submit = submit
        self._clock = clock
        self._seen: dict[str, Arrival] = {}
        self._cases = {key: Case(key, series_id, clock()) for key, series_id in ledger.unfinished().items()}
        self._job: Job | None = None

    @property
    def busy(self) -> bool:
        return self._job is not None

    def step(self, *, start_work: bool = True) -> float:
        """Look at the inbox and move each series on. Returns the seconds until the next step is due."""
        # Both are read before the rescan, so that it vouches for the analysis and for the silence.
        finished = self._job if self._job and self._job.outcome.done() else None
        looked_at = self._clock()
        self._take_in(self._inbox.rescan())
        if finished:
            self._collect(finished)
        for case in list(self._cases.values()):
            if case.arrival and case.key not in self._seen and not self._is_running(case):
                self._lose(case, case.arrival)
            elif self._due_at(case) <= looked_at:
                self._advance(case, start_work=start_work)
        waits = [due - self._clock() for due in map(self._due_at, self._cases.values()) if due > looked_at]
        return max(0.0, min([self._timing.rescan_s, *waits]))

    def _take_in(self, arrivals: dict[str, Arrival]) -> None:
        for key, arrival in arrivals.items():
            if arrival is not self._seen.get(key):
                self._receive(key, arrival)
        self._seen = arrivals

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
        present = {path for arrival in self._seen.values() for path in arrival.series.files}
        regrouped = not last.identified or present.issuperset(last.series.files)
        if regrouped and not self._ledger.revision(case.id):
            self._ledger.forget(case.id)
            del self._cases[case.key]

    def _collect(self, job: Job) -> None:
        case, self._job = job.case, None
        self._ledger.end_analysis(case.id)
        # If files came or moved meanwhile, the outcome is about a stack that no longer exists.
        current = self._seen.get(case.key) == job.arrival
        if error := job.outcome.exception():
            log.error("Series %d: %s.", case.id, locate(error))
            if current:
                self._fail(case, describe_failure(error), job.arrival.stamps)
        elif current:
            case.held = job.outcome.result()
        elif job.outcome.result().verdict is Verdict.SUSPECTED:
            self._publish(case, job.outcome.result(), job.arrival, State.RECEIVING)

    def _is_running(self, case: Case) -> bool:
        return self._job is not None and self._job.case is case

    def _due_at(self, case: Case) -> float:
        if self._is_running(case):
            return math.inf
        if case.arrival is None:
            return case.changed_at + self._timing.stall_s
        if case.held is None:
            return case.changed_at + self._timing.quiet_before_analysis(case.runs)
        return case.changed_at + self._timing.quiet_before_verdict(case.held, whole=case.arrival.whole)

    def _advance(self, case: Case, *, start_work: bool) -> None:
        if case.arrival is None:
            self._fail(case, VANISHED, frozenset())
        elif case.held:
            self._conclude(case, case.held, case.arrival)
        elif self.busy or not start_work:
            self._ledger.set_state(case.id, State.QUEUED)
        elif self._ledger.begin_analysis(case.id) >= MAX_ATTEMPTS:
            self._fail(case, CRASHED, case.arrival.stamps)
        else:
            case.runs += 1
            self._job = Job(case, case.arrival, self._submit(case.arrival.series))

    def _conclude(self, case: Case, result: Result, arrival: Arrival) -> None:
        # Stragglers that come after the inbox was cleared say nothing about the slices that showed the clot.
        if result.verdict is not Verdict.SUSPECTED and result.slices < self._ledger.suspected_slices(case.id):
            self._ledger.uphold(case.id, arrival.stamps)
            log.info("Series %d stays suspected; only %d slices came again.", case.id, result.slices)
        else:
            self._publish(case, result, arrival, State.DONE)
        del self._cases[case.key]

    def _publish(self, case: Case, result: Result, arrival: Arrival, state: State) -> None:
        # The file first: after a crash between the two, the series is still owed and is run again.
        try:
            saved = save_result(result, self._results / case.key)
        except OSError as error:
            raise InputError(
                f"{self._results} cannot be written ({error.strerror}); check the disk."
            ) from error
        self._ledger.publish(case.id, saved, arrival.stamps, state)
        revision = self._ledger.revision(case.id)
        log.info("Series %d: %s (%d slices, revision %d).", case.id, result.verdict, result.slices, revision)

    def _fail(self, case: Case, reason: str, stamps: frozenset[bytes]) -> None:
        self._ledger.fail(case.id, reason, stamps)
        del self._cases[case.key]
        log.error("Series %d failed; `clotwatch status` gives the reason.", case.id)
