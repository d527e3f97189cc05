"""Suggests a site's threshold, and says how such a choice does on studies that had no part in it."""

from collections.abc import Sequence
from statistics import median

import msgspec
import numpy as np

from export.evaluation.pooling import Proportion
from export.validation.figures import roc_points

#: Each fold needs a study with an embolus and one without.
FOLDS = 5


class Suggestion(msgspec.Struct, frozen=True, kw_only=True):
    #: The median of the folds' thresholds.
    threshold: float
    fold_thresholds: tuple[float, ...]
    #: Each study is judged by the threshold that the other folds chose.
    sensitivity: Proportion
    specificity: Proportion
    #: Whether those two add up to more than they do under the threshold in use.
    improves: bool


def suggest_threshold(sick: Sequence[float], well: Sequence[float], in_use: float) -> Suggestion | None:
    """From the scores of the studies with an embolus and of those without. None if they are too few."""
    if min(len(sick), len(well)) < FOLDS:
        return None
    rng = np.random.default_rng(0)
    dealt = [rng.permutation(sorted(scores)) for scores in (sick, well)]
    thresholds, found, cleared = [], 0, 0
    for fold in range(FOLDS):
        left_out = np.s_[fold::FOLDS]
        others_sick, others_well = (np.delete(scores, left_out).tolist() for scores in dealt)
        thresholds.append(_best_threshold(others_sick, others_well))
        found += int((dealt[0][left_out] >= thresholds[-1]).sum())
        cleared += int((dealt[1][left_out] < thresholds[-1]).sum())
    now_found, now_cleared = sum(s >= in_use for s in sick), sum(s < in_use for s in well)
    return Suggestion(
        threshold=median(thresholds),
        fold_thresholds=tuple(thresholds),
        sensitivity=Proportion.out_of(found, len(sick)),
        specificity=Proportion.out_of(cleared, len(well)),
        improves=(found - now_found) * len(well) + (cleared - now_cleared) * len(sick) > 0,
    )


def _best_threshold(sick: Sequence[float], well: Sequence[float]) -> float:
    """The one with the greatest sensitivity plus specificity; of equals, the more sensitive.

    It lies midway to the next score below, which leaves room for the studies to come.
    """
    points = [point for point in roc_points(sick, well) if point.threshold > 0]
    if not points:
        return 1.0
    best = max(reversed(points), key=lambda p: p.true_positive * len(well) - p.false_positive * len(sick))
    below = max((point.threshold for point in points if point.threshold < best.threshold), default=0)
    return round((best.threshold + below) / 2, 4)
