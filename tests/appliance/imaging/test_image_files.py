"""NIfTI and NRRD files give the volume that their DICOM series does."""

import nibabel
import nrrd
import numpy as np
import pytest

from appliance.errors import NotCandidateError, UnreadableSeriesError
from tests.appliance.imaging.scans import AFFINE, assert_same, body, cut, read

AFFINE_XYZ = AFFINE[:, [2, 1, 0, 3]]


def nifti(voxels):
    return nibabel.Nifti1Image(voxels.T, np.diag([-1, -1, 1, 1]) @ AFFINE_XYZ)


@pytest.mark.parametrize(
    "axes", [[[0, 1], [1, 1], [2, 1]], [[0, 1], [1, 1], [2, -1]], [[1, 1], [2, 1], [0, -1]]]
)
def test_nifti_is_read_whichever_axis_holds_its_slices(tmp_path, axes):
    nifti(body().hu.astype(np.float32)).as_reoriented(axes).to_filename(tmp_path / "scan.nii.gz")
    assert_same(read(tmp_path), body())


def test_nrrd_is_read(tmp_path):
    header = {"space": "LPS", "space directions": AFFINE_XYZ[:3, :3].T, "space origin": AFFINE[:3, 3]}
    nrrd.write(str(tmp_path / "scan.nrrd"), body().hu.T, header)
    assert_same(read(tmp_path), body())


def test_a_mask_is_skipped(tmp_path):
    nifti((body().hu > 300).astype(np.uint8)).to_filename(tmp_path / "mask.nii")
    with pytest.raises(NotCandidateError, match="a mask"):
        read(tmp_path)


def test_a_file_without_an_orientation_or_its_end_is_refused_and_not_named(tmp_path):
    file = tmp_path / "Doe.nii"
    nibabel.Nifti1Image(body().hu.T, None).to_filename(file)
    with pytest.raises(UnreadableSeriesError, match=r"^the file does not say how it lies"):
        read(file)
    cut(file, 5000)
    with pytest.raises(UnreadableSeriesError, match=r"^the file is damaged"):
        read(file)
