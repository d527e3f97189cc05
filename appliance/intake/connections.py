"""The receiver's connections: how many there may be, and how long each may take.

A connection is a stranger until it has named a listed caller. Strangers are counted apart from associations,
so no number of them keeps a scanner out.
"""

import logging
import socket
import time
from collections import Counter
from threading import Lock

from appliance.network import Lifeline

log = logging.getLogger(__name__)

MAX_STRANGERS, MAX_ASSOCIATIONS = 64, 32
#: For the TLS handshake and the association request together, and the most that the request may hold.
GREETING_S, GREETING_BYTES = 15.0, 1 << 20
#: A message must end within this time, which begins anew with each mebibyte of it.
MESSAGE_S, MESSAGE_STEP_BYTES = 40.0, 1 << 20
#: Between messages. A scanner may hold its association open while it reconstructs the next series.
IDLE_S = 1800.0
#: With every place taken, an association that has been silent this long gives way to a new one.
GIVES_WAY_S = 5.0
#: The kernel finds out within 50 s that the host of an idle association is gone.
_KEEPALIVE = {socket.TCP_KEEPIDLE: 20, socket.TCP_KEEPINTVL: 10, socket.TCP_KEEPCNT: 3}


class Connection:
    def __init__(self, client: socket.socket, address: str) -> None:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE.items():
            client.setsockopt(socket.IPPROTO_TCP, option, value)
        self.socket, self.address, self.lifeline = client, address, Lifeline(client)
        #: Its AE title, once it is admitted.
        self.caller: str | None = None
        self.heard_at = time.monotonic()
        self.deadline = self.heard_at + GREETING_S
        self._step_bytes = 0

    def receive(self, count: int) -> bytearray:
        """Reads `count` bytes, or fewer if the connection ends, and moves the deadline as they come."""
        data = bytearray()
        while len(data) < count and (chunk := self.socket.recv(min(count - len(data), 1 << 18))):
            data += chunk
            self.heard_at = time.monotonic()
            if self.caller and not 0 < self._step_bytes < MESSAGE_STEP_BYTES:
                self.deadline, self._step_bytes = self.heard_at + MESSAGE_S, 0
            self._step_bytes += len(chunk)
            if not self.caller and self._step_bytes > GREETING_BYTES:
                raise ConnectionAbortedError
        return data

    def rest(self) -> None:
        """Called when a message is complete."""
        self.deadline, self._step_bytes = time.monotonic() + IDLE_S, 0


class Connections:
    """Safe to use from any thread."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._open: list[Connection] = []

    def add(self, client: socket.socket, address: str) -> Connection:
        """With too many strangers, the oldest from the address that has the most of them is dropped."""
        connection = Connection(client, address)
        with self._lock:
            strangers = [each for each in self._open if not each.caller]
            if len(strangers) >= MAX_STRANGERS:
                crowds = Counter(each.address for each in strangers)
                self._drop(max(strangers, key=lambda each: crowds[each.address]))
            self._open.append(connection)
        return connection

    def admit(self, connection: Connection, caller: str) -> bool:
        """Makes an association of it, unless every place is taken by one that is at work."""
        with self._lock:
            admitted = [each for each in self._open if each.caller]
            if len(admitted) >= MAX_ASSOCIATIONS:
                quietest = min(admitted, key=lambda each: each.heard_at)
                if time.monotonic() - quietest.heard_at < GIVES_WAY_S:
                    return False
                log.warning("A silent association of %r was closed to make room.", quietest.caller)
                self._drop(quietest)
            connection.caller = caller
            connection.rest()
        return True

    def drop_overdue(self) -> None:
        with self._lock:
            for connection in [each for each in self._open if each.deadline < time.monotonic()]:
                if connection.caller:
                    log.warning("An association of %r had stalled, and was closed.", connection.caller)
                self._drop(connection)

    def drop(self, *connections: Connection) -> None:
        with self._lock:
            for connection in connections:
                self._drop(connection)

    def drop_all(self) -> None:
        self.drop(*self._open)

    def _drop(self, connection: Connection) -> None:
        if connection in self._open:
            self._open.remove(connection)
            connection.lifeline.cut()
