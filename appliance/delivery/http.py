"""What the destinations that speak HTTP share. No proxy is used and no redirect followed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta, field

from appliance.delivery.destination import Destination
from appliance.delivery.exchange import Exchange
from appliance.delivery.receipt import Answer
from appliance.network import Tls

if TYPE_CHECKING:
    from httpx2 import Response

Url = Annotated[
    str,
    Meta(
        pattern=r"^(?i:https?)://[!-~]+\Z",
        description="a URL that starts with http:// or https://, with no space",
    ),
]
HeaderText = Annotated[str, Meta(pattern=r"^[!-~][ -~]*\Z", description="one line of ASCII text, in quotes")]


class HttpDestination(Destination, frozen=True, kw_only=True):
    url: Url
    headers: dict[HeaderText, HeaderText] = field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.url)
            usable = url.hostname and url.port != 0 and not url.username
        except ValueError:
            usable = False
        if not usable:
            raise ValueError("`url` needs a host and a valid port, and credentials go in `headers`")

    @contextmanager
    def _post(
        self, url: str, headers: Mapping[str, str], body: bytes, name: str, exchange: Exchange
    ) -> Iterator[Response]:
        """Posts the named object, and gives the response with its body unread."""
        import httpx2

        def trace(step: str, details: dict[str, Any]) -> None:
            if step == "connection.connect_tcp.complete":
                exchange.adopt(details["return_value"].get_extra_info("socket"))
            elif step == "http11.send_request_headers.started":
                exchange.record(name, Answer.NONE)

        context = (self.tls or Tls()).context(server=False)
        with httpx2.Client(
            verify=context, trust_env=False, timeout=exchange.limit_s, headers=headers
        ) as client:
            own = {key: value.rstrip() for key, value in self.headers.items()}
            with client.stream(
                "POST", url, content=body, headers=own, extensions={"trace": trace}
            ) as response:
                yield response


def answer_to_failure(status: int) -> Answer:
    """A gateway that timed out may have passed the request on."""
    return Answer.NONE if status == 504 else Answer.BUSY


def describe_status(status: int) -> str:
    return f"it answered {status}; check its `url` and `headers`, and see its log"
