"""What every destination looks like to the outbox."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from appliance.delivery.exchange import Exchange
from appliance.delivery.receipt import Receipt
from appliance.domain.history import Purpose, Subscriber
from appliance.domain.identity import Patient
from appliance.domain.result import Result, Verdict
from appliance.network import Tls
from appliance.settings import Section

#: The one object that a destination is sent if it needs no files.
MESSAGE = "message"

Name = Annotated[
    str,
    Meta(
        pattern=r"^[\w .-]{1,32}\Z", description="1 to 32 letters, digits, spaces, dots or hyphens, in quotes"
    ),
]


@dataclass(frozen=True)
class Payload:
    result: Result
    #: The series' id in the ledger, which names no one.
    series_id: int
    patient: Patient = field(default_factory=Patient)
    scanner: str = ""
    #: By the scanner's clock, as YYYY-MM-DD HH:MM; it may be empty.
    scanned_at: str = ""
    purpose: Purpose = Purpose.RESULT
    #: It is the same at each attempt, and differs between a result and its reminders.
    delivery_id: int = 0


class Destination(Section, frozen=True, kw_only=True):
    #: Whether it is sent the DICOM objects, and so waits for them.
    needs_files: ClassVar[bool]
    #: What it files results under, if it keeps them.
    filed_by: ClassVar[Literal["study_uid", "accession"] | None] = "study_uid"
    #: What the ledger, the log and the dashboard call it.
    name: Name
    tls: Tls | None = None
    #: The limit for one whole attempt, from the name lookup to the last answer.
    timeout_s: Annotated[float, Meta(gt=0, le=600)] = 20.0

    @property
    def subscriber(self) -> Subscriber:
        verdicts = frozenset(Verdict) - {Verdict.SKIPPED}
        return Subscriber(
            name=self.name, verdicts=verdicts, filed_by=self.filed_by, needs_files=self.needs_files
        )

    def check(self) -> None:
        """Raises a SettingError if its TLS files cannot be used. Opens no connection."""
        if self.tls:
            self.tls.context(server=False)

    def send(self, payload: Payload, earlier: Receipt | None = None, cancel: Event | None = None) -> Receipt:
        """Sends what `earlier` lacks. Never raises, and ends within `timeout_s` or once `cancel` is set."""
        earlier = earlier or Receipt()
        names = list(dicom_objects(payload.result)) if self.needs_files else [MESSAGE]
        if not names:
            return Receipt(error="the result has no DICOM objects; retry the series")
        missing = earlier.missing(names)
        answers, error = Exchange(self.timeout_s).run(lambda line: self._send(payload, missing, line), cancel)
        return earlier.after(names, answers, error)

    def probe(self) -> str | None:
        """Calls it, stores nothing, and returns what is wrong, if anything."""
        return Exchange(self.timeout_s).run(self._probe)[1]

    def _send(self, payload: Payload, names: Sequence[str], exchange: Exchange) -> None:
        """Sends the named objects, and records each answer in `exchange`."""
        raise NotImplementedError

    def _probe(self, exchange: Exchange) -> None:
        raise NotImplementedError


def dicom_objects(result: Result) -> dict[str, Path]:
    """A result's DICOM files by name. The first is the summary page, which every viewer can show."""
    files = result.files
    pages = {f"key image {n}": Path(path) for n, path in enumerate(files.get("key_images", ()), 1)}
    return pages | {kind.upper(): Path(str(files[kind])) for kind in ("seg", "sr") if kind in files}
