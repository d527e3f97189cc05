"""One attempt to reach a destination, under one deadline for all of it.

A socket's timeout bounds a single read, so a peer that sends a byte now and then defeats it, and nothing
bounds a name lookup. The attempt therefore runs on a thread of its own, and its connections are cut at the
deadline. One that opens later is cut before anything is sent on it.
"""

import socket
import ssl
import time
from collections.abc import Callable
from threading import Event, Lock, Thread

from appliance.delivery.receipt import Answer
from appliance.errors import ClotwatchError
from appliance.network import Lifeline, Tls

_CANCEL_POLL_S = 0.1


class DeliveryError(ClotwatchError):
    """The destination did not take the result. It will be tried again."""


class Exchange:
    def __init__(self, limit_s: float) -> None:
        self.limit_s = limit_s
        self._lock, self._over = Lock(), False
        self._lifelines: list[Lifeline] = []
        self._answers: dict[str, Answer] = {}
        self._error: str | None = None

    def run(
        self, work: Callable[[Exchange], None], cancel: Event | None = None
    ) -> tuple[dict[str, Answer], str | None]:
        """Returns the answers that `work` recorded in time, and the first thing that went wrong."""
        deadline = time.monotonic() + self.limit_s
        thread = Thread(target=self._work, args=(work,), name="exchange", daemon=True)
        thread.start()
        while thread.is_alive() and time.monotonic() < deadline and not (cancel and cancel.is_set()):
            thread.join(_CANCEL_POLL_S)
        with self._lock:
            self._over = True
            answers, error = dict(self._answers), self._error
        if thread.is_alive():
            late = f"it did not finish answering within {self.limit_s:g} s; see its log, or raise `timeout_s`"
            error = error or ("the attempt was called off" if cancel and cancel.is_set() else late)
        for lifeline in self._lifelines:
            lifeline.cut()
        return answers, error

    def adopt(self, connection: socket.socket) -> None:
        """Puts a connection under the deadline."""
        with self._lock:
            if self._over:
                connection.close()
                raise TimeoutError
            self._lifelines.append(Lifeline(connection))

    def connect(self, host: str, port: int, tls: Tls | None) -> socket.socket:
        """Opens a plain or a TLS connection, under the deadline."""
        context = tls.context(server=False) if tls else None
        connection = socket.create_connection((host, port), self.limit_s)
        self.adopt(connection)
        return context.wrap_socket(connection, server_hostname=host) if context else connection

    def record(self, name: str, answer: Answer, complaint: str | None = None) -> None:
        """Notes what became of an object, and the complaint to make unless it was stored."""
        with self._lock:
            self._answers[name] = answer
            if answer is not Answer.STORED:
                self._error = self._error or complaint

    def _work(self, work: Callable[[Exchange], None]) -> None:
        try:
            work(self)
        except Exception as error:
            with self._lock:
                self._error = _describe(error)


def _describe(error: BaseException) -> str:
    """A library's message may quote the result or a token, so only our own and the system's are kept."""
    match error:
        case ClotwatchError():
            return str(error).removesuffix(".")
        case socket.gaierror() | UnicodeError():
            return "its host name does not resolve; check the name, and this machine's DNS"
        case ssl.SSLCertVerificationError():
            return (
                f"its certificate is not trusted ({error.verify_message}); check `tls.ca` and the host name"
            )
        case ssl.SSLError():
            return f"TLS failed ({error.reason}); check `tls` on both sides"
        case TimeoutError():
            return "it did not finish answering in time; see its log, or raise `timeout_s`"
        case FileNotFoundError():
            return "the result's files are gone; retry the series"
        case OSError(strerror=str(cause)):
            return f"it cannot be reached ({cause}); check its address, and that it is running"
    if deeper := error.__cause__ or error.__context__:
        return _describe(deeper)
    return f"it broke off ({type(error).__name__}); see its log"
