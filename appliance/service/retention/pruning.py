"""Deletes old, finished work from the state folder, and never anything that is still to be done."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from appliance.intake.inbox import Arrival
from appliance.intake.listing import list_files
from appliance.ledger import retention
from appliance.ledger.database import Connection
from appliance.service.retention.archive import folders_of, key_of
from appliance.service.retention.clock import DAY_S, RetentionClock
from appliance.settings import Section
from appliance.state import DRAFTS_NAME, RECEIVED_NAME, RESULTS_NAME, SCANS_NAME

log = logging.getLogger(__name__)

Days = Annotated[float, msgspec.Meta(ge=0, le=36500)]
#: On a low disk, what is older than this is pruned early.
EARLY_SCAN_DAYS, EARLY_RESULT_DAYS = 1, 7
#: Shares of `min_free_gb`. Below the first, even today's scans may be pruned. Below the second, the receiver
#: refuses; what lies between is room for the scans that come before the next pruning.
CRITICAL, REFUSING = 0.75, 0.5


class Retention(Section, frozen=True, kw_only=True):
    #: Whether finished scans stay in the inbox, for their sender to remove.
    leave_inbox: bool = False
    #: How long the files of a finished series stay where they arrived.
    move_after_s: Annotated[float, msgspec.Meta(ge=0)] = 300.0
    scans_days: Days = 30.0
    results_days: Days = 365.0
    #: Below this the oldest work is pruned early. Below half of it, the receiver refuses.
    min_free_gb: Annotated[float, msgspec.Meta(ge=0)] = 4.0

    def lacking_bytes(self, state: Path, share: float = 1.0) -> float:
        """How far the disk's free space falls short of that share of `min_free_gb`."""
        return max(0.0, self.min_free_gb * 1e9 * share - shutil.disk_usage(state).free)


@dataclass(frozen=True)
class Pruner:
    """Each method deletes the oldest first, and pauses after each folder or study that it looks at."""

    db: Connection
    state: Path
    rules: Retention
    clock: RetentionClock

    def prune_scans(self) -> Iterator[None]:
        for days, folder in self._oldest_first(SCANS_NAME):
            expired = days > self.rules.scans_days
            if not (expired or (days > EARLY_SCAN_DAYS and self._disk_is_low())):
                break
            series = retention.series_with_key(self.db, key_of(folder))
            if series is None or self._may_go(series.study, early=not expired):
                _delete_scan(folder, series)
            yield
        if self.rules.lacking_bytes(self.state, CRITICAL):
            yield from self._make_room()

    def prune_studies(self, present: Set[str]) -> Iterator[None]:
        """`present` has the keys of the series with files in the inbox: forgotten, they would alert again."""
        for study, began_at in retention.oldest_studies(self.db):
            if not self._results_are_due(self._days_since(began_at.timestamp())):
                break
            keys, changed_at = retention.study_extent(self.db, study)
            days = self._days_since(changed_at.timestamp())
            early = days <= self.rules.results_days
            if self._results_are_due(days) and not keys & present and self._may_go(study, early=early):
                for folder in (folder for key in keys for folder in folders_of(self.state, key)):
                    shutil.rmtree(folder, ignore_errors=True)
                retention.delete_study(self.db, study)
            yield

    def prune_leftovers(self, arrivals: Mapping[str, Arrival]) -> Iterator[None]:
        """Deletes what the ledger does not know: results from a lost ledger, and files of no series."""
        for days, folder in self._oldest_first(RESULTS_NAME):
            if not self._results_are_due(days):
                break
            if retention.series_with_key(self.db, folder.name) is None:
                shutil.rmtree(folder, ignore_errors=True)
            yield
        claimed = {str(path) for arrival in arrivals.values() for path in arrival.series.files}
        for name, kept_days in ((RECEIVED_NAME, self.rules.scans_days), (DRAFTS_NAME, 0.0)):
            for path, version in list_files(self.state / name)[0].items():
                # The least age spares a file that has come since the last rescan, or is being written.
                if path not in claimed and self._days_since(version.changed_ns / 1e9) > max(kept_days, 1):
                    Path(path).unlink(missing_ok=True)
            yield

    def _make_room(self) -> Iterator[None]:
        """Gives up today's scans that need nobody, if that keeps the receiver open for the next patient."""
        spare, spare_bytes = [], 0
        for _, folder in self._oldest_first(SCANS_NAME):
            series = retention.series_with_key(self.db, key_of(folder))
            if series and self._may_go(series.study, early=True):
                spare.append((folder, series))
                spare_bytes += sum(version.size for version in list_files(folder)[0].values())
            yield
        if spare_bytes > self.rules.lacking_bytes(self.state, REFUSING):
            for folder, series in spare:
                if self.rules.lacking_bytes(self.state, CRITICAL) and self._may_go(series.study, early=True):
                    _delete_scan(folder, series)
                    yield

    def _may_go(self, study: str, *, early: bool) -> bool:
        """Nothing unfinished or undelivered goes. Nothing goes early that has failed or is unacknowledged."""
        if retention.is_unfinished(self.db, study):
            return False
        return not (early and retention.needs_attention(self.db, study))

    def _results_are_due(self, days: float) -> bool:
        return days > self.rules.results_days or (days > EARLY_RESULT_DAYS and self._disk_is_low())

    def _disk_is_low(self) -> bool:
        return self.rules.lacking_bytes(self.state) > 0

    def _oldest_first(self, name: str) -> list[tuple[float, Path]]:
        """The folders in one of the state's, each with the days since a file was last added to it."""
        aged = []
        for folder in (self.state / name).iterdir():
            with suppress(FileNotFoundError):
                aged.append((self._days_since(folder.stat().st_mtime), folder))
        return sorted(aged, reverse=True)

    def _days_since(self, moment: float) -> float:
        return self.clock.age_s(moment) / DAY_S


def _delete_scan(folder: Path, series: retention.KeptSeries | None) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        log.info("The scan of %s was pruned.", f"series {series.id}" if series else "an unknown series")
