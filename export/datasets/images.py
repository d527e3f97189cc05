"""NIfTI and NRRD files as arrays on a grid in DICOM patient space."""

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

from appliance.errors import InputError
from appliance.imaging.grid import Floats, Grid

SUFFIXES = (".nii.gz", ".nii", ".nrrd")

_RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])
_NRRD_SPACES_TO_LPS = {
    "left-posterior-superior": np.eye(4),
    "right-anterior-superior": _RAS_TO_LPS,
    "left-anterior-superior": np.diag([1.0, -1, 1, 1]),
}
_DAMAGE = (OSError, EOFError, ValueError, StopIteration, zlib.error)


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
        (path.name[: -len(suffix)] for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None
    )


def read_image(path: Path) -> Image:
    read = _read_nrrd if path.suffix.lower() == ".nrrd" else _read_nifti
    try:
        voxels_ijk, affine_ijk = read(path)
    except (*_DAMAGE, ImageFileError, HeaderDataError, nrrd.NRRDError) as error:
        raise InputError(f"{path} is damaged or is no NIfTI or NRRD file; copy it again") from error
    if voxels_ijk.ndim != 3:
        raise InputError(f"{path} has {voxels_ijk.ndim} dimensions; save it as one three-dimensional image")
    return Image(voxels_ijk.T, None if affine_ijk is None else affine_ijk[:, [2, 1, 0, 3]], path)


def _read_nifti(path: Path) -> tuple[NDArray[Any], Floats | None]:
    image: Any = nibabel.squeeze_image(nibabel.load(path))  # type: ignore[no-untyped-call]
    # Without either code nibabel makes up an affine, which may mirror the patient.
    oriented = image.header["sform_code"] or image.header["qform_code"]
    return np.asarray(image.dataobj), _RAS_TO_LPS @ image.affine if oriented else None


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
