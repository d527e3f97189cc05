"""Delivery to a pager, by an HTTP POST."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

import msgspec

from appliance.delivery import pages
from appliance.delivery.destination import MESSAGE, Payload
from appliance.delivery.exchange import Exchange
from appliance.delivery.http import HttpDestination, answer_to_failure, describe_status
from appliance.delivery.receipt import Answer
from appliance.domain.history import Purpose, Subscriber
from appliance.domain.result import Verdict
from appliance.network import Tls


class Webhook(HttpDestination, frozen=True, kw_only=True):
    needs_files: ClassVar[bool] = False
    filed_by: ClassVar[None] = None
    verdicts: tuple[Literal["suspected", "not_detected", "not_assessable"], ...] = ("suspected",)
    #: Whether it is told who the patient is.
    identifiers: bool = False
    #: How long a `suspected` may go unacknowledged before it is paged here, or paged again.
    remind_after_s: Annotated[float, msgspec.Meta(ge=1, le=86400)] | None = None
    #: The most reminders for one alert.
    reminders: Annotated[int, msgspec.Meta(ge=1, le=100)] = 3
    #: Whether it is told of the appliance's own faults, and of their end.
    faults: bool = False

    @property
    def subscriber(self) -> Subscriber:
        return replace(super().subscriber, verdicts=frozenset(map(Verdict, self.verdicts)))

    def post(self, page: pages.Page, key: str) -> str | None:
        """Posts a page that is about no study. Returns what went wrong, if anything."""
        return Exchange(self.timeout_s).run(lambda exchange: self._page(page, key, exchange))[1]

    def _send(self, payload: Payload, names: Sequence[str], exchange: Exchange) -> None:
        page = pages.result_page(payload, datetime.now(UTC), identifiers=self.identifiers)
        # Under the result's own key, a receiver would drop a reminder as a duplicate.
        suffix = f"-{payload.delivery_id}" if payload.purpose is Purpose.REMINDER else ""
        self._page(page, payload.result.id + suffix, exchange)

    def _page(self, page: pages.Page, key: str, exchange: Exchange) -> None:
        headers = {"Content-Type": "application/json", "Idempotency-Key": key}
        with self._post(self.url, headers, msgspec.json.encode(page), MESSAGE, exchange) as response:
            answer = Answer.STORED if response.is_success else answer_to_failure(response.status_code)
            exchange.record(MESSAGE, answer, describe_status(response.status_code))

    def _probe(self, exchange: Exchange) -> None:
        """Only connects, since any request might page someone."""
        url = urlsplit(self.url)
        tls = (self.tls or Tls()) if url.scheme == "https" else None
        exchange.connect(url.hostname or "", url.port or (443 if tls else 80), tls).close()
