"""The sentences that the page and the terminal share."""

from export.evaluation.pooling import Proportion
from export.validation.figures import Accuracy
from export.validation.report import SiteReport
from export.validation.threshold import FOLDS

#: With fewer studies of either kind, an interval spans 20 points or more, and a threshold is a rough guess.
FEW_STUDIES = 50


def count_studies(count: int) -> str:
    return "1 study" if count == 1 else f"{count:,} studies"


def measures(accuracy: Accuracy) -> list[tuple[str, str, Proportion]]:
    """Each proportion with its name and what it counts."""
    return [
        ("Sensitivity", "flagged, of the assessed studies with an embolus", accuracy.sensitivity),
        ("Sensitivity, of all", "the same, with those not assessable as missed", accuracy.sensitivity_of_all),
        ("Specificity", "not flagged, of the assessed studies without one", accuracy.specificity),
        ("PPV", "with an embolus, of those flagged", accuracy.ppv),
        ("NPV", "without one, of those in which none was detected", accuracy.npv),
        ("Not assessable", "no answer either way, of all studies", accuracy.not_assessable),
    ]


def describe_auc(report: SiteReport) -> str:
    auc, interval = report.studies.auc, report.studies.auc_interval
    if auc is None or interval is None:
        return "There is no AUC: it needs assessed studies both with and without an embolus."
    return f"The AUC is {auc:.3f} (95% interval {interval[0]:.3f} to {interval[1]:.3f})."


def describe_suggestion(report: SiteReport) -> str:
    suggestion = report.suggestion
    if suggestion is None:
        return (
            f"No threshold is suggested: that needs {FOLDS} assessed studies with an embolus "
            f"and {FOLDS} without."
        )
    found, cleared = suggestion.sensitivity, suggestion.specificity
    text = (
        f"Cross-validation in {FOLDS} folds suggests a threshold of {suggestion.threshold:g}. On the studies "
        f"that each fold left out, it flags {found.count} of {found.total} with an embolus and "
        f"{cleared.total - cleared.count} of {cleared.total} without. "
    )
    if not suggestion.improves:
        return f"{text}That is no better than the {report.threshold:g} in use, so keep that."
    if min(found.total, cleared.total) < FEW_STUDIES:
        text += f"With fewer than {FEW_STUDIES} studies of each kind, this is a rough guess. "
    return f"{text}To apply it, set `threshold = {suggestion.threshold:g}` in the service's config file."
