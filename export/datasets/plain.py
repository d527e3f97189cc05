"""The layout for one's own data: `scans/NAME`, with `masks/NAME` for each scan that has emboli."""

from functools import partial
from pathlib import Path

from appliance.errors import InputError
from appliance.imaging.formats import IMAGE_FILE_SUFFIXES
from appliance.imaging.image_files import image_name
from export.datasets.case import Case
from export.datasets.scans import read_pair


def find_plain(folder: Path) -> list[Case]:
    if not (folder / "scans").is_dir():
        return []
    scans, masks = _by_name(folder / "scans"), _by_name(folder / "masks")
    if not masks:
        raise InputError(
            f"{folder} has no masks in masks/, so every scan would count as free of emboli; put them there, "
            "or if that is right, give one scan a mask of zeros"
        )
    # A misspelt mask would turn a scan with emboli into one without.
    for name in sorted(masks.keys() - scans.keys()):
        raise InputError(f"{masks[name]} has no scan named {name} in {folder / 'scans'}; rename or remove it")
    credit = folder / "credit.txt"
    line = " ".join(credit.read_text("utf-8", errors="replace").split()) if credit.is_file() else ""
    pairs = {name: (scan, masks.get(name)) for name, scan in scans.items()}
    return [
        Case(name, line, partial(read_pair, *pair), tuple(filter(None, pair))) for name, pair in pairs.items()
    ]


def _by_name(folder: Path) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        name = path.name if path.is_dir() else image_name(path)
        if name is None:
            raise InputError(
                f"{path} is not a folder or a {', '.join(IMAGE_FILE_SUFFIXES)} file; convert or remove it"
            )
        if paths.setdefault(name, path) != path:
            raise InputError(f"{paths[name]} and {path} have the same name; remove one")
    return paths
