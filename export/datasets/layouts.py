"""Recognises how a folder of labelled scans is laid out."""

from collections.abc import Sequence
from pathlib import Path

from appliance.errors import InputError
from export.datasets.case import Case
from export.datasets.plain import find_plain
from export.datasets.public import PUBLIC_SETS


def find_cases(folder: Path) -> list[Case]:
    """The folder's cases in the order of their names. No image is read until a case is loaded."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; give one that holds labelled scans")
    cases = find_plain(folder) or _find_public(folder)
    if not cases:
        raise InputError(
            f"{folder} holds no labelled scans; give FUMPE, CAD-PE or READ as downloaded, "
            "a folder with scans/ and masks/, or a PACS export with --labels"
        )
    return sorted(cases, key=lambda case: case.name)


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


def _find_public(folder: Path) -> list[Case]:
    paths = sorted(folder.rglob("*"))
    return [case for public_set in PUBLIC_SETS for case in public_set.find(paths)]
