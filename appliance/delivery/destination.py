"""What every destination looks like to the outbox."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import msgspec

from appliance.domain.result import Result
from appliance.errors import ClotwatchError
from appliance.settings import Section

TIMEOUT_S = 20


class DeliveryError(ClotwatchError):
    """The destination did not take the result. It will be tried again."""


@dataclass(frozen=True)
class Payload:
    result: Result
    #: The series' id in the ledger, which names no one.
    series_id: int
    patient_name: str
    patient_id: str


class Destination(Section, frozen=True, kw_only=True):
    #: Whether it is sent the DICOM objects, and so waits for them.
    needs_files: ClassVar[bool]
    #: What the ledger, the log and the dashboard call it.
    name: Annotated[str, msgspec.Meta(pattern=r"^[\w .-]{1,32}\Z")]

    def wants(self, result: Result) -> bool:
        """Of a result that is news for its study."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise an InputError if its settings cannot work. Opens no connection."""
        raise NotImplementedError

    def send(self, payload: Payload) -> str | None:
        """Returns a note if only part of it was taken."""
        raise NotImplementedError
