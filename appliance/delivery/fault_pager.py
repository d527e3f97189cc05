"""Tells a webhook when a fault of the appliance begins, and when it ends."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from uuid import uuid4

from appliance.delivery import pages
from appliance.delivery.webhook import Webhook
from appliance.domain.faults import Fault
from appliance.ledger.database import Connection, LedgerError
from appliance.ledger.deliveries import back_off_s
from appliance.ledger.faults import read_told, save_told

log = logging.getLogger(__name__)


class FaultPager:
    """Pages one webhook. It works from memory, since the fault may be that the ledger cannot be written."""

    def __init__(self, webhook: Webhook, db: Connection) -> None:
        self._webhook, self._db = webhook, db
        self._told = read_told(db, webhook.name)
        self._failures, self._due_at = 0, 0.0
        #: The idempotency key of each page that has yet to get through.
        self._keys: dict[tuple[object, str], str] = {}

    def send_next(self, faults: Sequence[Fault], now: float) -> bool:
        """Pages one difference between these faults and those that it was told of. Returns whether it did."""
        # A webhook that has just come back to life need not hear that it was down.
        current = {fault.key: fault for fault in faults if fault.key != f"destination:{self._webhook.name}"}
        changed = [*(key for key in current if key not in self._told), *(self._told.keys() - current.keys())]
        if not changed or now < self._due_at:
            return False
        fault = current.get(key := changed[0])
        page = pages.fault_page(fault) if fault else pages.recovery_page(key, self._told[key])
        if error := self._webhook.post(page, self._keys.setdefault((page["event"], key), uuid4().hex)):
            if not self._failures:
                log.error("%s was not told of a fault (%s); trying on.", self._webhook.name, error)
            self._failures += 1
            self._due_at = now + back_off_s(self._failures)
            return False
        self._failures = 0
        self._keys.clear()
        if fault:
            self._told[key] = fault.problem
        else:
            del self._told[key]
        with suppress(LedgerError):
            save_told(self._db, self._webhook.name, self._told)
        return True
