"""What the receiver and the deliveries share of their connections."""

import socket
import ssl
from pathlib import Path
from typing import Any

from appliance.errors import InputError
from appliance.settings import Section


class Tls(Section, frozen=True, kw_only=True):
    """PEM files."""

    certificate: Path | None = None
    key: Path | None = None
    #: Who vouches for the other side. A receiver without it asks for no certificate; a sender without it
    #: trusts the system's authorities.
    ca: Path | None = None

    def context(self, *, server: bool) -> ssl.SSLContext:
        if server and not self.certificate:
            raise InputError("The receiver's TLS has no `certificate`; name one.")
        try:
            purpose = ssl.Purpose.CLIENT_AUTH if server else ssl.Purpose.SERVER_AUTH
            context = ssl.create_default_context(purpose, cafile=self.ca)
            if self.ca:
                context.verify_mode = ssl.CERT_REQUIRED
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            files = ", ".join(str(file) for file in (self.certificate, self.key, self.ca) if file)
            raise InputError(
                f"TLS cannot use {files} ({error.strerror}); give readable PEM files."
            ) from error
        return context


def send_promptly(event: Any) -> None:
    """Each image waits for the answer to the last, which Nagle's algorithm would hold back for 40 ms."""
    event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
