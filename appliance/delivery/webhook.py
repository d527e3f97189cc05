"""Delivery to a pager, by an HTTP POST."""

from collections.abc import Sequence
from typing import ClassVar, Literal
from urllib.parse import urlsplit

import msgspec

from appliance.delivery.destination import MESSAGE, Payload
from appliance.delivery.exchange import Exchange
from appliance.delivery.http import HttpDestination, answer_to_failure, describe_status
from appliance.delivery.receipt import Answer
from appliance.domain.result import Result
from appliance.network import Tls
from appliance.reports import wording


class Webhook(HttpDestination, frozen=True, kw_only=True):
    needs_files: ClassVar[bool] = False
    verdicts: tuple[Literal["suspected", "not_detected", "not_assessable"], ...] = ("suspected",)
    #: Whether it is told who the patient is.
    identifiers: bool = False

    def wants(self, result: Result) -> bool:
        """A study pages once for a verdict, however its findings change, and again to take that back."""
        earlier = result.replaces
        if earlier and earlier.verdict is result.verdict and not earlier.other_patient:
            return False
        return result.verdict in self.verdicts or bool(earlier and earlier.verdict in self.verdicts)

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

    def _send(self, payload: Payload, names: Sequence[str], exchange: Exchange) -> None:
        headers = {"Content-Type": "application/json", "Idempotency-Key": payload.result.id}
        body = msgspec.json.encode(self.message(payload))
        with self._post(self.url, headers, body, MESSAGE, exchange) as response:
            answer = Answer.STORED if response.is_success else answer_to_failure(response.status_code)
            exchange.record(MESSAGE, answer, describe_status(response.status_code))

    def _probe(self, exchange: Exchange) -> None:
        """Only connects, since any request might page someone."""
        url = urlsplit(self.url)
        tls = (self.tls or Tls()) if url.scheme == "https" else None
        exchange.connect(url.hostname or "", url.port or (443 if tls else 80), tls).close()
