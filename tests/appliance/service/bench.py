"""The daemon's parts on real files and a real ledger, with the clock and the worker in the test's hands."""

import shutil
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from appliance.delivery.pacs import Pacs
from appliance.delivery.webhook import Webhook
from appliance.domain.states import Transfer
from appliance.intake.inbox import Inbox
from appliance.intake.timing import Timing
from appliance.ledger.database import decode_result, open_database
from appliance.ledger.entries import read_entries
from appliance.ledger.ledger import Ledger
from appliance.service.actions import carry_out
from appliance.service.jobs import Jobs, Outcome
from appliance.service.scheduler import Scheduler
from appliance.state import claim_state
from tests.appliance.service.kit import TinyAnalyser, analyse, write_tiny

#: Nothing is ever sent to these; the bench has no courier.
DESTINATIONS = (
    Webhook(name="pager", url="http://127.0.0.1"),
    Pacs(name="pacs", host="127.0.0.1", port=1, ae_title="A"),
)


class Bench:
    def __init__(self, root, db):
        self.root, self.inbox, self.db = root, root / "inbox", db
        self.inbox.mkdir()
        self.now = 0.0
        self.analysed, self.preloaded, self.reported, self.report_faults = [], [], [], []
        self.ending, self.evidence = Transfer.UNKNOWN, None
        self.ledger = Ledger(db, [destination.subscriber for destination in DESTINATIONS])
        self.restart()

    def restart(self):
        self.in_hand = None
        self.scheduler = Scheduler(
            inbox=Inbox(self.inbox),
            ledger=self.ledger,
            state=self.root,
            timing=Timing(),
            submit=self.submit,
            about=lambda: TinyAnalyser().about,
            transfers=self,
            clock=lambda: self.now,
        )

    def transfer(self, arrival):
        return self.ending

    def sender(self, arrival):
        return ""

    def submit(self, job, subject, *rest):
        outcome = Future()
        if job is Jobs.analyse:
            self.analysed.append(subject.accession)
            self.in_hand = subject, outcome
        elif job is Jobs.preload:
            self.preloaded += subject
            outcome.set_result(None)
        elif self.report_faults:
            outcome.set_exception(self.report_faults.pop())
        else:
            self.reported.append((subject, *rest))
            outcome.set_result({"key_images": []})
        return outcome

    def finish(self):
        (series, outcome), self.in_hand = self.in_hand, None
        try:
            outcome.set_result(Outcome(analyse(series), self.evidence))
        except RuntimeError as error:
            outcome.set_exception(error)

    def wait(self, seconds, *, working=True):
        for _ in range(round(seconds * 4)):
            if working and self.in_hand:
                self.finish()
            carry_out(self.ledger, self.root, self.scheduler.retry)
            self.scheduler.step()
            self.scheduler.step()  # As the end of a report would wake the daemon.
            self.now += 0.25

    def outbox(self, accession="CLEAR", seed=1, **attributes):
        return write_tiny(self.root / "outbox", accession, seed, **attributes)

    def send(self, files):
        return [Path(shutil.copy(file, self.inbox)) for file in files]

    def judge(self, accession="CLEAR", seed=1, **attributes):
        sent = self.send(self.outbox(accession, seed, **attributes))
        self.wait(4)
        return sent

    def addressed_to(self, destination):
        query = "SELECT json FROM deliveries JOIN results ON results.id = result_id WHERE destination = ?"
        return [
            decode_result(text)
            for (text,) in self.db.execute(f"{query} ORDER BY deliveries.id", (destination,))
        ]

    @property
    def entries(self):
        return read_entries(self.root)

    @property
    def rows(self):
        return [(entry.state, entry.result and entry.result.verdict) for entry in self.entries]


@contextmanager
def open_bench():
    with TemporaryDirectory() as folder, claim_state(Path(folder)), open_database(Path(folder)) as db:
        yield Bench(Path(folder), db)
