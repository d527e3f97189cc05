"""Whether the daemon is alive and at work, as it last said and as its lock shows. Imports no numerics."""

from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

import msgspec

from appliance.domain.about import About
from appliance.reports.wording import local_time
from appliance.state import HEALTH_NAME, is_claimed

#: A daemon that holds its lock and has said nothing for this long has stalled.
STALE_S = 30


class Liveness(StrEnum):
    STARTING = "starting"
    RUNNING = "running"
    STALLED = "stalled"
    STOPPED = "stopped"


class GpuLoad(msgspec.Struct, frozen=True):
    percent: int
    used_gb: float
    total_gb: float


class Beat(msgspec.Struct, frozen=True, kw_only=True):
    started_at: datetime
    at: datetime
    #: None until the model is loaded.
    about: About | None = None
    inbox_reachable: bool = True
    #: What keeps the daemon from its work.
    fault: str | None = None
    gpu: GpuLoad | None = None


class Health(msgspec.Struct, frozen=True):
    liveness: Liveness
    #: None if no daemon has used the folder.
    beat: Beat | None

    @property
    def trouble(self) -> str | None:
        """Why scans are not being analysed, if they are not."""
        beat = self.beat
        since = f" since {local_time(beat.at)}" if beat else ""
        if self.liveness is Liveness.STOPPED:
            return f"The daemon is not running{since}. No scan is being analysed."
        if self.liveness is Liveness.STALLED:
            cause = f": {beat.fault}" if beat and beat.fault else since
            return f"The daemon has stalled{cause}. No scan is being analysed."
        if beat and not beat.inbox_reachable:
            return "The inbox, or a folder in it, cannot be read. Scans there are not being analysed."
        return None


def read_health(state: Path) -> Health:
    try:
        beat = msgspec.json.decode((state / HEALTH_NAME).read_bytes(), type=Beat)
    except (FileNotFoundError, msgspec.DecodeError):
        beat = None
    if not is_claimed(state):
        return Health(Liveness.STOPPED, beat)
    if beat and (beat.fault or (datetime.now(UTC) - beat.at).total_seconds() > STALE_S):
        return Health(Liveness.STALLED, beat)
    return Health(Liveness.RUNNING if beat and beat.about else Liveness.STARTING, beat)
