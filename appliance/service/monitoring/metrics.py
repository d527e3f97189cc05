"""Prometheus metrics. They are read from the ledger at each scrape, so they outlast a restart."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from appliance.domain.result import Verdict
from appliance.domain.states import SeriesState
from appliance.errors import InputError
from appliance.ledger import figures
from appliance.ledger.database import reading
from appliance.service.monitoring.health import Liveness, read_health
from appliance.settings import Port, Section


class Metrics(Section, frozen=True, kw_only=True):
    port: Port
    host: str = "127.0.0.1"


class _Ledger(Collector):
    def __init__(self, state: Path) -> None:
        self._state = state

    def collect(self) -> Iterator[GaugeMetricFamily]:
        health = read_health(self._state)
        yield _gauge("up", "Whether scans are being analysed", health.liveness is Liveness.RUNNING)
        yield _gauge(
            "inbox_reachable",
            "Whether the inbox can be read",
            bool(health.beat and health.beat.inbox_reachable),
        )
        yield _gauge("disk_free_bytes", "On the state folder's disk", shutil.disk_usage(self._state).free)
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
        gauge = GaugeMetricFamily("clotwatch_latency_seconds", about, labels=["stage", "quantile"])
        for stage, seconds in {"total": latency.seconds, **latency.stages}.items():
            for share in (0.5, 0.95) if seconds else ():
                gauge.add_metric([stage, str(share)], figures.quantile(seconds, share))
        yield gauge


@contextmanager
def serving_metrics(settings: Metrics, state: Path) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_Ledger(state))
    try:
        server, _ = start_http_server(settings.port, settings.host, registry)
    except OSError as error:
        raise InputError(
            f"Metrics cannot be served on {settings.host}:{settings.port} ({error.strerror}); "
            "give another `port`."
        ) from error
    with server:
        try:
            yield
        finally:
            server.shutdown()


def _gauge(name: str, about: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"clotwatch_{name}", about, value)


def _by(name: str, about: str, label: str, values: Mapping[str, int]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"clotwatch_{name}", about, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
