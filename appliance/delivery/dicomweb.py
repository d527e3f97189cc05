"""Delivery to an archive by STOW-RS (DICOM PS3.18 10.5), one object a request so that each has its answer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import urlsplit
from uuid import uuid4

import msgspec

from appliance.delivery.destination import Payload, dicom_objects
from appliance.delivery.exchange import DeliveryError, Exchange
from appliance.delivery.http import HttpDestination, answer_to_failure, describe_status
from appliance.delivery.receipt import Answer

if TYPE_CHECKING:
    from httpx2 import Response

#: Bad request, conflict, too large and unsupported type: these are about the object, not the service.
_REFUSALS = (400, 409, 413, 415)
_MAX_ANSWER_BYTES = 1 << 20


class _Reason(msgspec.Struct):
    values: list[int] = msgspec.field(default_factory=list, name="Value")


class _Failure(msgspec.Struct):
    reason: _Reason = msgspec.field(default_factory=_Reason, name="00081197")


class _Failures(msgspec.Struct):
    items: list[_Failure] = msgspec.field(default_factory=list, name="Value")


class _StoreResponse(msgspec.Struct):
    """The Failed SOP Sequence, in DICOM's JSON."""

    failed: _Failures = msgspec.field(default_factory=_Failures, name="00081198")


class DicomWeb(HttpDestination, frozen=True, kw_only=True):
    needs_files: ClassVar[bool] = True

    def _send(self, payload: Payload, names: Sequence[str], exchange: Exchange) -> None:
        paths = dicom_objects(payload.result)
        for name in names:
            with self._store(name, [paths[name].read_bytes()], exchange) as response:
                status, reason = response.status_code, _failure_reason(response)
            if reason is not None:
                complaint = f"it refused the {name} with status {reason:04X}; see its log"
                exchange.record(name, Answer.from_status(reason), complaint)
            else:
                answer = Answer.REFUSED if status in _REFUSALS else Answer.STORED
                exchange.record(name, answer, f"it answered {status} to the {name}; see its log")

    def _probe(self, exchange: Exchange) -> None:
        """A request with no object in it shows whether we may store there."""
        with self._store("nothing", [], exchange):
            pass

    @contextmanager
    def _store(self, name: str, objects: Sequence[bytes], exchange: Exchange) -> Iterator[Response]:
        """Gives the response, if it is that of a STOW-RS service which admits us."""
        root, boundary = urlsplit(self.url), uuid4().hex
        url = root._replace(path=root.path.rstrip("/").removesuffix("/studies") + "/studies").geturl()
        headers = {
            "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
            "Accept": "application/dicom+json",
        }
        part = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
        body = b"".join([*(part + each + b"\r\n" for each in objects), f"--{boundary}--\r\n".encode()])
        with self._post(url, headers, body, name, exchange) as response:
            if not response.is_success and response.status_code not in _REFUSALS:
                exchange.record(name, answer_to_failure(response.status_code))
                raise DeliveryError(describe_status(response.status_code))
            if response.is_success and response.headers.get("Content-Type", "").startswith("text/html"):
                exchange.record(name, Answer.BUSY)
                raise DeliveryError("it answered with a web page; give the DICOMweb root as its `url`")
            yield response


def _failure_reason(response: Response) -> int | None:
    """The DICOM status of the object, if the response lists it as failed."""
    body = next(response.iter_bytes(_MAX_ANSWER_BYTES), b"")
    try:
        failures = msgspec.json.decode(body, type=_StoreResponse, strict=False).failed.items
    except msgspec.DecodeError:
        return None
    processing_failure = 0x0110
    return next(iter(failures[0].reason.values), processing_failure) if failures else None
