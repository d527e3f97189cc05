"""What grouping and stacking need to know about one file."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydicom import uid
from pydicom.datadict import dictionary_description

from appliance.imaging import identity, kinds
from appliance.imaging.containers import Source
from appliance.imaging.counts import Counts
from appliance.imaging.elements import MAX_TEXT_BYTES, Elements, ExcessError, MalformedError
from appliance.imaging.outline import Outline
from appliance.imaging.slices import MAX_TILT_DEGREES, PixelData, Slice, frames_of, place
from appliance.imaging.study import Study

PHANTOM_MODEL = f"{kinds.MANUFACTURER} phantom"
#: The start of a file, which is enough to tell whether it is DICOM and whether it was replaced.
HEAD_BYTES = 8192

_IDENTIFIERS = ("PatientName", "PatientID", "AccessionNumber", "StudyInstanceUID", "SeriesInstanceUID")
_ALWAYS_LOSSY = {uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless}
_PERHAPS_LOSSY = {*uid.JPEG2000TransferSyntaxes, *uid.JPEGLSTransferSyntaxes}
#: No lossless codec shrinks a picture of a patient this far, so a stream that is smaller has lost detail.
_MAX_LOSSLESS_RATIO = 12


@dataclass(frozen=True, slots=True)
class Header:
    #: The file, or the archive that holds it.
    path: Path
    #: False for a file that is cut short, which may only mean that it is still being written.
    whole: bool = False
    #: The key of the file's series; None if the file breaks off before it has said enough.
    key: str | None = None
    family: str | None = None
    #: What the files of one scan share even if each was given UIDs of its own; None unless it is one slice.
    likeness: str | None = None
    study_uid: str = ""
    series_uid: str = ""
    instance_uid: str = ""
    accession: str = ""
    phantom: bool = False
    #: Whether other patients' files may bear all the same UIDs.
    anonymous: bool = False
    #: What the file is, if it holds nothing that could be a slice of an angiogram.
    refusal: kinds.Refusal | None = None
    slices: tuple[Slice, ...] = ()
    #: Its refused images that were made from a scan, such as MIPs. They tell which body part was scanned.
    renderings: tuple[Slice, ...] = ()
    #: How many of its images do not say where they lie.
    unplaced: int = 0
    counts: Counts = field(default_factory=Counts)
    traits: kinds.Traits = field(default_factory=kinds.Traits)
    study: Study = field(default_factory=Study)
    #: The scanner's station name, or else its model.
    scanner: str = ""
    series_number: float | None = None
    #: Why a file that may hold a scan is not read, and what to do.
    unopened: str | None = None
    #: What the system said, if it would not let the file be read.
    denied: str | None = None
    #: Whether it is a NIfTI or NRRD file.
    image_file: bool = False


def unopened(path: Path, why: str) -> Header:
    """The header of a file that may hold a scan and is not read. It stands as a series of its own."""
    key = identity.digest(str(path.absolute()))
    return Header(path, key=key, family=key, unopened=why)


def fingerprint(content: bytes) -> int:
    return zlib.crc32(content[:HEAD_BYTES])


def describe(source: Source, found: Outline, checksum: int) -> Header:
    file = found.elements
    header = Header(
        source.path,
        study_uid=file.code("StudyInstanceUID"),
        series_uid=file.code("SeriesInstanceUID"),
        instance_uid=file.code("SOPInstanceUID") or file.code("MediaStorageSOPInstanceUID"),
        accession=file.text("AccessionNumber"),
        phantom=file.code("ManufacturerModelName") == PHANTOM_MODEL,
        anonymous=identity.is_anonymous(file),
        refusal=kinds.object_refusal(file),
        counts=Counts.of(file),
        traits=kinds.Traits.of(file),
        study=Study.of(file),
        series_number=file.number("SeriesNumber"),
        scanner=file.text("StationName") or file.text("ManufacturerModelName"),
    )
    if header.refusal and (found.whole or found.pixel_offset):
        return _identified(header, found, file)
    excess = found.excess or _overlong_identifier(file)
    if found.pixel_offset and not excess:
        # Functional groups are parsed only now.
        with suppress(MalformedError):
            try:
                return _with_slices(header, found, _pixel_data(header, source, found, checksum))
            except ExcessError as error:
                excess = str(error)
    if excess:
        why = f"a file {excess}; send the scanner's original images"
        return replace(_identified(header, found, file), unopened=why)
    return header


def _overlong_identifier(file: Elements) -> str | None:
    for keyword in filter(file.is_too_long, _IDENTIFIERS):
        return f"has a {dictionary_description(keyword)} past the limit of {MAX_TEXT_BYTES:,} bytes"
    return None


def _identified(header: Header, found: Outline, image: Elements) -> Header:
    file = found.elements
    return replace(
        header, whole=found.whole, key=identity.series_key(file, image), family=identity.family(file)
    )


def _with_slices(header: Header, found: Outline, pixels: PixelData) -> Header:
    images = frames_of(found.elements)
    slices, renderings, refusals = [], [], []
    for frame, image in enumerate(images):
        placed, refusal = place(image, pixels, frame), kinds.image_refusal(image)
        if not refusal and placed and placed.plane.tilt_degrees > MAX_TILT_DEGREES:
            refusal = kinds.REFORMAT
        if refusal:
            refusals.append(refusal)
        if placed and not refusal:
            slices.append(placed)
        elif placed and refusal and refusal.is_rendering:
            renderings.append(placed)
    return replace(
        _identified(header, found, images[0]),
        likeness=identity.likeness(images[0], slices[0].plane) if len(slices) == len(images) == 1 else None,
        refusal=refusals[0] if len(refusals) == len(images) else None,
        slices=tuple(slices),
        renderings=tuple(renderings),
        unplaced=max(len(images), pixels.frames) - len(slices) - len(refusals),
    )


def _pixel_data(header: Header, source: Source, found: Outline, checksum: int) -> PixelData:
    file = found.elements
    padding = (file.word("PixelPaddingValue"), file.word("PixelPaddingRangeLimit"))
    frames, bits = max(int(file.number("NumberOfFrames") or 1), 1), file.word("BitsAllocated") or 0
    return PixelData(
        source,
        kinds.sop_class(file),
        header.instance_uid,
        checksum,
        found.whole,
        found.syntax,
        found.pixel_offset or 0,
        found.pixel_length,
        frames=frames,
        bits_allocated=bits if (file.word("SamplesPerPixel") or 1) == 1 else 0,
        bits_stored=min(file.word("BitsStored") or bits, bits),
        signed=file.word("PixelRepresentation") == 1,
        padding=tuple(value for value in padding if value is not None),
        lossy_ratio=_lossy_ratio(found, frames),
    )


def _lossy_ratio(found: Outline, frames: int) -> float | None:
    """The stream's own size counts as well as the tags, since exporters drop them."""
    file, measured = found.elements, 1.0
    if found.pixel_bytes and found.syntax in _ALWAYS_LOSSY | _PERHAPS_LOSSY:
        measured = 2 * frames * (file.word("Rows") or 0) * (file.word("Columns") or 0) / found.pixel_bytes
    marked = file.code("LossyImageCompression") == "01" or found.syntax in _ALWAYS_LOSSY
    stated = file.numbers("LossyImageCompressionRatio")
    ratio = max(1.0, measured, *stated)
    return ratio if marked or ratio > _MAX_LOSSLESS_RATIO else None
