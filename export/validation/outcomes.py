"""What the appliance made of a labelled study."""

from typing import Literal

import msgspec

from appliance.domain.result import Verdict

Agreement = Literal["true_positive", "false_negative", "true_negative", "false_positive", "not_assessable"]
DISAGREEMENTS = ("false_negative", "false_positive")


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    """The study's result, with facts about the series that it rests on."""

    verdict: Verdict
    summary: str
    reason: str | None
    #: The highest of its series, so that the study is `suspected` under any threshold up to this.
    score: float
    series_uid: str
    scanner: str
    slice_mm: float | None
    artery_hu: int | None


class ScoredStudy(Outcome, frozen=True, kw_only=True):
    accession: str
    study_uid: str
    folder: str
    has_embolus: bool
    agreement: Agreement


def agreement_of(verdict: Verdict, *, has_embolus: bool) -> Agreement:
    """A labelled study that was skipped gave no answer either, and counts as not assessable."""
    if verdict is Verdict.SUSPECTED:
        return "true_positive" if has_embolus else "false_positive"
    if verdict is Verdict.NOT_DETECTED:
        return "false_negative" if has_embolus else "true_negative"
    return "not_assessable"
