"""What the receiver and the deliveries share of their connections."""

import socket
import ssl
from contextlib import suppress
from pathlib import Path

from appliance.errors import SettingError
from appliance.settings import Section


class Tls(Section, frozen=True, kw_only=True):
    """The PEM files that secure a connection."""

    certificate: Path | None = None
    key: Path | None = None
    #: Who vouches for the other side. A receiver without it asks for no certificate; a sender without it
    #: trusts the system's authorities.
    ca: Path | None = None

    def context(self, *, server: bool) -> ssl.SSLContext:
        if server and not self.certificate:
            raise SettingError("The receiver's TLS has no `certificate`; name one.")
        try:
            purpose = ssl.Purpose.CLIENT_AUTH if server else ssl.Purpose.SERVER_AUTH
            context = ssl.create_default_context(purpose, cafile=self.ca)
            # Python's strict mode refuses an authority made by a plain `openssl req -x509`, as a hospital's
            # own often is, for lacking a key usage. The chain, the dates and the name are still checked.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if self.ca:
                context.verify_mode = ssl.CERT_REQUIRED
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            files = ", ".join(str(file) for file in (self.certificate, self.key, self.ca) if file)
            raise SettingError(
                f"TLS cannot use {files} ({error.strerror}); give readable PEM files."
            ) from error
        return context


class Lifeline:
    """Lets another thread cut a connection, which wakes whatever is blocked on it.

    It holds a descriptor of its own, since a library may wrap the socket in TLS or close it at any time.
    """

    def __init__(self, connection: socket.socket) -> None:
        self._socket = socket.fromfd(connection.fileno(), connection.family, connection.type)
        # Each message waits for the answer to the last, which Nagle's algorithm would hold back for 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def cut(self) -> None:
        with self._socket, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
