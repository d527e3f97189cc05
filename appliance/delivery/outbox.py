"""Sends what is pending, on a thread for each destination, so that none holds up another."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path
from threading import Event, Thread

import msgspec

from appliance.delivery.destination import Destination, Payload
from appliance.delivery.fault_pager import FaultPager
from appliance.delivery.receipt import Receipt
from appliance.delivery.webhook import Webhook
from appliance.domain.faults import Fault
from appliance.domain.history import Attempted
from appliance.ledger import attention, deliveries
from appliance.ledger.database import LedgerError, as_json, connect
from appliance.ledger.deliveries import Attempt
from appliance.ledger.ledger import Ledger

log = logging.getLogger(__name__)

POLL_S = 1.0
#: Between attempts to write to a ledger that has refused.
LEDGER_RETRY_S = 5
#: A retry that has taken this long gives way to a result that has not been tried yet.
GIVE_WAY_S = 2
#: For the couriers to record what became of the attempts that a stop cut short.
STOP_S = 2


@dataclass
class _InHand:
    attempt: Attempt
    began_at: float = field(default_factory=time.monotonic)
    cancel: Event = field(default_factory=Event)
    #: It is kept until the ledger has taken it, so that a full disk causes no second page.
    receipt: Receipt | None = None


class Courier:
    """Takes one destination its deliveries, one at a time."""

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self._in_hand: _InHand | None = None

    def send_next(self, ledger: Ledger) -> bool:
        """Makes one attempt, and returns whether anything was due."""
        if self._in_hand is None:
            self._escalate(ledger)
            if (attempt := deliveries.begin_attempt(ledger, self.destination.subscriber)) is None:
                return False
            self._in_hand = _InHand(attempt)
        in_hand, attempt = self._in_hand, self._in_hand.attempt
        if (receipt := in_hand.receipt) is None:
            self.recall(ledger)
            earlier = msgspec.json.decode(attempt.receipt or "{}", type=Receipt)
            receipt = in_hand.receipt = self._send(attempt, earlier, in_hand.cancel)
        note = receipt.error or receipt.note
        outcome = Attempted(attempt.id, not receipt.error, receipt.may_have_arrived, note)
        deliveries.end_attempt(ledger, attempt, outcome, as_json(receipt))
        self._in_hand = None
        return True

    def recall(self, ledger: Ledger) -> None:
        """Cuts the attempt short if it is no longer wanted, or is in the way. Any thread may call this."""
        if (in_hand := self._in_hand) is None:
            return
        slow_retry = in_hand.attempt.receipt and time.monotonic() > in_hand.began_at + GIVE_WAY_S
        in_the_way = slow_retry and deliveries.has_untried(ledger, self.destination.subscriber)
        if in_the_way or in_hand.attempt.id not in deliveries.on_their_way(ledger):
            in_hand.cancel.set()

    def cancel(self) -> None:
        if in_hand := self._in_hand:
            in_hand.cancel.set()

    def _escalate(self, ledger: Ledger) -> None:
        if isinstance(pager := self.destination, Webhook) and pager.remind_after_s:
            attention.escalate(ledger, pager.name, timedelta(seconds=pager.remind_after_s), pager.reminders)

    def _send(self, attempt: Attempt, earlier: Receipt, cancel: Event) -> Receipt:
        if cancel.is_set():
            return msgspec.structs.replace(earlier, error="the attempt was called off")
        payload = Payload(
            attempt.message,
            attempt.series_id,
            patient=attempt.patient,
            scanner=attempt.scanner,
            scanned_at=attempt.scanned_at,
            purpose=attempt.purpose,
            delivery_id=attempt.id,
        )
        receipt, name = self.destination.send(payload, earlier, cancel), self.destination.name
        if not receipt.error:
            note = f", {receipt.note}" if receipt.note else ""
            log.info("Series %d was delivered to %s%s.", attempt.series_id, name, note)
        elif receipt.error != attempt.note and not cancel.is_set():
            complaint = "Series %d was not delivered to %s (%s); trying on."
            log.error(complaint, attempt.series_id, name, receipt.error)
        return receipt


class Outbox:
    """The couriers' threads. Its public methods are for the thread that owns `ledger`."""

    def __init__(self, ledger: Ledger, state: Path, destinations: Sequence[Destination]) -> None:
        self._ledger, self._state, self._stopping = ledger, state, Event()
        self._couriers = [Courier(destination) for destination in destinations]
        #: It is None until the daemon has looked, so that a restart does not seem to end a fault.
        self._faults: Sequence[Fault] | None = None
        pagers = [each for each in destinations if isinstance(each, Webhook) and each.faults]
        jobs = [
            *(partial(self._deliver, c) for c in self._couriers),
            *(partial(self._page, p) for p in pagers),
        ]
        self._calls = [Event() for _ in jobs]
        self._threads = [
            Thread(target=j, args=(c,), daemon=True) for j, c in zip(jobs, self._calls, strict=True)
        ]

    def start(self) -> None:
        deliveries.resume(self._ledger)
        for thread in self._threads:
            thread.start()

    def step(self) -> None:
        """Has the couriers act on whatever has changed in the ledger."""
        with suppress(LedgerError):
            for courier in self._couriers:
                courier.recall(self._ledger)
        self._call()

    def announce(self, faults: Sequence[Fault]) -> None:
        """Takes all the faults that the appliance has now."""
        self._faults = faults

    def stop(self) -> None:
        self._stopping.set()
        for courier in self._couriers:
            courier.cancel()
        self._call()
        deadline = time.monotonic() + STOP_S
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _call(self) -> None:
        for call in self._calls:
            call.set()

    def _deliver(self, courier: Courier, call: Event) -> None:
        with closing(connect(self._state)) as db:
            self._repeat(partial(courier.send_next, Ledger(db, self._ledger.subscribers)), call)

    def _page(self, webhook: Webhook, call: Event) -> None:
        with closing(connect(self._state)) as db:
            pager = FaultPager(webhook, db)
            self._repeat(
                lambda: self._faults is not None and pager.send_next(self._faults, time.monotonic()), call
            )

    def _repeat(self, send_next: Callable[[], bool], call: Event) -> None:
        while not self._stopping.is_set():
            call.clear()
            try:
                if not send_next():
                    call.wait(POLL_S)
            except Exception as error:  # A thread that ended would leave its destination silent for good.
                if not isinstance(error, LedgerError):
                    log.error("A delivery broke off (%s); trying on.", type(error).__name__)
                self._stopping.wait(LEDGER_RETRY_S)


@contextmanager
def delivering(ledger: Ledger, state: Path, destinations: Sequence[Destination]) -> Iterator[Outbox]:
    outbox = Outbox(ledger, state, destinations)
    outbox.start()
    try:
        yield outbox
    finally:
        outbox.stop()
