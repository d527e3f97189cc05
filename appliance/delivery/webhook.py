"""Delivery to a pager, by an HTTP POST. No proxy is used and no redirect followed."""

from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit, urlunsplit

import msgspec

from appliance.delivery.destination import TIMEOUT_S, DeliveryError, Destination, Payload
from appliance.domain.result import Result
from appliance.network import Tls
from appliance.reports import wording

HeaderText = Annotated[str, msgspec.Meta(pattern=r"^[!-~][ -~]*\Z")]


class Webhook(Destination, frozen=True, kw_only=True):
    needs_files: ClassVar[bool] = False
    url: Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")]
    verdicts: tuple[Literal["suspected", "not_detected", "not_assessable"], ...] = ("suspected",)
    #: Whether it is told who the patient is.
    identifiers: bool = False
    headers: dict[HeaderText, HeaderText] = msgspec.field(default_factory=dict)
    tls: Tls = Tls()

    def __post_init__(self) -> None:
        url = urlsplit(self.url)
        if url.scheme not in ("http", "https"):
            raise ValueError("`url` must start with http:// or https://")
        if not url.hostname or url.port == 0 or url.username:
            raise ValueError("`url` needs a host, and credentials go in `headers`")

    def wants(self, result: Result) -> bool:
        """A study pages once for a verdict, however its findings change, and again to take that back."""
        earlier = result.replaces
        if earlier and earlier.verdict is result.verdict and not earlier.other_patient:
            return False
        return result.verdict in self.verdicts or bool(earlier and earlier.verdict in self.verdicts)

    def check(self) -> None:
        self.tls.context(server=False)

    def message(self, payload: Payload) -> dict[str, object]:
        result = payload.result
        sentences = [
            f"{wording.HEADLINES[result.verdict]} in series {payload.series_id}.",
            wording.describe_verdict(result),
        ]
        if result.replaces:
            sentences.insert(0, wording.describe_correction(result.replaces))
        identifiers = {
            "accession": result.accession,
            "study_uid": result.study_uid,
            "patient_id": payload.patient_id,
            "patient_name": payload.patient_name,
        }
        shared = (
            "id",
            "verdict",
            "reason",
            "limitations",
            "findings",
            "replaces",
            "finished_at",
            "phantom",
            "notice",
        )
        return {
            "text": " ".join([*["PHANTOM."] * result.phantom, *sentences, result.notice]),
            "series": payload.series_id,
            **{field: getattr(result, field) for field in shared},
            **(identifiers if self.identifiers else {}),
        }

    def send(self, payload: Payload) -> None:
        url = urlsplit(self.url)
        connection = (
            HTTPSConnection(url.netloc, timeout=TIMEOUT_S, context=self.tls.context(server=False))
            if url.scheme == "https"
            else HTTPConnection(url.netloc, timeout=TIMEOUT_S)
        )
        headers = {"Content-Type": "application/json", "Idempotency-Key": payload.result.id, **self.headers}
        with closing(connection):
            target = urlunsplit(("", "", url.path or "/", url.query, ""))
            connection.request("POST", target, msgspec.json.encode(self.message(payload)), headers)
            status = connection.getresponse().status
        if status // 100 != 2:
            raise DeliveryError(f"the webhook answered {status}; check its `url` and `headers`")
