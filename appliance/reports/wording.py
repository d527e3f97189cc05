"""How results read to a person, wherever they are shown."""

import re
from collections.abc import Iterator
from datetime import datetime

from appliance.domain.result import (
    STRAINED_RATIO,
    Caliper,
    Finding,
    Heart,
    Replaced,
    Result,
    Verdict,
    millilitres,
)
from appliance.errors import ClotwatchError
from engines.errors import EngineError

#: A word and a symbol each, so that no verdict depends on colour.
VERDICT_LABELS = {
    Verdict.SUSPECTED: "! SUSPECTED",
    Verdict.NOT_DETECTED: "o not detected",
    Verdict.NOT_ASSESSABLE: "? not assessable",
    Verdict.SKIPPED: "- skipped",
}
HEADLINES = {
    Verdict.SUSPECTED: "Pulmonary embolism suspected",
    Verdict.NOT_DETECTED: "No embolus detected",
    Verdict.NOT_ASSESSABLE: "Not assessable",
    Verdict.SKIPPED: "Skipped",
}
#: The colour of a finding's outline.
MARK = (255, 196, 0)
UNDELIVERED = {"pending": "not yet delivered", "held": "held back"}
READ_UNAIDED = "have the scan read without it, and report this"
CALIPER_NAMES = {"rv": "RV", "lv": "LV", "trunk": "PA trunk"}
#: The characters that could steer a terminal or reorder a line: controls, surrogates and bidirectional marks.
_STEERING = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with control and bidirectional characters spelt out, so that it cannot steer a terminal."""
    return _STEERING.sub(lambda found: ascii(found[0])[1:-1], text)


def describe_site(finding: Finding) -> str:
    """Such as "right main artery", "left lower lobe, segmental" or, in doubt, "left lobar"."""
    if finding.artery is None:
        return f"{finding.side} {finding.level}" if finding.side else finding.level
    if finding.artery == "trunk":
        return "pulmonary trunk"
    whole = finding.level in ("central", "lobar")
    return f"{finding.artery} artery" if whole else f"{finding.artery}, {finding.level}"


def describe_finding(finding: Finding) -> str:
    return f"{describe_site(finding)}, {millilitres(finding.volume_ml)}, score {finding.score:.2f}"


def describe_severity(result: Result) -> Iterator[str]:
    """The sentences that stand under the summary: the clot burden, and the heart."""
    if result.extent and (percent := result.extent.obstruction_percent) is not None:
        yield f"Obstruction about {percent}% (an estimate of Qanadli's index)."
    if result.heart:
        yield from describe_heart(result.heart)


def describe_heart(heart: Heart) -> Iterator[str]:
    if heart.calipers:
        yield f"{', '.join(map(describe_caliper, heart.calipers))}."
    if heart.strained:
        yield f"The RV/LV ratio is raised ({STRAINED_RATIO} or more), which suggests right heart strain."
    if heart.reason:
        yield f"Not measured: {heart.reason.removesuffix('.')}."


def describe_caliper(caliper: Caliper) -> str:
    return f"{CALIPER_NAMES[caliper.site]} {caliper.length_mm:.0f} mm"


def describe_scan(result: Result) -> str:
    trunk = f", {result.quality.artery_hu} HU in the pulmonary trunk" if result.quality.artery_hu else ""
    return f"{result.slices} slices{trunk}."


def describe_correction(replaced: Replaced) -> str:
    earlier = f'the result "{replaced.verdict.replace("_", " ")}" of {local_time(replaced.finished_at)}'
    if replaced.other_patient:
        return f"The images came again under another patient name or ID. This replaces {earlier}."
    if replaced.other_accession:
        return f"The images came again under another accession number. This replaces {earlier}."
    return f"Correction: this replaces {earlier}."


def describe_replacement(series_id: int) -> str:
    return f"These images came again under another patient name or ID, as series {series_id}."


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def describe_point(finding: Finding) -> str:
    return "at LPS ({:.0f}, {:.0f}, {:.0f}) mm".format(*finding.point_mm)


def describe_failure(error: BaseException) -> str:
    """Why an analysis broke off. Only our own messages are quoted: a library's may name the patient."""
    if isinstance(error, ClotwatchError | EngineError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The analysis ran out of memory; free some and send the series again."
    return f"The analysis failed ({type(error).__name__}); {READ_UNAIDED}."
