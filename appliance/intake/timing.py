"""When a series that is arriving may be analysed, and when its verdict may go out.

A folder never says that a transfer has ended. Unless the files prove the series whole, only silence does.
"""

from typing import Annotated

import msgspec

from appliance.domain.result import Result, Verdict
from appliance.domain.states import Transfer
from appliance.settings import Section

Seconds = Annotated[float, msgspec.Meta(gt=0, le=3600)]


class Timing(Section, frozen=True, kw_only=True):
    #: Silence after which a series is analysed. Short, because an early analysis is harmless.
    quiet_s: Seconds = 0.5
    #: Silence after which a stack that looks unfinished is taken to be all that will come.
    stall_s: Seconds = 20.0
    #: Longest time between two looks at the inbox.
    rescan_s: Seconds = 1.0
    #: An analysis that takes longer is taken to hang.
    analysis_s: Seconds = 180.0

    def __post_init__(self) -> None:
        if self.stall_s < self.quiet_s:
            raise ValueError("`stall_s` must be at least `quiet_s`")

    def quiet_before_analysis(self, earlier_runs: int, *, proven: bool) -> float:
        """Doubles with each run that came too soon, so a slow sender causes a few reruns, not one a slice."""
        if proven:
            # A series that is being sent again is whole after every file.
            return self.quiet_s if earlier_runs else 0.0
        return min(self.quiet_s * 2.0 ** min(earlier_runs, 32), self.stall_s)

    def quiet_before_verdict(self, result: Result, transfer: Transfer, *, whole: bool, proven: bool) -> float:
        """`suspected` never waits. The rest do if more may come: a stall looks like a poor scan.

        `whole` says that no file is half written, and `proven` that the files show that none is to come.
        """
        if result.verdict is Verdict.SUSPECTED or (whole and transfer is Transfer.RELEASED):
            return 0.0
        if transfer in (Transfer.OPEN, Transfer.BROKEN):
            return self.stall_s
        # The first slices of an angiogram look like some other series, and nobody waits for `skipped`.
        unfinished = not whole or result.quality.incomplete or result.verdict is Verdict.SKIPPED
        return self.stall_s if unfinished and not proven else 0.0
