"""Sorts files into series."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from appliance.domain.identity import is_unique
from appliance.errors import InputError
from appliance.imaging.header import Header, read_headers
from appliance.imaging.identity import digest
from appliance.imaging.study import Study
from appliance.imaging.volume import MAX_SLICE_MM

#: Fewer are a localizer or bolus tracking, or a transfer that has only begun.
FEW_SLICES = 20


@dataclass(frozen=True)
class Series:
    #: Hex digits that name the series, however much of it has arrived. Unreadable files go by their place.
    key: str
    study_uid: str
    series_uid: str
    accession: str
    #: The number of distinct slice positions or, if there is none, of files.
    slices: int
    files: tuple[Path, ...]
    phantom: bool
    headers: tuple[Header, ...] = field(default=(), repr=False)

    @property
    def study(self) -> Study:
        """Whole slices come first among the headers."""
        return self.headers[0].study

    @property
    def study_key(self) -> str:
        """Shared by the series of one study of one patient. Without a unique UID, each stands alone."""
        patient = [self.study.text["PatientID"], self.study.patient_name, self.study.text["PatientBirthDate"]]
        return digest(self.study_uid, patient) if is_unique(self.study_uid) else self.key

    @property
    def rank(self) -> tuple[bool, bool, bool, int]:
        """Of a study's series, the one that is likeliest to be its best angiogram has the lowest."""
        first = self.headers[0]
        thick = any((image.thickness_mm or 0) > MAX_SLICE_MM for image in first.slices[:1])
        return not first.slices or self.slices < FEW_SLICES, thick, first.sharp, -self.slices


def find_series(paths: Iterable[Path]) -> list[Series]:
    """Every series in the given files and folders."""
    paths = list(paths)
    files = list(dict.fromkeys(file for path in paths for file in _walk(path)))
    if headers := [header for file in files for header in read_headers(file)]:
        return group_series(headers)
    raise InputError(f"no DICOM files were found in {', '.join(map(str, paths))}; give a CT series' folder")


def group_series(headers: Iterable[Header]) -> list[Series]:
    """Sort headers into series. A damaged file joins every series that it may belong to."""
    stacks: dict[str, list[Header]] = defaultdict(list)
    strays: list[Header] = []
    for header in sorted(headers, key=lambda header: str(header.path)):
        if header.key and (header.slices or (not header.refusal and header.unplaced)):
            stacks[header.key].append(header)
        else:
            strays.append(header)
    groups = defaultdict(list, {key: list(stack) for key, stack in stacks.items()})
    folders = {key: {header.path.parent for header in stack} for key, stack in stacks.items() if strays}
    for stray in strays:
        homes = [key for key, stack in stacks.items() if _may_belong(stray, stack[0], folders[key])]
        for key in homes or [stray.key or _orphan_key(stray)]:
            groups[key].append(stray)
    return [_series(key, group) for key, group in groups.items()]


def _may_belong(stray: Header, member: Header, folders: set[Path]) -> bool:
    if stray.family not in (None, member.family) or stray.series_uid not in ("", member.series_uid):
        return False
    return is_unique(stray.series_uid) or stray.path.parent in folders


def _orphan_key(stray: Header) -> str:
    return digest(stray.series_uid if is_unique(stray.series_uid) else str(stray.path.parent.absolute()))


def _series(key: str, group: list[Header]) -> Series:
    headers = sorted(group, key=lambda header: (not header.slices, not header.whole))
    first = headers[0]
    positions = {tuple(round(mm, 2) for mm in s.position_lps) for header in headers for s in header.slices}
    return Series(
        key,
        first.study_uid,
        first.series_uid,
        first.accession,
        slices=len(positions) or len(headers),
        files=tuple(dict.fromkeys(header.path for header in headers)),
        phantom=first.phantom,
        headers=tuple(headers),
    )


def _walk(path: Path) -> Iterator[Path]:
    try:
        path.stat()
        if path.is_file():
            path.open("rb").close()
    except OSError as error:
        _refuse(error)
    if not path.is_dir():
        yield path.absolute()
    for folder, _, names in os.walk(path.absolute(), onerror=_refuse) if path.is_dir() else ():
        yield from (Path(folder, name) for name in names)


def _refuse(error: OSError) -> NoReturn:
    cause = "does not exist" if isinstance(error, FileNotFoundError) else f"cannot be read ({error.strerror})"
    raise InputError(f"{error.filename} {cause}; check the path and its permissions") from error
