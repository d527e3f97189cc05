"""Decides which cases are scored, and by which model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from appliance.errors import InputError
from engines.model import Manifest
from export.datasets import Case, find_cases


def select_cases(folders: Sequence[Path], names: Sequence[str] = ()) -> list[Case]:
    """The folders' cases: those named, or else all."""
    cases: dict[str, Case] = {}
    for case in (case for folder in folders for case in find_cases(folder)):
        if cases.setdefault(case.name, case) is not case and (not names or case.name in names):
            raise InputError(
                f"two cases are named {case.name}; give each patient once, under a name of their own"
            )
    if unknown := [name for name in names if name not in cases]:
        raise InputError(f"there is no case named {', '.join(unknown)}; choose from {', '.join(cases)}")
    return [case for case in cases.values() if not names or case.name in names]


def choose_model(case: Case, manifests: Mapping[str, Manifest], *, include_trained: bool) -> str | None:
    """The first model that never saw the case. If all did: None, or with `include_trained` the first."""
    unseen = (model for model, manifest in manifests.items() if case.name not in manifest.training_cases)
    return next(unseen, next(iter(manifests)) if include_trained else None)
