"""Whether the service is well. `status`, `doctor`, the metrics and the dashboard all ask here.

It goes by the daemon's lock and its last heartbeat, and imports no numerics.
"""

import os
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

import msgspec

from appliance.domain.about import About
from appliance.domain.faults import Fault
from appliance.reports.wording import local_time
from appliance.state import HEALTH_NAME, is_claimed

#: A daemon that holds its lock and has said nothing for this long has stalled.
STALE_S = 30
BRIEF_FAULTS = 2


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
    #: The folder that it watches, as `os.fsencode` gives it.
    inbox: bytes | None = None
    #: None until the model is loaded.
    about: About | None = None
    faults: tuple[Fault, ...] = ()
    #: Whether a fault keeps it from analysing anything.
    stalled: bool = False
    #: Why it ended, if that was not its user's wish.
    ended: str | None = None
    gpu: GpuLoad | None = None

    @property
    def watched(self) -> Path | None:
        return Path(os.fsdecode(self.inbox)) if self.inbox else None

    @property
    def inbox_reachable(self) -> bool:
        return all(fault.key != "inbox:unreachable" for fault in self.faults)


class Health(msgspec.Struct, frozen=True):
    liveness: Liveness
    #: None if no daemon has used the folder.
    beat: Beat | None
    faults: tuple[Fault, ...] = ()

    @property
    def well(self) -> bool:
        return self.liveness is Liveness.RUNNING and not self.faults

    @property
    def trouble(self) -> str | None:
        """The gravest faults with what to do, short enough that a banner leaves room for the alerts."""
        gravest, others = self.faults[:BRIEF_FAULTS], len(self.faults[BRIEF_FAULTS:])
        more = f" `clotwatch status` lists {others} more." if others else ""
        return " ".join(map(str, gravest)) + more or None


def read_health(state: Path) -> Health:
    try:
        beat = msgspec.json.decode((state / HEALTH_NAME).read_bytes(), type=Beat)
    except FileNotFoundError, msgspec.DecodeError:
        beat = None
    if not is_claimed(state):
        return Health(Liveness.STOPPED, beat, (_stopped(beat),))
    if beat is None:
        return Health(Liveness.STARTING, beat)
    if (datetime.now(UTC) - beat.at).total_seconds() > STALE_S:
        problem = f"The daemon has stalled since {local_time(beat.at)}. No scan is being analysed."
        silent = Fault("daemon", problem, "Look for a hung share or disk, and restart the service.")
        return Health(Liveness.STALLED, beat, (silent, *beat.faults))
    working = Liveness.RUNNING if beat.about else Liveness.STARTING
    return Health(Liveness.STALLED if beat.stalled else working, beat, beat.faults)


def _stopped(beat: Beat | None) -> Fault:
    since = f" since {local_time(beat.at)}" if beat else ""
    remedy = f"It ended with: {beat.ended}" if beat and beat.ended else "Start the service."
    return Fault("daemon", f"The daemon is not running{since}. No scan is being analysed.", remedy)
