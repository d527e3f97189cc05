"""The receiver, against senders that die, dawdle or never speak."""

import socket
import struct
import time
from contextlib import ExitStack, suppress

import pytest

from appliance.intake import connections
from appliance.network import Tls
from tests.appliance.imaging.scans import write
from tests.appliance.intake.senders import associate, receiving
from tests.appliance.peers import dcmtk, self_signed
from tests.appliance.service.kit import eventually

#: Announces a P-DATA of half a megabyte.
HALF_AN_IMAGE = struct.pack(">BBL", 4, 0, 500_000) + bytes(1000)


def connect(port, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", port), 60, (source, 0))


def is_closed(connection):
    with suppress(ConnectionError):
        return connection.recv(1) == b""
    return True


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
def test_no_number_of_silent_connections_keeps_a_scanner_out(tmp_path, secure, monkeypatch):
    monkeypatch.setattr(connections, "GREETING_S", 600)
    key, certificate = self_signed(tmp_path) if secure else (None, None)
    tls = Tls(certificate=certificate, key=key) if secure else None
    with receiving(tmp_path, tls=tls) as (receiver, port), ExitStack() as stack:
        slow_scanner = stack.enter_context(connect(port, source="127.0.0.2"))
        silent = [stack.enter_context(connect(port)) for _ in range(connections.MAX_STRANGERS + 20)]
        assert dcmtk("echoscu", port, *["+tla", "+cf", certificate] * secure).returncode == 0
        assert (is_closed(silent[0]), receiver.faults()) == (True, [])
        slow_scanner.setblocking(False)
        with pytest.raises(BlockingIOError):
            slow_scanner.recv(1)


@pytest.mark.parametrize("greeting", [b"", b"\x01\0\0\0\x01\0 and no more"])
def test_connection_that_never_identifies_itself_is_closed(tmp_path, greeting, monkeypatch):
    monkeypatch.setattr(connections, "GREETING_S", 0.1)
    with receiving(tmp_path) as (_, port), connect(port) as stranger:
        stranger.sendall(greeting)
        assert is_closed(stranger)


@pytest.mark.parametrize("dripping", [False, True], ids=["dead", "a byte at a time"])
def test_sender_that_stalls_in_an_image_is_cut_off_and_an_idle_one_is_not(tmp_path, dripping, monkeypatch):
    files = write(tmp_path / "scan")
    with receiving(tmp_path) as (_, port):
        idle, stalling = associate(port), associate(port)
        assert idle.send_c_store(files[0]).Status == 0
        with monkeypatch.context() as patched:
            patched.setattr(connections, "MESSAGE_S", 0.2)
            line = stalling.dul.socket.socket
            line.sendall(HALF_AN_IMAGE)
            with suppress(OSError):
                eventually(lambda: (dripping and line.sendall(b"\0")) or stalling.is_aborted)
        assert eventually(lambda: stalling.is_aborted)
        assert idle.send_c_store(files[1]).Status == 0
        idle.release()


def test_limits_free_a_dead_sender_within_a_minute_and_spare_one_that_pauses_for_minutes():
    with socket.create_server(("127.0.0.1", 0)) as server, connect(server.getsockname()[1]) as scanner:
        pool = connections.Connections()
        with server.accept()[0] as accepted:
            connection = pool.add(accepted, "127.0.0.1")
            pool.admit(connection, "CT1")
            assert connection.deadline > time.monotonic() + 600
            scanner.sendall(b"\4")
            connection.receive(1)
            assert connection.deadline < time.monotonic() + 59
            pool.drop_all()


def test_with_every_place_taken_the_quietest_gives_way_but_not_one_at_work(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "MAX_ASSOCIATIONS", 2)
    monkeypatch.setattr(connections, "GIVES_WAY_S", 600)
    with receiving(tmp_path) as (_, port):
        older, newer = associate(port), associate(port)
        assert associate(port).is_rejected
        monkeypatch.setattr(connections, "GIVES_WAY_S", 0)
        assert dcmtk("echoscu", port).returncode == 0
        assert (eventually(lambda: older.is_aborted), newer.is_established) == (True, True)
    assert eventually(lambda: newer.is_aborted)
