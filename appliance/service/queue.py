"""The series that are waiting for a result: which arrivals are news, and whose turn it is."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from appliance.domain.states import Transfer
from appliance.domain.urgency import is_old
from appliance.imaging.slices import Slice
from appliance.intake.images import describe_images
from appliance.intake.inbox import WHOLE, Arrival, File
from appliance.ledger.ledger import Known, Ledger, Unfinished
from appliance.service.jobs import Outcome

log = logging.getLogger(__name__)


class Transfers(Protocol):
    """What the DICOM receiver knows of how a series came."""

    def transfer(self, arrival: Arrival) -> Transfer: ...
    def sender(self, arrival: Arrival) -> str: ...


class NoReceiver:
    def transfer(self, arrival: Arrival) -> Transfer:
        return Transfer.UNKNOWN

    def sender(self, arrival: Arrival) -> str:
        return ""


@dataclass(eq=False)
class Waiting:
    """A series that is yet to get its result."""

    key: str
    row: Unfinished
    changed_at: float
    #: It is None while the series has no files.
    arrival: Arrival | None = None
    runs: int = 0
    lost_workers: int = 0
    #: The analysis of `arrival`, until it may be taken as final.
    outcome: Outcome | None = None
    preloaded: set[Slice] = field(default_factory=set)


class Queue:
    def __init__(self, ledger: Ledger, transfers: Transfers, clock: Callable[[], float]) -> None:
        self._ledger, self._transfers, self._clock = ledger, transfers, clock
        self._waiting = {key: Waiting(key, row, clock()) for key, row in ledger.unfinished().items()}
        #: The series that were not assessable only because their sender had not yet ended the transfer.
        self._until_released: set[str] = set()
        #: The series whose association was open at the last rescan.
        self._in_transfer: set[str] = set()
        #: When the newest file so far was written. It is None before the first rescan.
        self._newest_ns: int | None = None
        #: Every series that has files, by key, as of the last rescan.
        self.seen: dict[str, Arrival] = {}

    def __iter__(self) -> Iterator[Waiting]:
        return iter(list(self._waiting.values()))

    @property
    def needed(self) -> set[str]:
        """The keys of the series that are, or may yet be, analysed."""
        return {*self._waiting, *self._until_released}

    def take_in(self, arrivals: dict[str, Arrival]) -> None:
        """Records what has changed. Of two identities the later wins, so it goes by the newest files."""
        changed = [(key, arrival) for key, arrival in arrivals.items() if arrival is not self.seen.get(key)]
        now = self._clock()
        for key, arrival in sorted(changed, key=lambda item: item[1].files[-1].changed_ns):
            self._receive(key, arrival, now)
        self.seen = arrivals
        self._newest_ns = max([self._newest_ns or 0, *(a.files[-1].changed_ns for _, a in changed)])
        self._follow_transfers({*self._in_transfer, *self._until_released, *(key for key, _ in changed)})

    def _follow_transfers(self, keys: set[str]) -> None:
        """Acts on associations that have ended. An abort is recorded, since archived files do not show it."""
        transfers = {key: self._transfers.transfer(self.seen[key]) for key in sorted(keys & self.seen.keys())}
        self._in_transfer = {key for key, transfer in transfers.items() if transfer is Transfer.OPEN}
        for key, transfer in transfers.items():
            if transfer is Transfer.BROKEN and key not in self._waiting:
                self._ledger.note_broken_transfer(key)
            elif key in self._until_released and transfer not in (Transfer.OPEN, Transfer.BROKEN):
                self.reopen(key, transfer)
        self._until_released &= self._in_transfer

    def reopen(self, key: str, transfer: Transfer | None = None) -> None:
        if key not in self._waiting:
            row = self._ledger.reopen(key, transfer)
            self._waiting[key] = Waiting(key, row, self._clock(), self.seen.get(key))

    def remove(self, series: Waiting, *, until_released: bool = False) -> None:
        del self._waiting[series.key]
        if until_released:
            self._until_released.add(series.key)

    def note_losses(self, but: Waiting | None) -> None:
        """Notes the series whose files are gone, perhaps only for a moment.

        A row goes only if its very files have turned out to be another series'. One whose files were
        deleted or overwritten stays, and fails where it can be seen.
        """
        for series in self:
            if (last := series.arrival) and series.key not in self.seen and series is not but:
                series.arrival, series.outcome, series.changed_at = None, None, self._clock()
                present = {version for arrival in self.seen.values() for version in arrival.versions}
                if (not last.identified or last.versions <= present) and self._ledger.forget(series.row):
                    self.remove(series)

    def transfer(self, series: Waiting) -> Transfer:
        """How the series came. A whole stack is taken as sent once its sender has begun another series."""
        if (arrival := series.arrival) is None:
            return series.row.transfer
        transfer = self._transfers.transfer(arrival)
        if transfer is Transfer.OPEN and series.outcome and not series.outcome.result.quality.incomplete:
            last, firsts = arrival.files[-1], [other.files[0] for other in self.seen.values()]
            beside = (first for first in firsts if first.header.path.parent == last.header.path.parent)
            if any(first.changed_ns > last.changed_ns for first in beside):
                return Transfer.UNKNOWN
        return series.row.transfer if transfer is Transfer.UNKNOWN else transfer

    def in_turn(self, ready: list[Waiting]) -> list[tuple[Waiting, Arrival]]:
        """Sorts the series that are ready into the order of their analysis.

        Live studies go before old ones, each in order of arrival and with its best series first. A series
        that has lost a worker goes last.
        """
        pairs, now = [(series, series.arrival) for series in ready if series.arrival], self._ledger.now()
        studies = list(dict.fromkeys(arrival.series.study_key for _, arrival in pairs))

        def turn(pair: tuple[Waiting, Arrival]) -> tuple[object, ...]:
            series = pair[1].series
            old = is_old(series.study.scanned_at, now)
            return pair[0].lost_workers, old, studies.index(series.study_key), series.rank

        return sorted(pairs, key=turn)

    def _receive(self, key: str, arrival: Arrival, now: float) -> None:
        known = self._ledger.known(key)
        # A file that is known byte for byte is news only if it takes its images back from another identity.
        fresh = [
            file
            for file, copied_in in self._copied_in(key, arrival)
            if file.stamp not in known.seen
            or (copied_in and (known.replaced or file.header.accession != known.accession))
        ]
        reclaims = any(file.stamp in known.seen for file in fresh)
        if key not in self._waiting and _is_judged(arrival, known) and not reclaims:
            return
        images = describe_images(file.header for file in fresh)
        row = self._ledger.receive(arrival.series, images, arrival.stamps, self._transfers.sender(arrival))
        if key not in self._waiting:
            log.info("Series %d is arriving.", row.id)
            self._waiting[key] = Waiting(key, row, now, runs=row.revisions)
        series = self._waiting[key]
        series.row, series.arrival, series.outcome, series.changed_at = row, arrival, None, now
        self._until_released.discard(key)

    def _copied_in(self, key: str, arrival: Arrival) -> Iterator[tuple[File, bool]]:
        """Each file, and whether it has just been written, as against renamed, recalled or found again."""
        before = (
            Counter(file.stamp for file in self.seen[key].files if file.live) if key in self.seen else None
        )
        added = Counter(file.stamp for file in arrival.files if file.live) - (before or Counter())
        for file in arrival.files:
            is_new = self._newest_ns is not None and file.changed_ns >= self._newest_ns
            yield file, file.live and is_new and file.stamp in added


def _is_judged(arrival: Arrival, known: Known) -> bool:
    """Whether none of the files is new. Fewer files are no news: someone is clearing the inbox."""
    return arrival.stamps <= known.judged or arrival.stamps - {WHOLE} < known.judged - {WHOLE}
