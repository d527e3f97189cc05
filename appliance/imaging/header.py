"""What grouping and stacking need to know about one file."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import IO, BinaryIO, cast

from pydicom.uid import MediaStorageDirectoryStorage

from appliance.imaging import identity, kinds, zips
from appliance.imaging.elements import MAGIC, PREAMBLE_BYTES, Elements, Outline, outline
from appliance.imaging.slices import MAX_TILT_DEGREES, PixelData, Slice, frames_of, place
from appliance.imaging.study import Study

PHANTOM_MODEL = f"{kinds.MANUFACTURER} phantom"
#: The start of a file, which is enough to tell what it is and whether it was replaced.
HEAD_BYTES = 8192
MAX_FILE_BYTES = 4 << 30

_DICOM_SUFFIXES = {".dcm", ".dicom", ".dic", ".ima"}
#: Without a preamble, a file opens with an early element of group 2 or group 8.
_BARE_DATASET = re.compile(rb"[\x02\x08]\0[\0-\x20]\0([A-Z]{2}|.\0\0\0)", re.DOTALL)
#: Text, JPEG, PNG, zip, and the resource forks that macOS leaves beside each file.
_FOREIGN = re.compile(rb"[\t\n\r -~]+\Z|\xff\xd8\xff|\x89PNG|PK\x03\x04|\0\x05\x16\x07")


@dataclass(frozen=True, slots=True)
class Header:
    #: The file, or the zip archive that holds it.
    path: Path
    #: False for a file that is cut short, which may only mean that it is still being written.
    whole: bool = False
    #: The key of the file's series; None if the file breaks off before it has said enough.
    key: str | None = None
    family: str | None = None
    study_uid: str = ""
    series_uid: str = ""
    instance_uid: str = ""
    accession: str = ""
    phantom: bool = False
    #: Whether other patients' files may bear all the same UIDs.
    anonymous: bool = False
    #: What the file is, if it holds nothing that could be a slice of an angiogram.
    refusal: str | None = None
    slices: tuple[Slice, ...] = ()
    #: How many of its images do not say where they lie.
    unplaced: int = 0
    mentions_tracking: bool = False
    study: Study = field(default_factory=Study)
    #: The scanner's station name, or else its model.
    scanner: str = ""
    #: Whether its kernel is one for lung or bone, under which noise drowns small clots.
    sharp: bool = False
    #: Why a file that may hold a scan was not opened. It stands as a series of its own.
    unopened: str | None = None
    #: What the system said, if it would not let the file be read.
    denied: str | None = None


def read_headers(path: Path) -> list[Header]:
    """One for a DICOM file, one for each in a zip, and none for what is plainly neither, or is gone.

    Damage never raises.
    """
    try:
        if not path.is_file():
            return []
        with path.open("rb") as file:
            if not zips.is_zip(path, file.read(4)):
                return list(_read(file, path.stat().st_size, path))
        return _read_zip(path)
    except FileNotFoundError:
        return []
    except OSError as error:
        return [Header(path, denied=error.strerror)] if _was_dicom(b"", path) else []


def _read_zip(path: Path) -> list[Header]:
    headers: list[Header] = []
    try:
        archive = zips.open_zip(path)
        if excess := zips.past_limits(archive):
            return [_unopened(path, f"the zip archive {excess}; send one study at a time")]
        for member in (member for member in archive.infolist() if not member.is_dir()):
            with archive.open(member) as file:
                headers += _read(file, member.file_size, path, member.filename)
    except (*zips.FAULTS, OSError):
        return [_unopened(path, "the zip archive is cut short, damaged or encrypted; send its files instead")]
    return headers


def _read(file: IO[bytes], size: int, path: Path, member: str = "") -> Iterator[Header]:
    file.seek(0)
    head = file.read(HEAD_BYTES)
    if member and zips.is_zip(Path(member), head):
        yield _unopened(path, "the zip archive holds another, which was not opened; send that one by itself")
    elif not _is_dicom(head):
        if _was_dicom(head, Path(member) if member else path):
            yield Header(path)
    elif size > MAX_FILE_BYTES:
        yield _unopened(path, f"a file is past the limit of {MAX_FILE_BYTES >> 30} GiB; send the chest alone")
    else:
        # Seeking back in a zip's member would inflate it anew each time.
        found = outline(BytesIO(head + file.read()) if member else cast(BinaryIO, file))
        if kinds.sop_class(found.elements) != MediaStorageDirectoryStorage:
            yield _describe(path, member, found, fingerprint(head))


def _unopened(path: Path, why: str) -> Header:
    key = identity.digest(str(path.absolute()))
    return Header(path, key=key, family=key, unopened=why)


def fingerprint(content: bytes) -> int:
    return zlib.crc32(content[:HEAD_BYTES])


def _is_dicom(head: bytes) -> bool:
    return head.startswith(MAGIC, PREAMBLE_BYTES) or bool(_BARE_DATASET.match(head))


def _was_dicom(head: bytes, path: Path) -> bool:
    """Whether a file without DICOM's signature may be a slice that has lost it."""
    if path.suffix.lower() in _DICOM_SUFFIXES:
        return not _FOREIGN.match(head)
    # Slices are numbered; the empty files that mark or lock a folder are not.
    numbered = bool(re.search(r"\d", path.name)) and not path.suffix[1:].isalpha()
    return numbered and MAGIC.startswith(head.lstrip(b"\0"))


