"""Recognises how a folder of labelled scans is laid out."""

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
            "or a folder with scans/ and masks/"
        )
    return sorted(cases, key=lambda case: case.name)


def _find_public(folder: Path) -> list[Case]:
    paths = sorted(folder.rglob("*"))
    return [case for public_set in PUBLIC_SETS for case in public_set.find(paths)]
