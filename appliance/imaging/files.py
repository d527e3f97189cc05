"""Finds the headers in one file on the disk, whatever it turns out to be."""

from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from pydicom.uid import MediaStorageDirectoryStorage

from appliance.imaging import containers, kinds
from appliance.imaging.containers import ContainerError, Member, Source
from appliance.imaging.formats import SIGNATURE_BYTES, Format, identify
from appliance.imaging.header import HEAD_BYTES, Header, describe, fingerprint, unopened
from appliance.imaging.outline import is_dicom, outline

MAX_FILE_BYTES = 4 << 30

_TOO_LARGE = f"a file is past the limit of {MAX_FILE_BYTES >> 30} GiB; send the chest alone"
_WHY_UNOPENED = {
    Format.CONTAINER: "the archive holds another, which was not opened; unpack it and send the files",
    Format.PACKED: "a {} file is not opened; unpack it and send its files",
    Format.IMAGE_FILE: (
        "a NIfTI or NRRD file names no patient, so its result could not be filed; "
        "send the DICOM series, or give the file itself to `clotwatch scan`"
    ),
    Format.OTHER_VOLUME: "a {} file is not read; send the DICOM series",
    Format.UNKNOWN: (
        "a file is large enough to hold a scan, but is neither DICOM nor an archive that is opened; "
        "unpack or decrypt it and send the DICOM files"
    ),
}


def read_headers(path: Path) -> list[Header]:
    """One header for a DICOM file, and one for each in an archive. Damage never raises.

    Any other file that may hold a scan gets one that says why it is not read. Only a file that plainly holds
    none, or is gone, gets no header.
    """
    try:
        if not path.is_file():
            return []
        with path.open("rb") as file:
            head, size = file.read(HEAD_BYTES), path.stat().st_size
            if is_dicom(head):
                fits = size <= MAX_FILE_BYTES
                return _dicom(Source(path), file, head) if fits else [unopened(path, _TOO_LARGE)]
            kind, suffix = identify(path.name, head + file.read(SIGNATURE_BYTES - HEAD_BYTES), size)
        if kind is not Format.CONTAINER:
            return _unread(path, kind, suffix)
        return [header for member in containers.members(path, suffix) for header in _member_headers(member)]
    except ContainerError as error:
        return [unopened(path, str(error))]
    except FileNotFoundError:
        return []
    except OSError as error:
        return (
            [] if identify(path.name, b"", 0)[0] is Format.CLUTTER else [Header(path, denied=error.strerror)]
        )


def _member_headers(member: Member) -> list[Header]:
    path, file = member.source.path, member.open()
    if not is_dicom(head := file.read(HEAD_BYTES)):
        kind, suffix = identify(member.name, head + file.read(SIGNATURE_BYTES - HEAD_BYTES), member.size)
        if member.cut_short and kind is not Format.DAMAGED_SLICE:
            return [unopened(path, containers.DAMAGED)]
        if kind is Format.IMAGE_FILE:
            return [
                unopened(path, "the archive holds a NIfTI or NRRD file, which is not read there; unpack it")
            ]
        return _unread(path, kind, suffix)
    if member.size > MAX_FILE_BYTES:
        return [unopened(path, _TOO_LARGE)]
    return _dicom(member.source, file, head)


def _dicom(source: Source, file: BinaryIO, head: bytes) -> list[Header]:
    found = outline(file)
    if kinds.sop_class(found.elements) == MediaStorageDirectoryStorage:
        return []
    return [describe(source, found, fingerprint(head))]


def _unread(path: Path, kind: Format, suffix: str) -> list[Header]:
    if kind is Format.CLUTTER:
        return []
    if kind is Format.DAMAGED_SLICE:
        return [Header(path)]
    header = unopened(path, _WHY_UNOPENED[kind].format(suffix))
    return [replace(header, image_file=kind is Format.IMAGE_FILE)]
