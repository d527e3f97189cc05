"""Everything that a validation found. Its fields are the JSON interface."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version

import msgspec

from appliance.domain.result import NOTICE
from engines.model import Model
from export.validation.figures import (
    Accuracy,
    RankedAccuracy,
    measure_accuracy,
    measure_subgroups,
    scores_by_label,
)
from export.validation.outcomes import ScoredStudy
from export.validation.threshold import Suggestion, suggest_threshold


class Cause(msgspec.Struct, frozen=True, kw_only=True):
    """Why some studies could not be assessed. Measurements in the reason read as N."""

    reason: str
    studies: int
    with_embolus: int


class SiteReport(msgspec.Struct, frozen=True, kw_only=True):
    model: str
    model_version: str
    threshold: float
    release: str
    finished_at: datetime
    studies: RankedAccuracy
    not_assessable: tuple[Cause, ...]
    #: By scanner, slice thickness and contrast; then by group.
    subgroups: dict[str, dict[str, Accuracy]]
    suggestion: Suggestion | None
    results: tuple[ScoredStudy, ...]
    #: One sentence for each row, study or file that is in none of the figures.
    left_out: tuple[str, ...]
    #: What makes the figures less than they seem.
    warnings: tuple[str, ...]
    notice: str = NOTICE


def make_report(
    model: Model, studies: Sequence[ScoredStudy], left_out: Sequence[str], warnings: Sequence[str] = ()
) -> SiteReport:
    threshold = model.manifest.operating_point
    return SiteReport(
        model=model.manifest.name,
        model_version=model.version,
        threshold=threshold,
        release=version("clotwatch"),
        finished_at=datetime.now(UTC),
        studies=measure_accuracy(studies),
        not_assessable=_causes(studies),
        subgroups=measure_subgroups(studies),
        suggestion=suggest_threshold(*scores_by_label(studies), threshold),
        results=tuple(studies),
        left_out=tuple(left_out),
        warnings=tuple(warnings),
    )


def _causes(studies: Sequence[ScoredStudy]) -> tuple[Cause, ...]:
    unjudged = [
        (re.sub(r"(?<!\w)-?\d+([.,]\d+)*", "N", study.reason or study.verdict), study.has_embolus)
        for study in studies
        if study.agreement == "not_assessable"
    ]
    return tuple(
        Cause(reason=reason, studies=count, with_embolus=unjudged.count((reason, True)))
        for reason, count in Counter(reason for reason, _ in unjudged).most_common()
    )
