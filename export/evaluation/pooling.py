"""Pools the scores of many scans into FROC curves, sensitivities and specificity."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import inf
from statistics import fmean, stdev
from typing import Self, get_args

import msgspec
from scipy.stats import binomtest

from appliance.domain.result import Verdict
from export.evaluation.matching import MAIN_TOLERANCE_MM, TOLERANCES_MM, Embolus, Match
from export.evaluation.overlap import Occlusion, Overlap, Reach
from export.evaluation.scoring import DECIDED, ScanScore

#: Published detectors lose most of their sensitivity below 0.5 mL.
VOLUME_EDGES_ML = (0, 0.1, 0.5, 2, inf)


class Proportion(msgspec.Struct, frozen=True):
    count: int
    total: int
    #: None when the total is zero.
    value: float | None = None
    #: The exact (Clopper-Pearson) 95% interval, which stays valid for a handful of scans.
    interval: tuple[float, float] | None = None

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> Self:
        tally = Counter(outcomes)
        return cls.out_of(tally[True], tally.total())

    @classmethod
    def out_of(cls, count: int, total: int) -> Self:
        if not total:
            return cls(0, 0)
        low, high = binomtest(count, total).proportion_ci()
        return cls(count, total, count / total, (float(low), float(high)))


class FrocPoint(msgspec.Struct, frozen=True, kw_only=True):
    """What would be reported with `threshold` as the operating point."""

    threshold: float
    found: int
    false_positives: int


class Detection(msgspec.Struct, frozen=True, kw_only=True):
    """Counts of emboli at one tolerance: at the models' own operating points, and at every other."""

    sensitivity: Proportion
    false_positives: int
    searched_scans: int
    #: From the highest threshold to the lowest.
    froc: tuple[FrocPoint, ...]

    def per_scan(self, false_positives: int) -> float:
        return false_positives / max(self.searched_scans, 1)

    def best_within(self, false_positives_a_scan: float) -> FrocPoint | None:
        """The highest threshold that finds the most emboli within a budget, or None if none finds any."""
        within = (
            p for p in self.froc if p.found and self.per_scan(p.false_positives) <= false_positives_a_scan
        )
        return max(within, key=lambda point: point.found, default=None)


class VolumeBand(msgspec.Struct, frozen=True, kw_only=True):
    from_ml: float
    #: None for the last band.
    below_ml: float | None
    sensitivity: Proportion


class ByOverlap(msgspec.Struct, frozen=True, kw_only=True):
    sensitivity: Proportion
    false_positives: int
    #: By occlusion, then by level.
    by_class: dict[Occlusion, dict[Reach, Proportion]]


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    #: By tolerance in mm.
    detection: dict[int, Detection]
    #: At `MAIN_TOLERANCE_MM`.
    by_volume: tuple[VolumeBand, ...]
    by_overlap: ByOverlap
    #: `suspected`, of all scans with emboli: one that could not be assessed is a miss.
    scan_sensitivity: Proportion
    #: `not_detected`, of the scans without emboli that are `not_detected` or `suspected`.
    scan_specificity: Proportion
    #: `not_assessable` or `skipped`, of all scans.
    undecided: Proportion
    #: Over the scans with emboli.
    dice_mean: float | None
    dice_sd: float | None


def pool(scores: Sequence[ScanScore]) -> Summary:
    searched = sum(score.searched for score in scores)
    dice = [score.dice for score in scores if score.dice is not None]
    return Summary(
        detection={mm: _detection([score.matches[mm] for score in scores], searched) for mm in TOLERANCES_MM},
        by_volume=_by_volume([e for score in scores for e in score.matches[MAIN_TOLERANCE_MM].emboli]),
        by_overlap=_by_overlap([score.overlap for score in scores]),
        scan_sensitivity=Proportion.of(s.verdict is Verdict.SUSPECTED for s in scores if s.clot_ml),
        scan_specificity=Proportion.of(
            s.verdict is Verdict.NOT_DETECTED for s in scores if not s.clot_ml and s.verdict in DECIDED
        ),
        undecided=Proportion.of(score.verdict not in DECIDED for score in scores),
        dice_mean=fmean(dice) if dice else None,
        dice_sd=stdev(dice) if len(dice) > 1 else None,
    )


def _detection(matches: Sequence[Match], searched_scans: int) -> Detection:
    emboli = [embolus for match in matches for embolus in match.emboli]
    hits = Counter(embolus.score for embolus in emboli if embolus.score is not None)
    misses = Counter(score for match in matches for score in match.false_scores)
    return Detection(
        sensitivity=Proportion.of(embolus.found for embolus in emboli),
        false_positives=sum(len(match.false_positives) for match in matches),
        searched_scans=searched_scans,
        froc=_froc(hits, misses),
    )


def _froc(hits: Counter[float], misses: Counter[float]) -> tuple[FrocPoint, ...]:
    """One point for each distinct score, since no threshold can part candidates that tie."""
    points, found, false_positives = [], 0, 0
    for threshold in sorted(hits | misses, reverse=True):
        found += hits[threshold]
        false_positives += misses[threshold]
        points.append(FrocPoint(threshold=threshold, found=found, false_positives=false_positives))
    return tuple(points)


def _by_overlap(overlaps: Sequence[Overlap]) -> ByOverlap:
    emboli = [embolus for overlap in overlaps for embolus in overlap.emboli]
    return ByOverlap(
        sensitivity=Proportion.of(embolus.found for embolus in emboli),
        false_positives=sum(overlap.false_positives for overlap in overlaps),
        by_class={
            occlusion: {
                level: Proportion.of(e.found for e in emboli if (e.occlusion, e.level) == (occlusion, level))
                for level in get_args(Reach)
            }
            for occlusion in get_args(Occlusion)
        },
    )


def _by_volume(emboli: Sequence[Embolus]) -> tuple[VolumeBand, ...]:
    return tuple(
        VolumeBand(
            from_ml=low,
            below_ml=high if high < inf else None,
            sensitivity=Proportion.of(embolus.found for embolus in emboli if low <= embolus.volume_ml < high),
        )
        for low, high in pairwise(VOLUME_EDGES_ML)
    )
