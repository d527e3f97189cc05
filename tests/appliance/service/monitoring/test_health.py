import socket
from datetime import timedelta

import msgspec

from appliance.domain.about import About
from appliance.service.monitoring.health import STALE_S, read_health
from appliance.service.monitoring.heartbeat import Heartbeat
from appliance.state import HEALTH_NAME, claim_state

ABOUT = About("tiny", "cpu")


def test_health_follows_the_lock_and_the_beat(tmp_path):
    assert read_health(tmp_path).liveness == "stopped"
    with claim_state(tmp_path):
        assert read_health(tmp_path).liveness == "starting"
        Heartbeat(tmp_path).beat(ABOUT, inbox_reachable=True, fault=None, progressing=True)
        beat = read_health(tmp_path).beat
        assert read_health(tmp_path).liveness == "running"
        stale = msgspec.structs.replace(beat, at=beat.at - timedelta(seconds=STALE_S + 1))
        (tmp_path / HEALTH_NAME).write_bytes(msgspec.json.encode(stale))
        assert read_health(tmp_path).liveness == "stalled"
    assert "not running" in read_health(tmp_path).trouble


def test_watchdog_is_fed_only_by_progress(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        Heartbeat(tmp_path).beat(ABOUT, inbox_reachable=True, fault="stuck", progressing=False)
        systemd.sendto(b"nothing before this", str(tmp_path / "notify"))
        Heartbeat(tmp_path).beat(ABOUT, inbox_reachable=True, fault=None, progressing=True)
        assert [systemd.recv(99), systemd.recv(99)] == [b"nothing before this", b"WATCHDOG=1"]
