"""Tells systemd and the state folder's readers how the daemon is."""

import os
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from appliance.domain.about import About
from appliance.domain.faults import Fault
from appliance.service.monitoring.health import Beat, GpuLoad
from appliance.state import DRAFTS_NAME, HEALTH_NAME
from appliance.storage import open_private

EVERY_S = 2
#: The file is padded to this size, so that it can still be overwritten when the disk is full.
RESERVED_BYTES = 4096


class Heartbeat:
    def __init__(self, state: Path, inbox: Path | None = None) -> None:
        self._state, self._started_at = state, datetime.now(UTC)
        self._inbox = os.fsencode(inbox.absolute()) if inbox else None
        self._last: tuple[object, float] = None, 0.0

    def beat(
        self, about: About | None, faults: Sequence[Fault] = (), *, stalled: bool = False, hung: bool = False
    ) -> None:
        """Feeds the watchdog unless the daemon has `hung`. A full disk has not, as no restart would help."""
        news = about, faults, stalled
        if news == self._last[0] and time.monotonic() - self._last[1] < EVERY_S:
            return
        self._last = news, time.monotonic()
        if not hung:
            notify("WATCHDOG=1")
        notify(f"STATUS={faults[0].problem if faults else 'Well.' if about else 'Loading the model.'}")
        gpu = _gpu_load() if about and about.backend != "cpu" else None
        self._write(about=about, faults=tuple(faults), stalled=stalled or hung, gpu=gpu)

    def end(self, cause: str) -> None:
        self._write(ended=cause)

    def _write(self, **fields: object) -> None:
        """A beat is not worth an fsync. If it cannot be written, the last goes stale, which says as much."""
        beat = Beat(started_at=self._started_at, at=datetime.now(UTC), inbox=self._inbox)
        content = msgspec.json.encode(msgspec.structs.replace(beat, **fields)).ljust(RESERVED_BYTES)
        path, draft = self._state / HEALTH_NAME, self._state / DRAFTS_NAME / HEALTH_NAME
        try:
            with open(draft, "wb", opener=open_private) as file:
                file.write(content)
            draft.replace(path)
        except OSError:
            with suppress(OSError), path.open("r+b") as reserved:
                if len(content) <= (size := path.stat().st_size):
                    reserved.write(content.ljust(size))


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
