"""Everything that an evaluation found. Its fields are the JSON interface."""

import msgspec

from appliance.domain.result import NOTICE
from export.evaluation.pooling import Summary
from export.evaluation.scoring import ScanScore

TRAINED_WARNING = "Includes scans that the model trained on: these figures overstate its accuracy."


class Report(msgspec.Struct, frozen=True, kw_only=True):
    #: The operating point of each model that scored a scan.
    models: dict[str, float]
    includes_trained: bool
    summary: Summary
    scans: tuple[ScanScore, ...]
    #: Why each case that was not scored is missing.
    left_out: dict[str, str]
    credit: tuple[str, ...]
    notice: str = NOTICE
