"""How results read to a person, wherever they are shown."""

from datetime import datetime

from appliance.domain.result import Finding, Replaced, Result, Verdict, millilitres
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
NOT_DETECTED_CAUTION = "No embolus was detected; the scan still needs a radiologist's reading."


def printable(text: str) -> str:
    """The text with control and bidirectional characters spelt out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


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


def describe_total(result: Result) -> str:
    count, volume_ml = len(result.findings), sum(finding.volume_ml for finding in result.findings)
    return f"{count} finding{'s' * (count != 1)}, {millilitres(volume_ml)} in all"


def describe_verdict(result: Result) -> str:
    """One sentence to stand under the verdict."""
    if result.verdict is Verdict.SUSPECTED:
        return result.summary
    reason = result.reason or NOT_DETECTED_CAUTION
    return f"{reason[0].upper()}{reason[1:].removesuffix('.')}."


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
