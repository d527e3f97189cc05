"""Where each slice of a file lies in the patient, and how its pixels are stored."""

import math
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from appliance.imaging.containers import Source
from appliance.imaging.elements import Elements, ExcessError
from appliance.imaging.grid import Floats

#: Gantries tilt by up to 30 degrees; a plane past this angle is coronal or sagittal.
MAX_TILT_DEGREES = 40
#: Direction cosines and pixel spacings that differ by less are the same number, rounded differently.
ROUNDING = 2e-3
MAX_FRAMES = 32_768

_FUNCTIONAL_GROUPS = (
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
    "CardiacSynchronizationSequence",
    "CTImageFrameTypeSequence",
    "CTReconstructionSequence",
    "FrameContentSequence",
    "MultienergyCTCharacteristicsSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "PlaneOrientationSequence",
    "PlanePositionSequence",
)


@dataclass(frozen=True, slots=True)
class PixelData:
    """A file's pixel data: where it is and how it is encoded."""

    source: Source
    sop_class: str
    instance_uid: str
    #: A checksum of the file's start, which shows if another file has taken its place since.
    fingerprint: int
    whole: bool
    syntax: str
    offset: int
    length: int | None
    frames: int
    #: 0 for colour pixels.
    bits_allocated: int
    bits_stored: int
    signed: bool
    #: The stored values that bound the padding, as 16-bit patterns; empty if none is declared.
    padding: tuple[int, ...]
    #: How many times smaller lossy compression has made the pixels, now or earlier. It is None if they were
    #: never compressed so, and 1 if the file says that they were but not by how much.
    lossy_ratio: float | None

    @property
    def path(self) -> Path:
        return self.source.path


@dataclass(frozen=True, slots=True)
class Plane:
    """What the slices of one stack have in common."""

    shape_yx: tuple[int, int]
    spacing_yx_mm: tuple[float, ...]
    #: Image Orientation (Patient): the direction of x, then of y.
    cosines: tuple[float, ...]

    @property
    def axes_yx(self) -> Floats:
        """One step along y and one along x, as the columns of a matrix in patient space."""
        return np.asarray(np.reshape(self.cosines, (2, 3))[::-1].T * self.spacing_yx_mm)

    @property
    def normal(self) -> Floats:
        """The unit normal on the side of the head."""
        normal = np.cross(self.cosines[:3], self.cosines[3:])
        return np.asarray(normal / math.copysign(np.linalg.norm(normal), normal[2]))

    @property
    def tilt_degrees(self) -> float:
        xl, xp, _, yl, yp, _ = self.cosines
        return math.degrees(math.acos(min(abs(xl * yp - xp * yl), 1)))

    def matches(self, other: Plane) -> bool:
        pairs = zip(self.spacing_yx_mm + self.cosines, other.spacing_yx_mm + other.cosines, strict=True)
        return self.shape_yx == other.shape_yx and all(abs(a - b) < ROUNDING for a, b in pairs)


class PassTags(NamedTuple):
    """What may differ between two passes over the same positions. An absent value is 0 or empty."""

    cardiac_phase: float
    temporal_position: float
    stack: str
    energy_kev: float
    tube_voltage_kv: float
    acquisition: float
    kernel: str
    image_type: str
    thickness_mm: float
    #: Some scanners state the cardiac phase only here.
    scan_options: str
    acquisition_time: str
    trigger_delay_ms: float

    @classmethod
    def of(cls, image: Elements) -> PassTags:
        return cls(
            _finite(image.binary("NominalPercentageOfCardiacPhase", "f")),
            image.binary("TemporalPositionIndex", "L") or image.number("TemporalPositionIdentifier") or 0,
            image.code("StackID"),
            _finite(image.binary("MonoenergeticEnergyEquivalent", "d")),
            image.number("KVP") or 0,
            image.word("FrameAcquisitionNumber") or image.number("AcquisitionNumber") or 0,
            image.code("ConvolutionKernel"),
            image.code("FrameType") or image.code("ImageType"),
            image.number("SliceThickness") or 0,
            image.code("ScanOptions"),
            image.code("FrameAcquisitionDateTime") or image.code("AcquisitionTime"),
            _finite(image.binary("NominalCardiacTriggerDelayTime", "d")) or image.number("TriggerTime") or 0,
        )


@dataclass(frozen=True, slots=True)
class Slice:
    pixels: PixelData
    frame: int
    plane: Plane
    position_lps: tuple[float, ...]
    thickness_mm: float | None
    pass_tags: PassTags
    #: Slope and intercept, if the file states them.
    rescale: tuple[float, float] | None
    #: What a viewer calls it: its Instance Number, or its frame's number.
    number: int | None

    @property
    def acquisition(self) -> float:
        return self.pass_tags.acquisition


def frames_of(file: Elements) -> list[Elements]:
    """The attributes that hold for each frame, so that a frame reads like a single-slice file."""
    shared = _with_groups(file, next(file.sequence("SharedFunctionalGroupsSequence"), Elements()))
    frames = list(islice(file.sequence("PerFrameFunctionalGroupsSequence"), MAX_FRAMES + 1))
    if len(frames) > MAX_FRAMES:
        raise ExcessError(f"is past the limit of {MAX_FRAMES:,} frames")
    return [_with_groups(shared, groups) for groups in frames] or [shared]


def place(image: Elements, pixels: PixelData, frame: int) -> Slice | None:
    """The image as a slice, unless its header fails to say where it lies."""
    position, plane = image.numbers("ImagePositionPatient"), plane_of(image)
    if len(position) != 3 or plane is None:
        return None
    slope, intercept = image.number("RescaleSlope"), image.number("RescaleIntercept")
    rescale = (slope, intercept) if slope and intercept is not None else None
    stated, thickness_mm = image.number("InstanceNumber"), image.number("SliceThickness")
    number = frame + 1 if pixels.frames > 1 else None if stated is None else int(stated)
    return Slice(pixels, frame, plane, position, thickness_mm, PassTags.of(image), rescale, number)


def plane_of(image: Elements) -> Plane | None:
    rows, columns = image.word("Rows"), image.word("Columns")
    spacing, cosines = image.numbers("PixelSpacing"), image.numbers("ImageOrientationPatient")
    if rows and columns and len(spacing) == 2 and len(cosines) == 6 and _is_orthonormal(cosines):
        return Plane((rows, columns), spacing, cosines)
    return None


def _is_orthonormal(cosines: tuple[float, ...]) -> bool:
    x, y = cosines[:3], cosines[3:]
    errors = (math.hypot(*x) - 1, math.hypot(*y) - 1, sum(a * b for a, b in zip(x, y, strict=True)))
    return all(abs(error) < 10 * ROUNDING for error in errors)


def _with_groups(base: Elements, groups: Elements) -> Elements:
    if not groups:
        return base
    values: dict[int, bytes] = {}
    for keyword in _FUNCTIONAL_GROUPS:
        values.update(next(groups.sequence(keyword), ()))
    return base.overridden_by(values)


def _finite(value: float | None) -> float:
    return value if value and math.isfinite(value) else 0
