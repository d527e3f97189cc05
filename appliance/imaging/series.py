"""Sorts files into series."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from appliance.errors import InputError
from appliance.imaging.header import Header, read_header


@dataclass(frozen=True)
class Series:
    key: str
    study_uid: str
    series_uid: str
    accession: str
    slices: int
    files: tuple[Path, ...]
    phantom: bool


def group_series(headers: Iterable[Header]) -> list[Series]:
    groups = defaultdict(list)
    for h in headers:
        groups[
            sha256(repr((h.study_uid, h.series_uid, h.frame_of_reference)).encode()).hexdigest()[:32]
        ].append(h)
    return [
        Series(
            k, g[0].study_uid, g[0].series_uid, g[0].accession, len(g), tuple(h.path for h in g), g[0].phantom
        )
        for k, g in groups.items()
    ]


def find_series(paths: Iterable[Path]) -> list[Series]:
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    found = group_series(filter(None, map(read_header, files)))
    if not found:
        raise InputError("no DICOM files were found; give a folder that holds a CT series")
    return found
