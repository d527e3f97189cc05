"""How results read to a person, wherever they are shown."""

from datetime import datetime

from appliance.domain.result import Finding, Replaced, Result, Verdict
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
NO_FILES = "Not all images and reports of this result could be made."
NOT_DETECTED_CAUTION = "No embolus was detected; the scan still needs a radiologist's reading."


def printable(text: str) -> str:
    """The text with control and bidirectional characters spelt out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def describe_finding(finding: Finding) -> str:
    return f"{finding.side} {finding.level}, {finding.volume_ml:.2f} ml, score {finding.score:.2f}"


def describe_total(result: Result) -> str:
    count, volume_ml = len(result.findings), sum(finding.volume_ml for finding in result.findings)
    return f"{count} finding{'s' * (count != 1)}, {volume_ml:.2f} ml in all"


def describe_verdict(result: Result) -> str:
    """One sentence to stand under the verdict."""
    if result.verdict is Verdict.SUSPECTED:
        largest = max(result.findings, key=lambda finding: finding.volume_ml)
        which = "the largest is " * (len(result.findings) > 1)
        return f"{describe_total(result)}; {which}{largest.side} {largest.level}."
    reason = result.reason or NOT_DETECTED_CAUTION
    return f"{reason[0].upper()}{reason[1:].removesuffix('.')}."


def summary_of(result: Result) -> str:
    """The result's one line, or the like of it for a result that has none."""
    return result.summary or f"{HEADLINES[result.verdict]}. {describe_verdict(result)}"


def describe_correction(replaced: Replaced) -> str:
    earlier = f'the result "{replaced.verdict.replace("_", " ")}" of {local_time(replaced.finished_at)}'
    if replaced.other_patient:
        return f"The images came again under another patient name or ID. This replaces {earlier}."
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
