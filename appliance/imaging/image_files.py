"""NIfTI and NRRD files as arrays on a grid in DICOM patient space."""

import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import nrrd
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from appliance.errors import InputError, NotCandidateError, UnreadableSeriesError
from appliance.imaging.formats import IMAGE_FILE_SUFFIXES
from appliance.imaging.grid import Floats, Grid
from appliance.imaging.pixels import Hounsfield, clip_hounsfield
from appliance.imaging.stack import MAX_VOXELS, checked_grid
from appliance.imaging.volume import AIR_HU

#: A scan has hundreds of values. A file with no more than these holds labels.
MAX_LABELS = 128

_RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])
_NRRD_SPACES_TO_LPS = {
    "left-posterior-superior": np.eye(4),
    "right-anterior-superior": _RAS_TO_LPS,
    "left-anterior-superior": np.diag([1.0, -1, 1, 1]),
}
_DAMAGE = (
    *(OSError, EOFError, ValueError, KeyError, StopIteration, zlib.error),
    *(ImageFileError, HeaderDataError, nrrd.NRRDError),
)
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


@dataclass(frozen=True, eq=False)
class Image:
    #: Indexed from the file's slowest axis to its fastest: as a rule slices, rows, columns.
    voxels: NDArray[Any]
    #: None when the header does not say where the voxels lie in the patient.
    affine: Floats | None
    path: Path

    @property
    def grid(self) -> Grid:
        if self.affine is None or not abs(np.linalg.det(self.affine)) > 0:
            raise InputError(
                f"{self.path} does not say how it lies in the patient; save it with its orientation"
            )
        z, y, x = self.voxels.shape
        return Grid((z, y, x), self.affine)


def image_name(path: Path) -> str | None:
    """A NIfTI or NRRD file's name without its suffix; None for any other file."""
    return next(
        (path.name[: -len(suffix)] for suffix in IMAGE_FILE_SUFFIXES if path.name.lower().endswith(suffix)),
        None,
    )


def read_image(path: Path) -> Image:
    read = _read_nrrd if path.suffix.lower() == ".nrrd" else _read_nifti
    try:
        if math.prod(_shape(path)) > MAX_VOXELS:
            raise InputError(f"{path} is past the limit of {MAX_VOXELS:,} voxels; save the chest alone")
        voxels_ijk, affine_ijk = read(path)
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or is no NIfTI or NRRD file; copy it again") from error
    if voxels_ijk.ndim != 3:
        raise InputError(f"{path} has {voxels_ijk.ndim} dimensions; save it as one three-dimensional image")
    return Image(voxels_ijk.T, None if affine_ijk is None else affine_ijk[:, [2, 1, 0, 3]], path)


def count_slices(path: Path) -> int:
    """The length of the file's third axis, from its header alone; 0 if that cannot be read."""
    try:
        return int(_shape(path)[2])
    except (*_DAMAGE, IndexError):
        return 0


def read_scan(path: Path) -> tuple[Hounsfield, Grid]:
    """A CT as axial slices from foot to head, whichever way its axes are stored."""
    try:
        image = read_image(path)
        affine, voxels = image.grid.affine, image.voxels
    except InputError as error:
        # A result's reason is shown and sent on, and a file's name may be a patient's.
        raise UnreadableSeriesError(str(error).replace(str(path), "the file")) from error
    if voxels.dtype.kind not in "iuf" or min(voxels.shape) < 2 or not np.isfinite(affine).all():
        raise UnreadableSeriesError(
            "the file holds no volume of grey values; save the CT in Hounsfield units"
        )
    upward = affine[2, :3] / image.grid.spacing_mm
    axial = int(np.abs(upward).argmax())
    order = [axial, *(axis for axis in range(3) if axis != axial)]
    voxels, affine = voxels.transpose(order), affine[:, [*order, 3]]
    if upward[axial] < 0:
        affine[:3, 3] += (len(voxels) - 1) * affine[:3, 0]
        affine[:3, 0] *= -1
        voxels = voxels[::-1]
    grid = checked_grid(affine, voxels.shape)
    hu = np.empty(grid.shape_zyx, np.int16)
    for z, picture in enumerate(voxels):
        hu[z] = clip_hounsfield(np.nan_to_num(picture.astype(np.float32), nan=AIR_HU))
    if _holds_labels(voxels[::4, ::4, ::4]):
        raise NotCandidateError("not an angiogram: a mask or another map of labels")
    return hu, grid


def _holds_labels(sample: NDArray[Any]) -> bool:
    values = np.unique(sample)
    return bool(len(values) <= MAX_LABELS and values[0] == 0)


def _shape(path: Path) -> tuple[int, ...]:
    if path.suffix.lower() == ".nrrd":
        return tuple(map(int, nrrd.read_header(str(path))["sizes"]))
    image: Any = nibabel.load(path)
    return tuple(image.shape)


def _read_nifti(path: Path) -> tuple[NDArray[Any], Floats | None]:
    image: Any = nibabel.squeeze_image(nibabel.load(path))  # type: ignore[no-untyped-call]
    # Without either code nibabel makes up an affine, which may mirror the patient.
    oriented = image.header["sform_code"] or image.header["qform_code"]
    to_mm = np.diag([_MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1)] * 3 + [1])
    return np.asarray(image.dataobj), to_mm @ _RAS_TO_LPS @ image.affine if oriented else None


def _read_nrrd(path: Path) -> tuple[NDArray[Any], Floats | None]:
    voxels, header = nrrd.read(str(path))
    space = header.get("space", "").lower()
    to_lps = next((matrix for name, matrix in _NRRD_SPACES_TO_LPS.items() if space in _spellings(name)), None)
    if to_lps is None or np.shape(header.get("space directions")) != (3, 3):
        return voxels, None
    affine = np.eye(4)
    affine[:3, :3] = np.transpose(header["space directions"])
    affine[:3, 3] = header.get("space origin", 0)
    return voxels, to_lps @ affine


def _spellings(space: str) -> tuple[str, str]:
    """NRRD allows a space's initials for its name."""
    return space, "".join(word[0] for word in space.split("-"))