def _describe(path: Path, member: str, found: Outline, checksum: int) -> Header:
    file = found.elements
    header = Header(
        path,
        study_uid=file.code("StudyInstanceUID"),
        series_uid=file.code("SeriesInstanceUID"),
        instance_uid=file.code("SOPInstanceUID") or file.code("MediaStorageSOPInstanceUID"),
        accession=file.text("AccessionNumber"),
        phantom=file.code("ManufacturerModelName") == PHANTOM_MODEL,
        anonymous=identity.is_anonymous(file),
        refusal=kinds.object_refusal(file),
        mentions_tracking=kinds.mentions_tracking(file),
        study=Study.of(file),
        scanner=file.text("StationName") or file.text("ManufacturerModelName"),
        sharp=kinds.is_sharp(file),
    )
    if header.refusal and (found.whole or found.pixel_offset):
        return _identified(header, found, file)
    if found.pixel_offset:
        # Functional groups are parsed only now, and may be malformed in any way.
        with suppress(Exception):
            return _with_slices(
                header, found, _pixel_data(header, member, found, found.pixel_offset, checksum)
            )
    return header


def _identified(header: Header, found: Outline, image: Elements) -> Header:
    file = found.elements
    return replace(
        header, whole=found.whole, key=identity.series_key(file, image), family=identity.family(file)
    )


def _with_slices(header: Header, found: Outline, pixels: PixelData) -> Header:
    images = list(frames_of(found.elements))
    slices, refusals = [], []
    for frame, image in enumerate(images):
        placed = place(image, pixels, frame)
        if refusal := kinds.image_refusal(image):
            refusals.append(refusal)
        elif placed and placed.plane.tilt_degrees > MAX_TILT_DEGREES:
            refusals.append("a coronal or sagittal reformat")
        elif placed:
            slices.append(placed)
    unplaced = max(len(images), pixels.frames) - len(slices) - len(refusals)
    return replace(
        _identified(header, found, images[0]),
        refusal=refusals[0] if len(refusals) == len(images) else None,
        slices=tuple(slices),
        unplaced=unplaced,
    )


def _pixel_data(header: Header, member: str, found: Outline, offset: int, checksum: int) -> PixelData:
    file = found.elements
    padding = (file.word("PixelPaddingValue"), file.word("PixelPaddingRangeLimit"))
    return PixelData(
        header.path,
        member,
        kinds.sop_class(file),
        header.instance_uid,
        checksum,
        found.whole,
        found.syntax,
        offset,
        found.pixel_length,
        frames=int(file.number("NumberOfFrames") or 1),
        bits_allocated=(file.word("BitsAllocated") or 0) * (file.word("SamplesPerPixel") or 1),
        bits_stored=min(file.word("BitsStored") or 16, 16),
        signed=file.word("PixelRepresentation") == 1,
        padding=tuple(value for value in padding if value is not None),
    )
