import re
import shutil
from itertools import permutations

import nibabel
import nrrd
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from appliance.demo.dicom import write_series
from appliance.errors import InputError
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume
from export.datasets import find_cases

#: Square slices, so that a transposed mask has the right shape and the wrong place.
SHAPE = (12, 32, 32)
GRID = Grid(SHAPE, np.array([[0, 0, 0.75, -20], [0, 0.5, 0, 30], [2, 0, 0, -400], [0, 0, 0, 1]], float))
CLOT = np.zeros(SHAPE, bool)
CLOT[1:4, 3:7, 20:28] = CLOT[4, 3, 20] = True
HU = np.where(CLOT, 45, -850).astype(np.int16)
TO_RAS = np.diag([-1, -1, 1, 1])


def write_image(path, voxels, affine=GRID.affine):
    path.parent.mkdir(parents=True, exist_ok=True)
    voxels, affine = voxels.T.astype(np.int16), affine[:, [2, 1, 0, 3]]
    if path.suffix == ".nrrd":
        header = {"space": "LPS", "space directions": affine[:3, :3].T, "space origin": affine[:3, 3]}
        nrrd.write(str(path), voxels, header)
    else:
        nibabel.save(nibabel.Nifti1Image(voxels, TO_RAS @ affine), path)


def write_dicom(folder, seed=0):
    return write_series(Volume(HU, GRID, 2.0), folder, seed=seed)


def stored_as(voxels, axes, flips):
    """The same image in the patient, with its axes in another order and direction."""
    affine = GRID.affine.copy()
    for axis in flips:
        affine[:, 3] += affine[:, axis] * (SHAPE[axis] - 1)
        affine[:, axis] *= -1
    return np.flip(voxels, tuple(flips)).transpose(axes), affine[:, [*axes, 3]]


def assert_clot_in_place(scan):
    assert np.array_equal(scan.clot, scan.volume.hu == 45)
    middle_lps = scan.volume.grid.to_lps(np.argwhere(scan.clot).mean(axis=0))
    assert middle_lps == pytest.approx(GRID.to_lps(np.argwhere(CLOT).mean(axis=0)))


def load_only(folder):
    (case,) = find_cases(folder)
    return case.load()


@pytest.fixture
def pair(tmp_path):
    write_image(tmp_path / "scans/a.nii.gz", HU)
    write_image(tmp_path / "masks/a.nii.gz", CLOT)
    return tmp_path


def test_plain_folder_mixes_formats_and_takes_a_scan_without_a_mask_as_clear(tmp_path):
    write_dicom(tmp_path / "scans/a")
    write_image(tmp_path / "masks/a.nrrd", CLOT)
    write_image(tmp_path / "scans/b.1.nii", HU)
    (tmp_path / "scans/.DS_Store").touch()
    (tmp_path / "credit.txt").write_text("St Elsewhere,\nCC BY 4.0\n")
    first, second = find_cases(tmp_path)
    assert (first.name, second.name, first.credit) == ("a", "b.1", "St Elsewhere, CC BY 4.0")
    assert_clot_in_place(first.load())
    assert not second.load().clot.any()


storage = st.tuples(
    st.sampled_from([".nii.gz", ".nii", ".nrrd"]),
    st.sampled_from(list(permutations(range(3)))),
    st.sets(st.integers(0, 2)),
)


@given(scan=storage, mask=storage)
def test_a_mask_lands_on_its_clot_however_either_file_is_stored(tmp_path_factory, scan, mask):
    folder = tmp_path_factory.mktemp("pair")
    write_image(folder / f"scans/a{scan[0]}", *stored_as(HU, *scan[1:]))
    write_image(folder / f"masks/a{mask[0]}", *stored_as(CLOT, *mask[1:]))
    loaded = load_only(folder)
    assert_clot_in_place(loaded)
    assert loaded.volume.slice_mm == 2


def test_a_cropped_mask_on_a_finer_grid_is_resampled(pair):
    halved = GRID.affine @ np.array([[1, 0, 0, 1], [0, 0.5, 0, 2.75], [0, 0, 0.5, 19.75], [0, 0, 0, 1]])
    write_image(pair / "masks/a.nii.gz", CLOT[1:5, 3:7, 20:28].repeat(2, 1).repeat(2, 2), halved)
    assert_clot_in_place(load_only(pair))


def test_nrrd_in_ras_is_turned_to_lps(pair):
    (pair / "masks/a.nii.gz").unlink()
    affine = (TO_RAS @ GRID.affine)[:3]
    header = {
        "space": "right-anterior-superior",
        "space directions": affine[:, :3].T,
        "space origin": affine[:, 3],
    }
    nrrd.write(str(pair / "masks/a.nrrd"), CLOT.astype(np.uint8), header)
    assert_clot_in_place(load_only(pair))


@pytest.mark.parametrize("axis", range(3))
def test_a_mirrored_mask_is_refused(pair, axis):
    write_image(pair / "masks/a.nii.gz", np.flip(CLOT, axis))
    with pytest.raises(InputError, match=r"^a: .* does not look like clot \(median -850 HU"):
        load_only(pair)


