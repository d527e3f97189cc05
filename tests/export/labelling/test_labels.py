import numpy as np
import pytest

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import ARTERIES, Structure
from appliance.errors import InputError
from appliance.imaging.grid import Grid
from export.datasets import LabelledScan
from export.labelling.seeds import read_seeds, seeds_from_anatomy
from export.labelling.tree import trace_tree
from export.prepare import pack_scan


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def test_coarse_seeds_give_the_anatomy_of_a_clotted_chest(clotted_phantom, packed):
    volume = clotted_phantom.volume
    seeds = seeds_from_anatomy(Anatomy(Grid.upright(*volume.grid.bounds_lps(), 3), packed.labels))
    scan = pack_scan("a", "", LabelledScan(volume, clotted_phantom.clot), seeds)
    for structures in (Structure.RIGHT_LUNG, Structure.LEFT_LUNG, ARTERIES, Structure.VEIN):
        assert dice(np.isin(scan.labels, structures), np.isin(packed.labels, structures)) > 0.75
    assert scan.chest.artery_hu == pytest.approx(380, rel=0.05)
    assert scan.chest.clot.sum() / 1000 == pytest.approx(
        clotted_phantom.clot.sum() * volume.grid.voxel_ml, rel=0.1
    )


def test_a_tree_starts_where_it_is_widest_and_goes_on_along_its_longest_branch():
    z, y, x = np.ogrid[:21, :50, :70]
    stem = (np.hypot(z - 10, y - 10) <= 5 - x / 20) & (x > 2) & (x < 67)
    branch = (np.hypot(z - 10, x - 25) <= 2) & (y > 10) & (y < 30)
    tree = trace_tree(stem | branch, np.zeros(stem.shape, np.float32))
    assert tree.end[0] == len(tree.end)
    assert tree.index_zyx[0, 2] < 12
    first_tip = np.flatnonzero(tree.end == np.arange(len(tree.end)) + 1)[0]
    assert tree.index_zyx[first_tip, 2] > 60


def test_a_misspelt_structure_in_a_seeds_file_is_named(tmp_path):
    (tmp_path / "seeds.toml").write_text("[a]\npoints_lps.trunck = [[1, 2, 3]]")
    with pytest.raises(InputError, match="trunck"):
        read_seeds(tmp_path / "seeds.toml")
