"""Tells systemd and the state folder's readers how the daemon is."""

import os
import socket
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from appliance.domain.about import About
from appliance.service.monitoring.health import Beat, GpuLoad
from appliance.state import DRAFTS_NAME, HEALTH_NAME
from appliance.storage import open_private

EVERY_S = 2


class Heartbeat:
    def __init__(self, state: Path) -> None:
        self._state, self._started_at = state, datetime.now(UTC)
        self._last: tuple[object, float] = None, 0.0

    def beat(
        self, about: About | None, *, inbox_reachable: bool, fault: str | None, progressing: bool
    ) -> None:
        """Only progress feeds the watchdog. Waiting for a full disk counts, as no restart would help."""
        news = about, inbox_reachable, fault
        if news == self._last[0] and time.monotonic() - self._last[1] < EVERY_S:
            return
        self._last = news, time.monotonic()
        if progressing:
            notify("WATCHDOG=1")
        gpu = _gpu_load() if about and about.backend != "cpu" else None
        beat = Beat(
            started_at=self._started_at,
            at=datetime.now(UTC),
            about=about,
            inbox_reachable=inbox_reachable,
            fault=fault,
            gpu=gpu,
        )
        # On a full disk the last beat goes stale, which says as much. It is not worth an fsync.
        draft = self._state / DRAFTS_NAME / HEALTH_NAME
        with suppress(OSError):
            with open(draft, "wb", opener=open_private) as file:
                file.write(msgspec.json.encode(beat))
            draft.replace(self._state / HEALTH_NAME)


def notify(message: str) -> None:
    """As sd_notify(3). Does nothing outside systemd."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
            channel.sendto(
                message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address
            )


def _gpu_load() -> GpuLoad | None:
    """None where the driver does not tell, as on some Jetsons."""
    with suppress(Exception):
        import pynvml

        pynvml.nvmlInit()
        try:
            gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
            memory = pynvml.nvmlDeviceGetMemoryInfo(gpu)
            return GpuLoad(
                pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu, memory.used / 1e9, memory.total / 1e9
            )
        finally:
            pynvml.nvmlShutdown()
    return None
