"""Finds the files that hold anything of one patient.

A DICOM file is judged by its Patient ID alone. Any other is judged by whether it mentions the patient.
"""

import re
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from appliance.domain.identity import Patient, is_unique
from appliance.imaging import containers
from appliance.imaging.formats import SIGNATURE_BYTES, Format, identify
from appliance.imaging.outline import is_dicom, outline
from appliance.imaging.study import Study
from appliance.intake.listing import Version, list_files
from appliance.ledger.erasure import PatientSeries

#: The most of any one file that is searched. A DICOM file names its patient long before that.
SEARCHED_BYTES = 64 << 20
#: A shorter ID, or one of fewer digits alone, turns up in other files by chance.
_LEAST_ID_CHARACTERS, _LEAST_ID_DIGITS = 4, 7


class Whose(Enum):
    THEIRS = auto()
    OTHERS = auto()
    #: It is no scan, and mentions both this patient and another, as a worklist does.
    MIXED = auto()
    #: An archive that holds files of this patient and of others.
    SHARED = auto()
    #: An archive that cannot be opened.
    CLOSED = auto()
    NOBODY = auto()


@dataclass
class Searcher:
    """It learns the patient's names and UIDs from the ledger's rows, and from each file of theirs."""

    patient_id: str
    issuer: str | None
    series: Sequence[PatientSeries] = ()
    other_ids: Set[str] = frozenset()
    #: The identities that it has met under the ID.
    patients: set[Patient] = field(default_factory=set)
    _study_uids: set[str] = field(default_factory=set)
    _scans: dict[tuple[Path, Version], Whose] = field(default_factory=dict)

    def learn(self, series: Sequence[PatientSeries], other_ids: Set[str]) -> None:
        self.series, self.other_ids = series, other_ids - {self.patient_id}
        for own in (each for each in series if each.patient.id == self.patient_id):
            self.patients.add(own.patient)
            self._study_uids.add(own.study_uid)

    def search(self, root: Path, files: dict[str, Version] | None = None) -> dict[Path, Whose]:
        """Judges the files under a folder. Scans are read once, however often it is called."""
        if files is None:
            files, fault = list_files(root)
            if fault and not isinstance(fault, FileNotFoundError):
                raise fault
        found = {}
        # Scans go first, as they teach the names by which other files are known.
        for path, version in sorted(((Path(name), v) for name, v in files.items()), key=_scans_first):
            with suppress(FileNotFoundError):
                found[path] = self._scans.get((path, version)) or self._judge(path, root, version)
        return found

    def others_in(self, path: Path) -> Iterator[tuple[str, bytes]]:
        """The name and content of each file in a shared archive that holds nothing of the patient."""
        for member in containers.members(path, packing_of(path) or ""):
            content = member.open().read()
            if self._whose(member.name, BytesIO(content)) in (Whose.OTHERS, Whose.NOBODY):
                yield member.name, content

    def mentions(self, text: str) -> bool:
        """Whether the text has the ID, a study's UID, or both the family and the given name."""
        text = text.casefold()
        names = (re.split(r"[\^ ]+", script)[:2] for p in self.patients for script in p.name.split("="))
        return (
            _has_id(text, self.patient_id)
            or any(is_unique(uid) and _has_word(text, uid) for uid in self._study_uids)
            or any(_has_name(text, *name) for name in names if len(name) == 2 and all(name))
        )

    def _judge(self, path: Path, root: Path, version: Version) -> Whose:
        name = str(path.relative_to(root))
        if (packing := packing_of(path)) is None:
            with path.open("rb") as file:
                whose = self._whose(name, file)
        else:
            whose = self._whose_archive(path, name, packing)
        if whose in (Whose.THEIRS, Whose.OTHERS, Whose.SHARED):
            self._scans[path, version] = whose
        return whose

    def _whose_archive(self, path: Path, name: str, packing: str) -> Whose:
        found, closed = set(), not packing
        try:
            for member in containers.members(path, packing) if packing else ():
                found.add(self._whose(member.name, member.open()))
        except containers.ContainerError:
            closed = True
        if closed and Whose.OTHERS not in found:
            with path.open("rb") as file:
                found.add(self._whose(name, file))
        if not found & {Whose.THEIRS, Whose.MIXED}:
            return Whose.CLOSED if closed else Whose.OTHERS if Whose.OTHERS in found else Whose.NOBODY
        if Whose.OTHERS in found:
            return Whose.MIXED if closed else Whose.SHARED
        return Whose.THEIRS

    def _whose(self, name: str, file: BinaryIO) -> Whose:
        content = file.read(1 << 16)
        if is_dicom(content):
            elements = outline(BytesIO(content)).elements
            if not elements.raw("SeriesInstanceUID"):
                content += file.read(SEARCHED_BYTES)
                elements = outline(BytesIO(content)).elements
            patient = Study.of(elements).patient
            if patient.id or elements.raw("SeriesInstanceUID"):
                return self._whose_scan(
                    patient, *map(elements.code, ("StudyInstanceUID", "SeriesInstanceUID"))
                )
        else:
            content += file.read(SEARCHED_BYTES)
        text = f"{name} {content.decode(errors='replace')}"
        if not self.mentions(text):
            return Whose.NOBODY
        words = set(re.findall(r"[\w.-]+", text)) | set(re.findall(r"[^\W_]+", text))
        shared = any(map(_is_distinctive, words & self.other_ids))
        # A DICOMDIR only lists the files beside it.
        return Whose.MIXED if shared and not is_dicom(content) else Whose.THEIRS

    def _whose_scan(self, patient: Patient, study_uid: str, series_uid: str) -> Whose:
        if patient.id == self.patient_id and self.issuer in (None, patient.issuer):
            self.patients.add(patient)
            self._study_uids.add(study_uid)
            return Whose.THEIRS
        misfiled = any(
            (each.study_uid, each.series_uid) == (study_uid, series_uid) and each.patient.is_same(patient)
            for each in self.series
            if each.patient.id != self.patient_id
        )
        return Whose.THEIRS if misfiled else Whose.OTHERS


def packing_of(path: Path) -> str | None:
    """An archive's usual suffix. It is empty for a kind that is not opened, and None for any other file."""
    with path.open("rb") as file:
        head = file.read(SIGNATURE_BYTES)
    kind, suffix = identify(path.name, head, path.stat().st_size)
    if is_dicom(head) or kind not in (Format.CONTAINER, Format.PACKED):
        return None
    return suffix if kind is Format.CONTAINER else ""


def _scans_first(item: tuple[Path, Version]) -> int:
    """A scan's files are larger than the notes that come with them."""
    return -item[1].size


def _has_id(text: str, patient_id: str) -> bool:
    return _is_distinctive(patient_id) and _has_word(text, patient_id)


def _is_distinctive(patient_id: str) -> bool:
    return len(patient_id) >= (_LEAST_ID_DIGITS if patient_id.isdecimal() else _LEAST_ID_CHARACTERS)


def _has_word(text: str, word: str) -> bool:
    word = word.casefold()
    return word in text and bool(re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_]|[.-]\d)", text))


def _has_name(text: str, family: str, given: str) -> bool:
    one, other = re.escape(family.casefold()), re.escape(given.casefold())
    pattern = rf"(?<![^\W_])({one}[\W_]{{0,3}}{other}|{other}[\W_]{{0,3}}{one})(?![^\W_])"
    return family.casefold() in text and bool(re.search(pattern, text))
