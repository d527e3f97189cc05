"""Sorts files into series."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from appliance.domain.identity import is_unique
from appliance.errors import InputError
from appliance.imaging.completeness import is_proven_whole
from appliance.imaging.files import read_headers
from appliance.imaging.header import Header
from appliance.imaging.identity import digest
from appliance.imaging.scattered import join_scattered
from appliance.imaging.study import Study
from appliance.imaging.volume import FEW_SLICES, MAX_SLICE_MM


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
    #: Why its files cannot be trusted to be one scan, if they cannot.
    unusable: str | None = None
    #: Whether it is a NIfTI or NRRD file that is to be read. The inbox reads none, as they name no patient.
    image_file: bool = False

    @property
    def study(self) -> Study:
        """Whole slices come first among the headers."""
        return self.headers[0].study

    @property
    def study_key(self) -> str:
        """Shared by the series of one study of one patient. Without a unique UID, each stands alone."""
        patient = [self.study.text["PatientID"], self.study.patient_name, self.study.text["PatientBirthDate"]]
        return digest(self.study_uid, patient) if is_unique(self.study_uid) else self.key

    @cached_property
    def proven_whole(self) -> bool:
        """Whether its files themselves show that no more will come, so that nothing need wait for them."""
        return is_proven_whole(self.headers)

    @property
    def rank(self) -> tuple[int, ...]:
        """Of a study's series, the one that is likeliest to be its best angiogram has the lowest."""
        first, traits = self.headers[0], self.headers[0].traits
        few = not first.slices or self.slices < FEW_SLICES
        thick = any((image.thickness_mm or 0) > MAX_SLICE_MM for image in first.slices[:1])
        return few, thick, bool(traits.described_as), traits.derived, traits.sharp, -self.slices


def find_series(paths: Iterable[Path]) -> list[Series]:
    """Every series in the given files and folders. Each NIfTI or NRRD file is one."""
    paths = list(paths)
    files = list(dict.fromkeys(file for path in paths for file in _walk(path)))
    if headers := [header for file in files for header in read_headers(file)]:
        return [_as_image_file(s) if s.headers[0].image_file else s for s in group_series(headers)]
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
    joined = join_scattered(stacks)
    groups = defaultdict(list, {key: list(stack.headers) for key, stack in joined.items()})
    folders = {key: {header.path.parent for header in group} for key, group in groups.items() if strays}
    for stray in strays:
        homes = [key for key in joined if _may_belong(stray, groups[key][0], folders[key])]
        for key in homes or [stray.key or _orphan_key(stray)]:
            groups[key].append(stray)
    return [
        _series(key, group, joined[key].doubt if key in joined else None) for key, group in groups.items()
    ]


def _as_image_file(series: Series) -> Series:
    from appliance.imaging.image_files import count_slices  # nibabel is slow to load.

    return replace(series, slices=count_slices(series.files[0]), image_file=True)


def _may_belong(stray: Header, member: Header, folders: set[Path]) -> bool:
    if stray.family not in (None, member.family) or stray.series_uid not in ("", member.series_uid):
        return False
    return is_unique(stray.series_uid) or stray.path.parent in folders


def _orphan_key(stray: Header) -> str:
    return digest(stray.series_uid if is_unique(stray.series_uid) else str(stray.path.parent.absolute()))


def _series(key: str, group: list[Header], doubt: str | None) -> Series:
    headers = sorted(group, key=lambda header: (not header.slices, not header.whole))
    first = headers[0]
    positions = {tuple(round(mm, 2) for mm in s.position_lps) for header in headers for s in header.slices}
    return Series(
        key,
        # A UID that each file has for itself names no study or series, and changes as files arrive.
        _only({header.study_uid for header in headers if header.slices}, first.study_uid),
        _only({header.series_uid for header in headers if header.slices}, first.series_uid),
        first.accession,
        slices=len(positions) or len(headers),
        files=tuple(dict.fromkeys(header.path for header in headers)),
        phantom=first.phantom,
        headers=tuple(headers),
        unusable=doubt,
    )


def _only(uids: set[str], uid: str) -> str:
    return uid if len(uids) <= 1 else ""


def _walk(path: Path) -> Iterator[Path]:
    """Keeps its own list of folders, since `os.walk` recurses and folders may be nested without end."""
    try:
        if not path.is_dir():
            path.stat()
            if path.is_file():
                path.open("rb").close()
            yield path.absolute()
            return
        folders = [path.absolute()]
        while folders:
            with os.scandir(folders.pop()) as entries:
                found = [(Path(entry.path), entry.is_dir(follow_symlinks=False)) for entry in entries]
            folders += [inner for inner, is_folder in found if is_folder]
            yield from (inner for inner, is_folder in found if not is_folder)
    except OSError as error:
        _refuse(error)


def _refuse(error: OSError) -> NoReturn:
    cause = "does not exist" if isinstance(error, FileNotFoundError) else f"cannot be read ({error.strerror})"
    raise InputError(f"{error.filename} {cause}; check the path and its permissions") from error
