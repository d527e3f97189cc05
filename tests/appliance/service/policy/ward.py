"""The real inbox, receiver, scheduler, ledger and couriers, with time and all that is slow in a test's hands.

Every method checks the eight rules before it returns.
"""

import shutil
import time
from collections import deque
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from appliance.domain.about import About
from appliance.intake.inbox import Inbox
from appliance.intake.receiver import Receiver
from appliance.intake.timing import Timing
from appliance.ledger import deliveries
from appliance.ledger.database import open_database
from appliance.ledger.entries import read_entries
from appliance.ledger.ledger import Ledger
from appliance.service.actions import carry_out
from appliance.service.jobs import Jobs
from appliance.service.requests import Action, ask
from appliance.service.retention.archive import Archive
from appliance.service.scheduler import Scheduler
from appliance.service.worker import MAX_ATTEMPTS, WorkerLostError
from appliance.state import claim_state
from tests.appliance.service.policy import scans
from tests.appliance.service.policy.lines import KINDS, Line
from tests.appliance.service.policy.rules import Witness

#: Linux stamps files by this clock, which ticks every few milliseconds.
_CLOCK_REALTIME_COARSE = 5


class Ward:
    def __init__(self, state, db, stack):
        self.state, self.inbox, self.db, self.now_s = state, state / "inbox", db, 0.0
        self.inbox.mkdir()
        self._lost_reports = 0
        self.witness = Witness(self)
        self.lines = {name: Line(name, self.witness.heard) for name in KINDS}
        subscribers, start = [line.destination.subscriber for line in self.lines.values()], datetime.now(UTC)
        self.ledger = Ledger(db, subscribers, lambda: start + timedelta(seconds=self.now_s))
        for line in self.lines.values():
            line.open(state, self.ledger)
            stack.callback(line.close)
        self._associations, self._written_at = stack.enter_context(ExitStack()), 0
        self._start()

    def copy(self, scan, identity="first", slices=scans.WHOLE, folder=None):
        """Copies slices into the hot folder. Whatever goes into one `folder` has the same file names."""
        folder = self.inbox / (folder or f"{scan.number} {identity}")
        folder.mkdir(exist_ok=True)
        with self._writing(scan, identity, slices, "copied"):
            for index in slices:
                (folder / f"{index}.dcm").write_bytes(scans.content(scan, identity, index))

    def store(self, scan, identity="first", slices=scans.WHOLE, ending="released"):
        """Sends slices by C-STORE, in an association that is then released, aborted or left open."""
        with self._writing(scan, identity, slices, ending), ExitStack() as association:
            incoming = association.enter_context(self._receiver.receiving("127.0.0.1"))
            for index in slices:
                assert self._receiver.store(incoming, scans.content(scan, identity, index), is_ct=True) == 0
            if ending != "aborted":
                association.callback(lambda receiver=self._receiver: self._release(receiver, incoming))
            if ending == "open":
                self._associations.push(association.pop_all())

    def release_associations(self):
        self._associations.close()
        self.witness.associations_ended("released")
        self.wait(0)

    def empty_inbox(self, pattern="*"):
        for folder in self.inbox.glob(pattern):
            shutil.rmtree(folder)
        self.wait(0)

    def archive(self):
        """Retention archives every finished series, so that a later analysis must recall its files."""
        seen, needed = self.scheduler.seen, self.scheduler.needed
        self.witness.archived(seen.keys() - needed)
        list(Archive(self.state, self.inbox, after_s=0).sweep(seen, needed, self.now_s))
        self.wait(0)

    def wait(self, seconds):
        """One turn of the daemon's loop, after so long. The worker and the destinations stand still."""
        self.now_s += seconds
        carry_out(self.ledger, self.state, self.scheduler.retry)
        self.scheduler.step()
        for line in self.lines.values():
            line.courier.recall(self.ledger)
        self.witness.check()

    def work(self, *, dies=False):
        """The worker ends its job. Returns whether it had one."""
        if not self._jobs:
            return False
        job, series, outcome = self._jobs.popleft()
        self._lost_reports += dies and job is Jobs.report
        # Had not even a summary page been made, the delivery would rightly be held.
        if dies and (job is Jobs.analyse or self._lost_reports <= MAX_ATTEMPTS):
            outcome.set_exception(WorkerLostError("ended the worker"))
        elif job is Jobs.analyse:
            outcome.set_result(scans.analyse(series))
            self.witness.analysed(series, outcome.result())
        else:
            outcome.set_result({"key_images": ["key.dcm"], "seg": "seg.dcm"})
        self.wait(0)
        return True

    def analyse(self, after_s=1):
        """The worker catches up with all that is due after so long."""
        self.wait(after_s)
        while self.work():
            pass

    def begin_sending(self, name, *, arrives=False):
        begun = self.lines[name].begin(arrives=arrives)
        self.witness.check()
        return begun

    def end_sending(self, name, *, taken=True):
        self.lines[name].end(taken=taken)
        self.witness.check()

    def deliver(self, *names, refused=None):
        """The destinations take all that is due, but for what concerns the `refused` scan."""
        for line in (self.lines[name] for name in names or self.lines):
            most = len(line.heard) + 100
            while line.begin():
                assert len(line.heard) < most, f"{line.name} is sent messages without end"
                line.end(taken=self.witness.scan_of(line.payload.series_id) is not refused)
        self.witness.check()

    def ask(self, action, scan):
        query = "SELECT result_id, series_id FROM studies JOIN results ON results.id = result_id"
        for result_id, series_id in self.db.execute(query).fetchall():
            if self.witness.scan_of(series_id) is scan:
                ask(self.state, action, series_id if action is Action.RETRY else result_id)
        self.wait(0)

    def cut_power(self):
        for line in self.lines.values():
            line.cut_power()
        self._receiver = None
        self._associations.close()
        self.witness.associations_ended("aborted")
        self._start()

    def settle(self, refused=None):
        """Nothing more arrives or fails, until everything has run its course."""
        for _ in range(8):
            changes = self._changes()
            self.analyse(after_s=61)
            self.deliver(refused=refused)
            if self._changes() == changes and not self.scheduler.needed - self.witness.left_open():
                break
        self.witness.check_at_rest(refused)

    def heard(self, name):
        """What a destination was sent: the verdict, and the identity that it bore."""
        return [(p.result.verdict, self.witness.identity_of(p)) for p in self.lines[name].heard]

    @property
    def entries(self):
        return read_entries(self.state)

    def _changes(self):
        """To the ledger: by the scheduler, and by the couriers, which have connections of their own."""
        return self.db.total_changes, self.db.execute("PRAGMA data_version").fetchone()[0]

    def _start(self):
        def submit(job, series, *_):
            self._jobs.append((job, series, Future()))
            return self._jobs[-1][-1]

        self._jobs = deque()
        self._receiver = Receiver(self.state / "received", self.state / "drafts", 0, lambda: None)
        deliveries.resume(self.ledger)
        self.scheduler = Scheduler(
            inbox=Inbox(self.inbox, self.state / "received"),
            ledger=self.ledger,
            state=self.state,
            timing=Timing(),
            submit=submit,
            about=lambda: About("tiny", "cpu"),
            transfers=self._receiver,
            clock=lambda: self.now_s,
        )
        self.wait(0)

    def _release(self, receiver, incoming):
        if receiver is self._receiver:
            receiver.release(incoming)

    @contextmanager
    def _writing(self, scan, identity, slices, ending):
        while time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) <= self._written_at:
            time.sleep(0.001)
        yield
        self._written_at = time.time_ns()
        self.witness.sent(scan, identity, slices, ending)
        self.wait(0)


@contextmanager
def open_ward():
    """Nothing is flushed to disk: a power cut here ends the daemon's objects, not the machine."""
    with ExitStack() as stack:
        stack.enter_context(patch("os.fsync"))
        state = Path(stack.enter_context(TemporaryDirectory()))
        stack.enter_context(claim_state(state))
        db = stack.enter_context(open_database(state))
        db.execute("PRAGMA synchronous = OFF")
        yield Ward(state, db, stack)