def far_away():
    affine = GRID.affine.copy()
    affine[2, 3] = 0
    return affine


def drop_orientation(path):
    nibabel.save(nibabel.Nifti1Image(CLOT.T.astype(np.uint8), None), path)


@pytest.mark.parametrize(
    ("path", "spoil", "message"),
    [
        ("masks/b.nii", lambda path: write_image(path, CLOT), "has no scan named b"),
        ("masks/a.nrrd", lambda path: write_image(path, CLOT), "have the same name"),
        ("masks/a.mha", lambda path: path.touch(), "convert or remove it"),
        ("masks/a.nii.gz", lambda path: write_image(path, CLOT, far_away()), "lies outside its scan"),
        ("masks/a.nii.gz", drop_orientation, "does not say how it lies"),
        ("masks/a.nii.gz", lambda path: path.write_bytes(path.read_bytes()[:-30]), "is damaged"),
        ("scans/a.nii.gz", lambda path: path.write_text("<html>"), "is damaged"),
        ("scans/a.nii.gz", lambda path: write_image(path, HU + 1024), "Hounsfield units"),
        ("scans/a.nii.gz", lambda path: write_image(path, np.stack([HU, HU])), "has 4 dimensions"),
        ("scans/b.nrrd", lambda path: path.touch(), "is damaged"),
        ("scans/b", lambda path: [write_dicom(path, seed) for seed in (1, 2)], "holds 2 series"),
    ],
)
def test_bad_data_is_refused_with_its_cause(pair, path, spoil, message):
    spoil(pair / path)
    with pytest.raises(InputError, match=message):
        [case.load() for case in find_cases(pair)]


def test_a_folder_without_scans_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no labelled scans"):
        find_cases(tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        find_cases(tmp_path / "missing")


def write_fumpe(folder, order):
    files = write_dicom(folder / "CT_scans/PAT007")
    for number, z in enumerate(order, start=1):
        files[z].rename(files[z].with_name(f"D{number:04}.dcm"))
    (folder / "GroundTruth").mkdir()
    savemat(folder / "GroundTruth/PAT007.mat", {"Mask": CLOT[order].transpose(1, 2, 0).astype(np.uint8)})


@pytest.mark.parametrize("order", [np.arange(12), np.arange(12)[::-1], np.roll(np.arange(12), 5)])
def test_fumpe_masks_follow_the_file_names(tmp_path, order):
    write_fumpe(tmp_path, order)
    (case,) = find_cases(tmp_path)
    assert case.name == "fumpe-007"
    assert "Masoudi" in case.credit
    assert_clot_in_place(case.load())


def test_a_broken_fumpe_download_is_refused(tmp_path):
    write_fumpe(tmp_path, np.arange(12))
    (tmp_path / "CT_scans/PAT007/D0012.dcm").unlink()
    with pytest.raises(InputError, match="do not match"):
        load_only(tmp_path)
    (tmp_path / "GroundTruth/PAT007.mat").write_text("<html>")
    with pytest.raises(InputError, match="no readable array"):
        load_only(tmp_path)
    (tmp_path / "CT_scans/PAT008").mkdir()
    with pytest.raises(InputError, match="PAT008 has no mask"):
        find_cases(tmp_path)
    shutil.rmtree(tmp_path / "CT_scans")
    with pytest.raises(InputError, match=re.escape("PAT007.mat has no scan")):
        find_cases(tmp_path)


def test_cadpe_pairs_its_two_kinds_of_name_and_merges_clot_numbers(tmp_path):
    for scan, mask in (("001", "0001"), ("e0032", "e0032")):
        write_image(tmp_path / f"images/images/{scan}.nrrd", HU)
        write_image(tmp_path / f"rs/{mask}RefStd.nrrd", CLOT * np.arange(12)[:, None, None])
    cases = find_cases(tmp_path)
    assert [case.name for case in cases] == ["cadpe-001", "cadpe-e0032"]
    for case in cases:
        assert_clot_in_place(case.load())


def test_read_masks_go_by_index_whatever_their_header_says(tmp_path):
    for name, vendor in (("01GE", "GE"), ("01TS", "TOSHIBA")):
        write_dicom(tmp_path / f"images/{vendor} (DICOM files)/{name}")
        write_image(tmp_path / f"rs/{name}.nii.gz", CLOT, GRID.affine @ np.diag([-1.01, 1, 1, 1]))
    cases = find_cases(tmp_path)
    assert [case.name for case in cases] == ["read-01GE", "read-01TS"]
    for case in cases:
        assert_clot_in_place(case.load())


def test_a_real_mask_has_its_published_volume(real_data):
    scan = next(case for case in find_cases(real_data) if case.name == "fumpe-001").load()
    assert scan.clot.sum() * scan.volume.grid.voxel_ml == pytest.approx(7.3, abs=0.05)


def test_scans_whose_masks_lie_under_another_name_are_not_taken_for_clear(tmp_path):
    for folder in ("scans/one", "labels"):
        (tmp_path / folder).mkdir(parents=True)
    with pytest.raises(InputError, match="has no masks in"):
        find_cases(tmp_path)
