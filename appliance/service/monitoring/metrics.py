"""Prometheus metrics. They are read from the ledger at each scrape, so they outlast a restart."""

import shutil
import socket
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from threading import Thread
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from appliance.domain.result import Verdict
from appliance.domain.states import SeriesState
from appliance.errors import InputError
from appliance.intake.connections import Connections
from appliance.ledger import figures
from appliance.ledger.database import reading
from appliance.service.monitoring.faults import KINDS
from appliance.service.monitoring.health import read_health
from appliance.settings import Host, Port, Section


class Metrics(Section, frozen=True, kw_only=True):
    port: Port
    host: Host = "127.0.0.1"


class _Ledger(Collector):
    def __init__(self, state: Path) -> None:
        self._state = state

    def collect(self) -> Iterator[Metric]:
        health = read_health(self._state)
        kinds = Counter(fault.kind for fault in health.faults)
        yield _gauge("up", "Whether the daemon is running with no fault", health.well)
        yield _by(
            "faults", "Faults, which `clotwatch status` explains", "kind", dict.fromkeys(KINDS, 0) | kinds
        )
        reachable = bool(health.beat and health.beat.inbox_reachable)
        yield _gauge("inbox_reachable", "Whether the inbox can be read", reachable)
        # What cannot be read is a fault, and must not keep that from being scraped.
        with suppress(InputError, OSError):
            yield _gauge("disk_free_bytes", "On the state folder's disk", shutil.disk_usage(self._state).free)
            yield from self._from_ledger()

    def _from_ledger(self) -> Iterator[Metric]:
        with reading(self._state) as db:
            yield _by(
                "series",
                "Series in the ledger",
                "state",
                dict.fromkeys(SeriesState, 0) | figures.count_series(db),
            )
            yield _by(
                "studies",
                "Studies in the ledger",
                "verdict",
                dict.fromkeys(Verdict, 0) | figures.count_studies(db),
            )
            pending, held = figures.count_deliveries(db, "pending"), figures.count_deliveries(db, "held")
            yield _by("deliveries_pending", "Results not yet delivered", "destination", pending)
            yield _by("deliveries_held", "Results that will not be sent", "destination", held)
            yield _gauge(
                "unacknowledged",
                "Suspected studies that nobody has acknowledged",
                figures.count_unacknowledged(db),
            )
            latency = figures.read_latency(db)
        about = f"From last file to verdict, over the last {figures.RECENT} results"
        summary = Metric("clotwatch_latency_seconds", about, "summary")
        for stage, seconds in {"total": latency.seconds, **latency.stages}.items():
            for share in (0.5, 0.95) if seconds else ():
                labels = {"stage": stage, "quantile": str(share)}
                summary.add_sample(summary.name, labels, figures.quantile(seconds, share))
        yield summary


class _Server(ThreadingHTTPServer):
    """Holds each connection to the receiver's limits for strangers: their number, and 15 seconds."""

    def __init__(self, settings: Metrics, registry: CollectorRegistry) -> None:
        self.address_family = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0][0]
        self.connections = Connections()
        super().__init__((settings.host, settings.port), MetricsHandler.factory(registry))

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own would look this machine's name up.

    def finish_request(self, request: Any, client_address: Any) -> None:
        connection = self.connections.add(request, client_address[0])
        try:
            with suppress(OSError):
                super().finish_request(request, client_address)
        finally:
            self.connections.drop(connection)

    def service_actions(self) -> None:
        self.connections.drop_overdue()


@contextmanager
def serving_metrics(settings: Metrics, state: Path) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_Ledger(state))
    try:
        server = _Server(settings, registry)
    except OSError as error:
        raise InputError(
            f"Metrics cannot be served on {settings.host}:{settings.port} ({error.strerror}); "
            "give another `port`."
        ) from error
    with server:
        Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
            server.connections.drop_all()


def _gauge(name: str, about: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"clotwatch_{name}", about, value)


def _by(name: str, about: str, label: str, values: Mapping[str, int]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"clotwatch_{name}", about, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
