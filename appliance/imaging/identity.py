"""Which series, of which patient, a file belongs to."""

from hashlib import sha256

from appliance.domain.identity import is_unique
from appliance.imaging.elements import Elements
from appliance.imaging.slices import Plane, plane_of

_SERIES = ("StudyInstanceUID", "SeriesInstanceUID", "PatientID")
_PATIENT_AND_SPACE = ("PatientName", "PatientBirthDate", "FrameOfReferenceUID")
#: What is constant along a series, survives most anonymisers, and often differs between series.
_CIRCUMSTANCES = (
    "AccessionNumber",
    "ConvolutionKernel",
    "ManufacturerModelName",
    "PatientAge",
    "PatientSex",
    "SeriesDescription",
    "SeriesTime",
    "StudyDate",
    "StudyID",
    "StudyTime",
)
_RECONSTRUCTION = ("SeriesNumber", "SeriesDescription", "ConvolutionKernel", "ManufacturerModelName")


def is_anonymous(file: Elements) -> bool:
    keywords = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    return not any(is_unique(file.code(keyword)) for keyword in keywords)


def family(file: Elements) -> str:
    """What a series' slices share even with a localizer or a dose screen that is filed among them."""
    number = b"" if is_unique(file.code("SeriesInstanceUID")) else file.raw("SeriesNumber")
    return digest(_values(file, _SERIES), number.strip())


def series_key(file: Elements, image: Elements) -> str:
    """A name for the series that any one of its files gives. `image` is the file's first frame."""
    parts: list[object] = [family(file), _values(file, _PATIENT_AND_SPACE)]
    if not is_unique(file.code("SeriesInstanceUID")):
        parts += [_values(file, _CIRCUMSTANCES), _geometry(image, plane_of(image))]
    return digest(*parts)


def likeness(image: Elements, plane: Plane) -> str:
    """What the slices of one series have in common, leaving out every UID and the patient."""
    return digest(_values(image, _RECONSTRUCTION), _geometry(image, plane))


def digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:32]


def _geometry(image: Elements, plane: Plane | None) -> list[int]:
    if plane is None:
        return []
    lengths = [*plane.shape_yx, *plane.spacing_yx_mm, *plane.cosines, image.number("SliceThickness") or 0]
    # Only an untilted stack keeps its corner over one spot.
    corner = image.numbers("ImagePositionPatient")[:2] if plane.tilt_degrees == 0 else ()
    return [round(value * 1000) for value in lengths] + [round(mm * 10) for mm in corner]


def _values(file: Elements, keywords: tuple[str, ...]) -> list[bytes]:
    """A name may or may not end in the separators of its empty parts."""
    return [file.raw(k).strip(b" \0").rstrip(b"^=" if k == "PatientName" else b"") for k in keywords]
