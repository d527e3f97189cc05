"""Every kind of destination, against peers that never finish."""

import socket
import threading

import pytest

from appliance.delivery.dicomweb import DicomWeb
from appliance.delivery.hl7 import Hl7
from appliance.delivery.pacs import Pacs
from appliance.delivery.webhook import Webhook
from appliance.network import Tls
from tests.appliance.delivery.servers import drip, say_nothing, tcp_server
from tests.appliance.service.kit import eventually, free_port

#: How each begins its answer.
OPENINGS = {
    "pacs": b"\x02\0\0\x01\0\0",
    "hl7": b"\x0bMSH|",
    "webhook": b"HTTP/1.1 200 OK\r\nX-Slow: ",
    "dicomweb": b"HTTP/1.1 202 Accepted\r\nContent-Length: 99999\r\n\r\n",
}
each_kind = pytest.mark.parametrize("kind", OPENINGS)


def destination(kind, port, host="127.0.0.1", **settings):
    if kind == "pacs":
        return Pacs(name=kind, host=host, port=port, ae_title="PACS", **settings)
    if kind == "hl7":
        return Hl7(name=kind, host=host, port=port, **settings)
    url = f"http{'s' * ('tls' in settings)}://{host}:{port}/secret-token"
    return {"webhook": Webhook, "dicomweb": DicomWeb}[kind](name=kind, url=url, **settings)


def exchanges():
    return [thread for thread in threading.enumerate() if thread.name == "exchange"]


@each_kind
def test_answer_that_comes_a_byte_at_a_time_is_cut_off(kind, payload):
    with tcp_server(drip(OPENINGS[kind])) as (port, _):
        receipt = destination(kind, port, timeout_s=0.5).send(payload)
        assert "within 0.5 s" in receipt.error
        assert eventually(lambda: not exchanges())


@each_kind
@pytest.mark.parametrize("settings", [{}, {"tls": Tls()}], ids=["plain", "in the handshake"])
def test_cancelling_ends_the_attempt_and_closes_its_connection(kind, settings, payload):
    cancel = threading.Event()

    def cancel_once_called(connection):
        connection.recv(1)
        cancel.set()
        say_nothing(connection)

    with tcp_server(cancel_once_called) as (port, closed):
        receipt = destination(kind, port, timeout_s=600, **settings).send(payload, cancel=cancel)
        assert (receipt.error, closed.wait(60)) == ("the attempt was called off", True)


@each_kind
def test_nothing_is_sent_after_a_name_lookup_that_outlasts_the_deadline(kind, payload, monkeypatch):
    resolve, answered, heard = socket.getaddrinfo, threading.Event(), []

    def slow_resolver(host, *arguments, **options):
        answered.wait(60)
        return resolve("127.0.0.1", *arguments, **options)

    with tcp_server(lambda connection: heard.append(connection.recv(1))) as (port, _):
        monkeypatch.setattr(socket, "getaddrinfo", slow_resolver)
        receipt = destination(kind, port, "slow.invalid", timeout_s=0.1).send(payload)
        answered.set()
        assert eventually(lambda: not exchanges())
    assert ("within 0.1 s" in receipt.error, receipt.may_have_arrived, any(heard)) == (True, False, False)


@each_kind
def test_host_that_does_not_resolve_is_said_so(kind, payload, monkeypatch):
    def no_such_name(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    nowhere = destination(kind, 104, "nowhere.invalid")
    assert "does not resolve" in nowhere.probe() == nowhere.send(payload).error


@each_kind
def test_closed_port_was_sent_nothing_and_the_error_holds_no_token(kind, payload):
    receipt = destination(kind, free_port()).send(payload)
    assert "cannot be reached" in receipt.error
    assert (receipt.may_have_arrived, "secret" in receipt.error) == (False, False)
