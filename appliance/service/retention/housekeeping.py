"""Archives and prunes in the daemon's spare moments, a little at a time."""

import logging
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from appliance.ledger.database import Connection, LedgerError
from appliance.service.config import Config
from appliance.service.retention.archive import Archive
from appliance.service.retention.pruning import prune
from appliance.service.scheduler import Scheduler
from appliance.state import DRAFTS_NAME, RECEIVED_NAME, SCANS_NAME

log = logging.getLogger(__name__)

EVERY_S = 30
#: The longest that a new scan waits for it, but for one large file.
TURN_S = 0.1


class Housekeeping:
    def __init__(self, config: Config, db: Connection) -> None:
        self._config, self._db = config, db
        state, rules = config.state, config.retention
        roots = [state / RECEIVED_NAME] + [config.inbox] * (not rules.leave_inbox)
        self._archive = Archive(state / SCANS_NAME, state / DRAFTS_NAME, roots, rules.move_after_s)
        self._every_s = min(EVERY_S, rules.move_after_s)
        self._round: Iterator[None] | None = None
        self._next_at = 0.0

    def step(self, scheduler: Scheduler, *, inbox_reachable: bool) -> bool:
        """Returns whether there is more to do now."""
        start = time.monotonic()
        if self._round is None and start >= self._next_at:
            self._round, self._next_at = self._work(scheduler, inbox_reachable), start + self._every_s
        work, self._round = self._round, None
        try:
            for _ in work or ():
                if time.monotonic() > start + TURN_S:
                    self._round = work
                    return True
        except (OSError, LedgerError) as error:
            log.error(
                "Archiving or pruning broke off (%s).",
                error.strerror if isinstance(error, OSError) else error,
            )
            self._next_at = start + EVERY_S
        return False

    def _work(self, scheduler: Scheduler, inbox_reachable: bool) -> Iterator[None]:
        config = self._config
        present = scheduler.seen.keys() if inbox_reachable else None
        yield from prune(self._db, config.state, config.retention, present, datetime.now(UTC))
        if config.retention.disk_is_low(config.state):
            return
        needed = scheduler.needed
        for _ in self._archive.sweep(scheduler.seen, needed, time.monotonic()):
            yield
            # Files that moved under an analysis would have it run again.
            if scheduler.needed - needed:
                return
