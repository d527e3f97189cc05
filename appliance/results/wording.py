"""How results read to a person, wherever they are shown."""

from appliance.errors import ClotwatchError
from appliance.results.result import Finding, Verdict
from engines.errors import EngineError

#: A word and a symbol each, so that no verdict depends on colour.
VERDICT_LABELS = {
    Verdict.SUSPECTED: "! SUSPECTED",
    Verdict.NOT_DETECTED: "o not detected",
    Verdict.NOT_ASSESSABLE: "? not assessable",
    Verdict.SKIPPED: "- skipped",
}
NOT_DETECTED_CAUTION = "No embolus was detected; the scan still needs a radiologist's reading."


def printable(text: str) -> str:
    """The text with control and bidirectional characters spelt out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def describe_finding(finding: Finding) -> str:
    return f"{finding.side} {finding.level}, {finding.volume_ml:.2f} ml, score {finding.score:.2f}"


def describe_point(finding: Finding) -> str:
    return "at LPS ({:.0f}, {:.0f}, {:.0f}) mm".format(*finding.point_mm)


def describe_failure(error: BaseException) -> str:
    """Why an analysis broke off. Only our own messages are quoted: a library's may name the patient."""
    if isinstance(error, ClotwatchError | EngineError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The analysis ran out of memory; free some and send the series again."
    return f"The analysis failed ({type(error).__name__}); have the scan read without it, and report this."
