"""Destinations on loopback that behave as a test tells them to."""

import socket
import time
from contextlib import contextmanager, suppress
from threading import Event, Thread

from pynetdicom import AE, StoragePresentationContexts, evt

from appliance.delivery.destination import Payload
from appliance.delivery.pacs import Pacs


def payload_of(result):
    return Payload(result, 1)


@contextmanager
def tcp_server(behave, tls=None):
    """Its port, and an event that is set when `behave` has ended with a connection."""
    ended = Event()

    def serve():
        while True:
            try:
                connection, _ = server.accept()
            except OSError:
                return
            with suppress(OSError), tls.wrap_socket(connection, True) if tls else connection as line:
                behave(line)
            ended.set()

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=serve, daemon=True).start()
        try:
            yield server.getsockname()[1], ended
        finally:
            server.shutdown(socket.SHUT_RDWR)


def say_nothing(connection):
    while connection.recv(1 << 16):
        pass


def drip(opening):
    """Begins an answer, and adds a byte so often that no single read times out."""

    def behave(connection):
        connection.recv(1 << 16)
        connection.sendall(opening)
        while True:
            time.sleep(0.02)
            connection.sendall(b"a")

    return behave


@contextmanager
def archive(answer=lambda event: 0, classes=None, tls=None, handlers=(), **settings):
    """A PACS's settings, and the modality of each object that it was offered."""
    entity, offered = AE("PACS"), []
    for sop_class in classes or [context.abstract_syntax for context in StoragePresentationContexts]:
        entity.add_supported_context(sop_class)

    def store(event):
        offered.append(event.dataset.Modality)
        return answer(event)

    server = entity.start_server(("127.0.0.1", 0), False, tls, [(evt.EVT_C_STORE, store), *handlers])
    port = server.server_address[1]
    try:
        yield Pacs(name="pacs", host="127.0.0.1", port=port, ae_title="PACS", **settings), offered
    finally:
        Thread(target=server.shutdown, daemon=True).start()  # It takes up to half a second.
