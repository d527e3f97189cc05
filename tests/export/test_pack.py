import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from export.pack import CodedHu, load_scan, save_scan


@given(st.integers(0, 999))
def test_coding_keeps_clot_and_contrast_within_five_hu(seed):
    hu = np.random.default_rng(seed).uniform(-1024, 3000, (3, 17, 300)).astype(np.float32)
    error = abs(CodedHu.encode(hu).decode() - hu)
    assert error[(hu > -200) & (hu < 600)].max() <= 5
    assert error.max() <= 32


def test_a_packed_scan_is_read_back_whole(packed, tmp_path):
    read = load_scan(save_scan(packed, tmp_path))
    assert (read.name, read.chest.artery_hu) == (packed.name, packed.chest.artery_hu)
    assert np.array_equal(read.chest.hu(), packed.chest.hu())
    assert np.array_equal(read.chest.arteries.end, packed.chest.arteries.end)


def test_every_third_voxel_of_the_chest_is_one_of_the_body(packed):
    chest = packed.chest.hu()[::3, ::3, ::3]
    box = tuple(
        slice(start, start + size) for start, size in zip(packed.chest.origin_zyx, chest.shape, strict=True)
    )
    assert abs(packed.coded_hu.decode()[box] - chest).mean() < 3
