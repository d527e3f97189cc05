"""Scores a run's folds on the patients that they left out, and takes the operating point from that."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Self

import msgspec
from scipy.special import expit, logit

from appliance.analysis.stages import Progress
from appliance.pipeline import open_analyser
from export.evaluation.matching import MAIN_TOLERANCE_MM
from export.evaluation.pooling import Detection, FrocPoint, pool
from export.evaluation.scoring import ScanScore, score_scan
from export.pack import load_scan
from export.training.run import training_device
from export.training.trials import as_acquired, with_synthetic_clots

VALIDATION_NAME = "validation.json"
FALSE_POSITIVES_A_SCAN = 0.2
#: A few patients say little about a rate this low, so synthetic scenes of them make up this many scans.
ENOUGH_SCANS = 40
MOST_SCENES_A_PATIENT = 4
#: The operating point stays in this range, whatever a few scans suggest.
LOWEST, HIGHEST = 0.5, 0.995


class Tally(msgspec.Struct, frozen=True, kw_only=True):
    """At the operating point."""

    scans: int
    emboli: int
    found: int
    false_positives: int
    froc: tuple[FrocPoint, ...]

    @classmethod
    def of(cls, detection: Detection, operating_point: float) -> Self:
        reported = [point for point in detection.froc if point.threshold >= operating_point]
        return cls(
            scans=detection.searched_scans,
            emboli=detection.sensitivity.total,
            found=max((point.found for point in reported), default=0),
            false_positives=max((point.false_positives for point in reported), default=0),
            froc=detection.froc,
        )


class Validation(msgspec.Struct, frozen=True, kw_only=True):
    operating_point: float
    real: Tally
    synthetic: Tally


def validate(left_out: Mapping[Path, Sequence[Path]], on_progress: Progress) -> Validation:
    """`left_out` gives, for each fold's model folder, the packed scans that it has not seen."""
    patients = sum(map(len, left_out.values()))
    scenes = min(max(ENOUGH_SCANS // patients - 1, 0), MOST_SCENES_A_PATIENT)
    real, synthetic = [], []
    for model, files in left_out.items():
        for as_it_is, *with_clots in _score(model, files, scenes):
            real.append(as_it_is)
            synthetic += with_clots
            on_progress("validation", len(real), patients)
    both, *each = (pool(s).detection[MAIN_TOLERANCE_MM] for s in ([*real, *synthetic], real, synthetic))
    point = choose_operating_point(both)
    return Validation(
        operating_point=point, real=Tally.of(each[0], point), synthetic=Tally.of(each[1], point)
    )


def choose_operating_point(detection: Detection) -> float:
    """Midway between the lowest score that keeps to the budget of false positives and the next."""
    within = [p for p in detection.froc if detection.per_scan(p.false_positives) <= FALSE_POSITIVES_A_SCAN]
    if len(within) == len(detection.froc):
        return LOWEST
    around = (detection.froc[len(within)].threshold, within[-1].threshold if within else HIGHEST)
    return round(float(expit(sum(logit(min(max(score, LOWEST), HIGHEST)) for score in around) / 2)), 4)


def read_validation(run: Path) -> Validation | None:
    path = run / VALIDATION_NAME
    return msgspec.json.decode(path.read_bytes(), type=Validation) if path.exists() else None


def write_validation(validation: Validation, run: Path) -> None:
    (run / VALIDATION_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(validation)) + b"\n")


def _score(model: Path, files: Sequence[Path], scenes: int) -> Iterator[list[ScanScore]]:
    """For each patient, the score of the scan itself and then those of its synthetic scenes."""
    with open_analyser(model) as analyser:
        for packed in map(load_scan, files):
            assert packed.chest is not None
            with_clots = with_synthetic_clots(
                packed.chest, 0 if packed.chest.clot.any() else scenes, training_device()
            )
            scans = chain([as_acquired(packed.chest)], with_clots)
            yield [score_scan(packed.name, scan, analyser.examine(scan.volume)) for scan in scans]
