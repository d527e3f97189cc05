"""The figures of a diagnostic accuracy study: the two-by-two table, its proportions, and the ROC curve."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import msgspec
import numpy as np
from scipy.optimize import brentq
from scipy.stats import mannwhitneyu, norm

from export.evaluation.pooling import Proportion
from export.validation.outcomes import Agreement, ScoredStudy


class Accuracy(msgspec.Struct, frozen=True, kw_only=True):
    total: int
    true_positive: int
    false_negative: int
    true_negative: int
    false_positive: int
    #: The studies without a verdict either way are in none of those four counts.
    not_assessable: Proportion
    not_assessable_with_embolus: int
    sensitivity: Proportion
    #: Here a study with an embolus that could not be assessed counts as missed.
    sensitivity_of_all: Proportion
    specificity: Proportion
    ppv: Proportion
    npv: Proportion

    @classmethod
    def of(cls, studies: Iterable[tuple[Agreement, bool]], **more: Any) -> Self:
        """From each study's agreement, and whether it has an embolus."""
        pairs = Counter(studies)
        tp, fn = pairs["true_positive", True], pairs["false_negative", True]
        tn, fp = pairs["true_negative", False], pairs["false_positive", False]
        unjudged = pairs["not_assessable", True]
        return cls(
            total=pairs.total(),
            true_positive=tp,
            false_negative=fn,
            true_negative=tn,
            false_positive=fp,
            not_assessable=Proportion.out_of(unjudged + pairs["not_assessable", False], pairs.total()),
            not_assessable_with_embolus=unjudged,
            sensitivity=Proportion.out_of(tp, tp + fn),
            sensitivity_of_all=Proportion.out_of(tp, tp + fn + unjudged),
            specificity=Proportion.out_of(tn, tn + fp),
            ppv=Proportion.out_of(tp, tp + fp),
            npv=Proportion.out_of(tn, tn + fn),
            **more,
        )


class RocPoint(msgspec.Struct, frozen=True):
    """What would be `suspected` under a threshold."""

    threshold: float
    true_positive: int
    false_positive: int


class RankedAccuracy(Accuracy, frozen=True, kw_only=True):
    #: Over the studies that were assessed. None unless some of them have an embolus and some have none.
    auc: float | None
    auc_interval: tuple[float, float] | None
    #: From the highest threshold to the lowest.
    roc: tuple[RocPoint, ...]


def measure_accuracy(studies: Sequence[ScoredStudy]) -> RankedAccuracy:
    sick, well = scores_by_label(studies)
    auc = float(mannwhitneyu(sick, well).statistic / (len(sick) * len(well))) if sick and well else None
    return RankedAccuracy.of(
        ((study.agreement, study.has_embolus) for study in studies),
        auc=auc,
        auc_interval=None if auc is None else auc_interval(auc, len(sick), len(well)),
        roc=roc_points(sick, well),
    )


def scores_by_label(studies: Sequence[ScoredStudy]) -> tuple[list[float], list[float]]:
    """The scores of the assessed studies with an embolus, and of those without."""
    assessed = [study for study in studies if study.agreement != "not_assessable"]
    return [s.score for s in assessed if s.has_embolus], [s.score for s in assessed if not s.has_embolus]


def roc_points(sick: Sequence[float], well: Sequence[float]) -> tuple[RocPoint, ...]:
    thresholds = np.unique([*sick, *well])[::-1]
    above = [(len(scores) - np.searchsorted(np.sort(scores), thresholds)).tolist() for scores in (sick, well)]
    return tuple(map(RocPoint, thresholds.tolist(), *above, strict=True))


def auc_interval(auc: float, sick: int, well: int) -> tuple[float, float]:
    """The 95% score interval of Newcombe (2006). Unlike DeLong's, it keeps a width when the AUC is 1."""
    others = (sick + well) / 2 - 1

    def excess(true: float) -> float:
        variance = true * (1 - true) * (1 + others * ((1 - true) / (2 - true) + true / (1 + true)))
        return float((true - auc) ** 2 - norm.ppf(0.975) ** 2 * variance / (sick * well))

    inside = min(max(auc, 1e-9), 1 - 1e-9)
    return float(brentq(excess, 0, inside)), float(brentq(excess, inside, 1))


def _slices(study: ScoredStudy) -> tuple[float, str]:
    bands = ((1, "up to 1 mm"), (2, "over 1 to 2 mm"), (3, "over 2 to 3 mm"), (np.inf, "over 3 mm"))
    thickness = round(study.slice_mm or 0, 2)
    return next(band for band in bands if thickness <= band[0]) if thickness else (np.inf, "unknown")


def _contrast(study: ScoredStudy) -> tuple[float, str]:
    bands = (
        (200, "under 200 HU"),
        (300, "200 to 299 HU"),
        (400, "300 to 399 HU"),
        (np.inf, "400 HU or more"),
    )
    hu = study.artery_hu
    return (np.inf, "not measured") if hu is None else next(band for band in bands if hu < band[0])


#: Each gives a study's group: where it sorts, and its name.
_GROUPINGS: dict[str, Callable[[ScoredStudy], tuple[float, str]]] = {
    "scanner": lambda study: (not study.scanner, study.scanner or "unknown"),
    "slice_thickness": _slices,
    "contrast": _contrast,
}


def measure_subgroups(studies: Sequence[ScoredStudy]) -> dict[str, dict[str, Accuracy]]:
    return {
        grouping: {
            group[1]: Accuracy.of((s.agreement, s.has_embolus) for s in studies if group_of(s) == group)
            for group in sorted(set(map(group_of, studies)))
        }
        for grouping, group_of in _GROUPINGS.items()
    }
