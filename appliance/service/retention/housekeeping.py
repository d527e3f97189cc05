"""Archives and prunes in the daemon's spare moments, a little at a time."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from appliance.domain.faults import Fault
from appliance.ledger.database import Connection, LedgerError
from appliance.service.config import Config
from appliance.service.monitoring import faults
from appliance.service.retention.archive import Archive
from appliance.service.retention.clock import RetentionClock
from appliance.service.retention.pruning import REFUSING, Pruner
from appliance.service.scheduler import Scheduler

log = logging.getLogger(__name__)

#: Between rounds, and between rounds while the disk is low or the inbox cannot be emptied.
EVERY_S, UNWELL_EVERY_S = 30, 5
#: The longest that a new scan waits for it, but for one large file.
TURN_S = 0.1


class Housekeeping:
    def __init__(
        self, config: Config, db: Connection, clock: RetentionClock, is_receiving: Callable[[Path], bool]
    ) -> None:
        """`is_receiving` tells whether an association may still write to a folder."""
        state, rules = config.state, config.retention
        self._state, self._rules, self._is_receiving = state, rules, is_receiving
        self._clock = clock
        self._pruner = Pruner(db, state, rules, self._clock)
        self._archive = Archive(state, None if rules.leave_inbox else config.inbox, rules.move_after_s)
        self._round: Iterator[None] | None = None
        self._began_at = -math.inf
        #: Whether, at the last round, a series lay in a folder that the daemon may not empty.
        self.shut_out = False
        self._stayed_low = False
        self._failure: str | None = None

    def faults(self) -> Iterator[Fault]:
        """A disk that pruning keeps at its limit is well, and so is no fault."""
        with suppress(OSError):
            low = faults.low_disk(self._state, self._rules)
            if low and (self._stayed_low or self._lacks(REFUSING)):
                yield low
        if self._archive.stuck:
            yield faults.inbox_not_emptied(self._archive.stuck)
        if self._failure:
            yield faults.retention_failed(self._failure)

    def step(self, scheduler: Scheduler, *, inbox_known: bool) -> bool:
        """Returns whether there is more to do now. `inbox_known` says that the scheduler has seen it all."""
        start = time.monotonic()
        every_s = UNWELL_EVERY_S if self._archive.stuck or self._lacks() else EVERY_S
        if self._round is None and start >= self._began_at + min(every_s, self._rules.move_after_s):
            self._round, self._began_at = self._work(scheduler, inbox_known), start
        work, self._round = self._round, None
        try:
            for _ in work or ():
                if time.monotonic() > start + TURN_S:
                    self._round = work
                    return True
        except (OSError, LedgerError) as error:
            cause = str(error.strerror if isinstance(error, OSError) else error)
            if cause != self._failure:
                log.error("Archiving or pruning broke off (%s).", cause)
            self._failure = cause
        return False

    def _work(self, scheduler: Scheduler, inbox_known: bool) -> Iterator[None]:
        self._clock.tick()
        self.shut_out = self._archive.is_shut_out(scheduler.seen)
        yield from self._pruner.prune_scans()
        if inbox_known:
            yield from self._pruner.prune_studies(scheduler.seen.keys())
            yield from self._pruner.prune_leftovers(scheduler.seen)
        needed, low = scheduler.needed, self._lacks()
        for _ in self._archive.sweep(scheduler.seen, needed, time.monotonic(), low_disk=low):
            yield
            # Files that moved under an analysis would have it run again.
            if scheduler.needed - needed:
                break
        self._archive.tidy_received(self._is_receiving)
        if low:
            yield from self._pruner.prune_scans()
        was_low, self._stayed_low, self._failure = self._stayed_low, self._lacks(), None
        if self._stayed_low and not was_low:
            log.error("%s", faults.low_disk(self._state, self._rules))

    def _lacks(self, share: float = 1.0) -> bool:
        try:
            return self._rules.lacking_bytes(self._state, share) > 0
        except OSError:
            return False  # A state folder that is gone is a fault of its own.
