"""Lists the studies of a PACS export. Their headers wait on the disk, so that memory does not grow."""

import os
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import IO

from appliance.analysis.stages import Progress
from appliance.errors import InputError
from appliance.imaging import containers
from appliance.imaging.files import read_headers
from appliance.imaging.header import Header
from appliance.imaging.series import Series, group_series

#: The files of a folder are grouped this many at a time, since one folder may hold the whole export.
_BATCH = 4000


@dataclass(eq=False)
class ExportedStudy:
    study_uid: str
    accession: str
    #: The folder or archive of its first file, from the top of the export.
    place: PurePath
    #: Every folder and archive that any of its files lies in or under, from the top of the export.
    folders: set[PurePath] = field(default_factory=set)
    #: Whether any of its files is DICOM that could be read.
    readable: bool = False
    #: Where its headers lie in the inventory's file.
    offsets: list[int] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.accession} in {self.place}" if self.accession else str(self.place)


class Inventory:
    """`spool` is an empty temporary file that nothing else can write to."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._studies: dict[str, ExportedStudy] = {}
        #: The files and folders that may hold a scan and could not be read, each with the cause.
        self.unread: list[str] = []

    @property
    def studies(self) -> list[ExportedStudy]:
        return list(self._studies.values())

    def add(self, top: Path, ignored: Sequence[Path], on_progress: Progress) -> None:
        """Reads the header of every file under `top`, but for what is `ignored`."""
        if not top.exists():
            raise InputError(f"{top} does not exist; give the folder or archive that holds the studies")
        top, skipped = top.resolve(), {path.resolve() for path in ignored}
        total, done = sum(len(files) for files in _walk(top, skipped, [])), 0
        for files in _walk(top, skipped, self.unread):
            headers: list[Header] = []
            for file in files:
                on_progress("files", done, total)
                headers += read_headers(file)
                done += 1
                if len(headers) >= _BATCH:
                    self._file(headers, top)
                    headers = []
            self._file(headers, top)

    def series_of(self, study: ExportedStudy) -> list[Series]:
        """The most suitable first, as the service takes them."""
        headers: dict[Header, None] = {}
        for offset in study.offsets:
            self._spool.seek(offset)
            headers |= dict.fromkeys(pickle.load(self._spool))
        return sorted(group_series(headers), key=lambda series: series.rank)

    def _file(self, headers: list[Header], top: Path) -> None:
        inner_folders = _folders_in_archives(headers)
        for series in group_series(headers):
            first = series.headers[0]
            places = sorted({_place(header, top, inner_folders) for header in series.headers})
            study = self._studies.setdefault(
                series.study_key, ExportedStudy(series.study_uid, series.accession, places[0])
            )
            study.accession = study.accession or series.accession
            study.folders.update(folder for place in places for folder in (place, *place.parents[:-1]))
            study.readable |= any(header.whole for header in series.headers)
            study.offsets.append(self._spool.seek(0, os.SEEK_END))
            pickle.dump(series.headers, self._spool)
            if cause := first.unopened or first.denied:
                self.unread.append(f"{first.path.relative_to(top.parent)}: {cause}")


def _walk(top: Path, skipped: set[Path], unread: list[str]) -> Iterator[list[Path]]:
    """The files of each folder in turn. Links are followed, as a sample of studies is often made of them."""
    folders, seen = [top] if top.is_dir() else [], set(skipped)
    yield [] if folders else [top]
    while folders:
        folder = folders.pop()
        try:
            if (real := folder.resolve()) in seen:
                continue
            seen.add(real)
            with os.scandir(folder) as entries:
                found = sorted((entry.name, entry.is_dir()) for entry in entries)
        except OSError as error:
            unread.append(f"{folder.relative_to(top.parent)}: {error.strerror}")
            continue
        folders += [folder / name for name, is_folder in reversed(found) if is_folder]
        yield [path for name, is_folder in found if not is_folder and (path := folder / name) not in skipped]


def _source(header: Header) -> containers.Source | None:
    return header.slices[0].pixels.source if header.slices else None


def _folders_in_archives(headers: Iterable[Header]) -> dict[containers.Source, PurePath]:
    sources = (source for source in map(_source, headers) if source and source.member is not None)
    folders = {}
    for path, packing in {(source.path, source.packing) for source in sources}:
        with suppress(containers.ContainerError, OSError):
            for member in containers.members(path, packing):
                folders[member.source] = PurePath(member.name.replace("\\", "/").lstrip("/")).parent
    return folders


def _place(header: Header, top: Path, inner_folders: dict[containers.Source, PurePath]) -> PurePath:
    """The folder that a file lies in. An archive counts as a folder."""
    path, source = header.path.relative_to(top.parent), _source(header)
    if source in inner_folders:
        return path / inner_folders[source]
    return path if header.unopened or header.path == top else path.parent
