"""The states of a series and of a delivery, and the only ways from one state to the next."""

from collections.abc import Mapping, Set
from enum import StrEnum


class SeriesState(StrEnum):
    RECEIVING = "receiving"
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"

    @property
    def finished(self) -> bool:
        return self in (SeriesState.DONE, SeriesState.FAILED)


class DeliveryState(StrEnum):
    PENDING = "pending"
    SENDING = "sending"
    #: It is on its way and is no longer wanted, so the attempt is being cut short.
    RECALLED = "recalled"
    SENT = "sent"
    #: It must not be sent, and its note says why.
    HELD = "held"
    #: A later result took its place, or the need for it passed.
    SUPERSEDED = "superseded"

    @property
    def open(self) -> bool:
        return self in (DeliveryState.PENDING, DeliveryState.SENDING, DeliveryState.RECALLED)


class Transfer(StrEnum):
    """How the sender's connection ended, which only the DICOM receiver can know."""

    UNKNOWN = "unknown"
    OPEN = "open"
    #: The whole series came in one association, which the sender then released.
    RELEASED = "released"
    #: The association was aborted, or one of its images was refused.
    BROKEN = "broken"


_S, _D = SeriesState, DeliveryState

SERIES_TRANSITIONS: Mapping[SeriesState, Set[SeriesState]] = {
    _S.RECEIVING: {_S.QUEUED, _S.RUNNING, _S.DONE, _S.FAILED},
    _S.QUEUED: {_S.RECEIVING, _S.RUNNING, _S.FAILED},
    _S.RUNNING: {_S.RECEIVING, _S.DONE, _S.FAILED},
    _S.DONE: {_S.RECEIVING, _S.QUEUED},
    _S.FAILED: {_S.RECEIVING, _S.QUEUED},
}
DELIVERY_TRANSITIONS: Mapping[DeliveryState, Set[DeliveryState]] = {
    _D.PENDING: {_D.SENDING, _D.HELD, _D.SUPERSEDED},
    _D.SENDING: {_D.SENT, _D.PENDING, _D.HELD, _D.SUPERSEDED, _D.RECALLED},
    _D.RECALLED: {_D.SENT, _D.PENDING, _D.HELD, _D.SUPERSEDED},
    _D.SENT: set(),
    _D.HELD: set(),
    _D.SUPERSEDED: set(),
}
