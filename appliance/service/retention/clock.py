"""How old things are, by a clock that leaves out the jumps of the system's.

Files and rows bear the system's time. A flat battery or a wrong time server can move that by years, which
would make everything look old at once. The stretches between jumps are therefore remembered, and joined end
to end. A long stop of the service looks like a jump too, and only has things kept for that much longer.
"""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from appliance.storage import write_atomically

log = logging.getLogger(__name__)

DAY_S = 86_400
#: A smaller step is believed.
JUMP_S = DAY_S
SAVE_EVERY_S = 600


class _Stretch(msgspec.Struct):
    """A stretch of the system's time with no jump in it, in seconds since the epoch."""

    #: None for the first stretch, which reaches back without limit.
    start: float | None
    end: float
    #: The sum of the jumps before it.
    ahead_s: float = 0.0

    def distance_s(self, moment: float) -> float:
        return max(0.0, moment - self.end, (-math.inf if self.start is None else self.start) - moment)


class RetentionClock:
    def __init__(
        self,
        file: Path,
        last_known: float | None = None,
        system: Callable[[], float] = time.time,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        """`last_known` is when the daemon last ran, for a state folder that lacks the file."""
        self._file, self._system, self._monotonic = file, system, monotonic
        self._read_at, self._saved_at = monotonic(), -math.inf
        self._stretches = [_Stretch(None, last_known or system())]
        with suppress(OSError, msgspec.DecodeError):
            self._stretches = msgspec.json.decode(file.read_bytes(), type=list[_Stretch]) or self._stretches
        self.tick()

    def age_s(self, moment: float) -> float:
        """The time since `moment`. If the clock has passed that twice, the later time counts."""
        now = self.tick()
        stretch = min(self._stretches, key=lambda each: (each.distance_s(moment), each.ahead_s))
        return now - (moment - stretch.ahead_s)

    def tick(self) -> float:
        """Looks at the system's clock, and returns its time without the jumps."""
        now, read_at, last = self._system(), self._monotonic(), self._stretches[-1]
        jump_s, self._read_at = now - last.end - (read_at - self._read_at), read_at
        if abs(jump_s) > JUMP_S:
            log.warning(
                "The clock has moved by %+.0f days unobserved. Retention does not count them.", jump_s / DAY_S
            )
            self._stretches.append(last := _Stretch(now, now, last.ahead_s + jump_s))
            self._saved_at = -math.inf
        last.end = now
        if read_at - self._saved_at > SAVE_EVERY_S:
            self._saved_at = read_at
            with suppress(OSError):  # Pruning must go on when the disk is full.
                write_atomically(self._file, msgspec.json.encode(self._stretches))
        return now - last.ahead_s
