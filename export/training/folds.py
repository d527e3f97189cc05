"""Cross-validation: each fold is a run of its own that leaves some of the patients out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from appliance.errors import InputError
from export.pack import load_scan
from export.training.plan import Plan, is_run


@dataclass(frozen=True)
class CaseFacts:
    name: str
    credit: str
    #: Whether it is a real chest with opacified arteries, on which a detector can be validated.
    is_patient: bool
    has_clot: bool
    slice_mm: float

    @classmethod
    def read(cls, file: Path) -> Self:
        scan = load_scan(file)
        if scan.chest is None or scan.phantom:
            return cls(file.stem, scan.credit, is_patient=False, has_clot=False, slice_mm=0)
        return cls(file.stem, scan.credit, True, bool(scan.chest.clot.any()), scan.chest.slice_mm)


def deal(cases: Sequence[CaseFacts], folds: int, named: Collection[str]) -> tuple[tuple[str, ...], ...]:
    """What each fold leaves out: an even share of the patients with emboli, and of each slice thickness.

    All patients are dealt, or only those that are `named`. One patient alone cannot be left out.
    """
    patients = [case for case in cases if case.is_patient]
    if unknown := sorted(set(named) - {case.name for case in patients}):
        raise InputError(f"there is no chest with contrast named {unknown[0]}; check --validate-on")
    dealt = sorted(
        (case for case in patients if case.name in named or not named),
        key=lambda case: (case.has_clot, case.slice_mm, case.name),
    )
    hands = (tuple(sorted(case.name for case in dealt[first::folds])) for first in range(folds))
    return tuple(hand for hand in hands if 0 < len(hand) < len(patients))


def fold_folders(run: Path, plan: Plan) -> list[Path]:
    return [run / f"fold-{number}" for number in range(1, len(plan.folds) + 1)]


def fold_plans(run: Path, plan: Plan, cases: Sequence[CaseFacts]) -> dict[Path, Plan]:
    """By folder. A fold goes on from the same fold of an earlier run, and is scored on what neither saw."""
    plans = {}
    for folder, left_out in zip(fold_folders(run, plan), plan.folds, strict=True):
        earlier = plan.start_from and str(Path(plan.start_from) / folder.name)
        kept = [case for case in cases if case.name not in left_out]
        fold = replace(
            plan,
            cases=tuple(case.name for case in kept),
            folds=(),
            start_from=earlier if is_run(earlier) else plan.start_from,
        ).crediting(case.credit for case in kept)
        plans[folder] = replace(fold, left_out=tuple(sorted(set(left_out) - set(fold.seen_cases))))
    return plans
