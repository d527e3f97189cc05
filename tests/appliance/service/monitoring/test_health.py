import json
import socket
from datetime import timedelta
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from appliance.doctor.service import check_service
from appliance.domain.about import About
from appliance.intake import connections
from appliance.intake.inbox import Inbox
from appliance.intake.receiver import Receiver
from appliance.ledger import figures
from appliance.service.config import Config
from appliance.service.monitoring import faults
from appliance.service.monitoring.health import STALE_S, read_health
from appliance.service.monitoring.heartbeat import Heartbeat
from appliance.service.monitoring.metrics import Metrics, serving_metrics
from appliance.service.monitoring.monitor import Monitor
from appliance.state import HEALTH_NAME, claim_state
from tests.appliance.cli.commands import command
from tests.appliance.service.kit import free_port

ABOUT = About("tiny", "cpu")


def test_health_follows_the_lock_and_the_beat(tmp_path):
    assert read_health(tmp_path).liveness == "stopped"
    with claim_state(tmp_path):
        assert read_health(tmp_path).liveness == "starting"
        Heartbeat(tmp_path).beat(ABOUT)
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
        Heartbeat(tmp_path).beat(ABOUT, [faults.WORKER_STUCK], hung=True)
        Heartbeat(tmp_path).beat(ABOUT)
        heard = [systemd.recv(999).decode() for _ in range(3)]
    assert heard == [f"STATUS={faults.WORKER_STUCK.problem}", "WATCHDOG=1", "STATUS=Well."]


def test_one_fault_shows_in_status_the_doctor_and_the_metrics(tmp_path):
    def looks():
        checked = command("status", "--state", tmp_path, "--check")
        doctor = list(check_service(Config(inbox=tmp_path / "in", state=tmp_path), configured=False))
        return checked, command("status", "--state", tmp_path).stderr, doctor, scrape(port)

    port = free_port()
    with claim_state(tmp_path), serving_metrics(Metrics(port=port), tmp_path):
        Heartbeat(tmp_path).beat(ABOUT)
        checked, said, (check,), metrics = looks()
        assert (checked.exit_code, checked.stdout, said) == (0, "OK: The daemon is running.\n", "")
        assert (check.passed, "clotwatch_up 1.0" in metrics) == (True, True)
        Heartbeat(tmp_path).beat(ABOUT, [fault := faults.inbox_not_emptied(8)])
        checked, said, (check,), metrics = looks()
    assert (checked.exit_code, checked.stdout) == (1, f"UNWELL: {fault.problem}\n")
    assert (said, check.passed, check.detail) == (f"WARNING: {fault}\n", False, str(fault))
    assert {"clotwatch_up 0.0", 'clotwatch_faults{kind="inbox"} 1.0'} <= set(metrics.splitlines())
    assert (
        json.loads(command("status", "--state", tmp_path, "--check", "--json").stdout)["daemon"] == "stopped"
    )


def test_restarted_worker_is_reported_as_it_now_is(bench):
    config = Config(inbox=bench.inbox, state=bench.root)
    monitor = Monitor(config, Inbox(bench.inbox), Receiver(bench.root, bench.root, 0, print))
    housekeeping = SimpleNamespace(faults=tuple, shut_out=False)
    worker = SimpleNamespace(stuck=False, load_error=None, about=About("tiny", "cpu", ("The GPU is gone.",)))
    assert [fault.kind for fault in monitor.report(worker, bench.db, housekeeping)] == ["gpu"]
    assert (read_health(bench.root).liveness, read_health(bench.root).well) == ("running", False)
    worker.load_error = "Its weights are missing."
    monitor.report(worker, bench.db, housekeeping)
    health = read_health(bench.root)
    assert (health.liveness, "Its weights are missing." in health.trouble) == ("stalled", True)


def test_quantiles_are_a_summary_and_a_silent_scraper_is_cut_off(bench, monkeypatch):
    monkeypatch.setattr(connections, "GREETING_S", 0.2)
    monkeypatch.setattr(figures, "read_latency", lambda _: figures.Latency([1.0, 3.0], {}))
    with serving_metrics(Metrics(port=(port := free_port())), bench.root):
        with socket.create_connection(("127.0.0.1", port), timeout=60) as silent:
            assert silent.recv(1) == b""
        monkeypatch.setattr(connections, "GREETING_S", 60)
        families = list(text_string_to_metric_families(scrape(port)))
    with_quantiles = {f.name: f.type for f in families if any("quantile" in s.labels for s in f.samples)}
    assert with_quantiles == {"clotwatch_latency_seconds": "summary"}


def scrape(port):
    return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read().decode()
