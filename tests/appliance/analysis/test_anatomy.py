"""What the anatomy network finds in phantoms that it has not seen, and what is made of its answer."""

from types import SimpleNamespace

import numpy as np

from appliance.analysis.anatomy import segmentation
from appliance.analysis.anatomy.segmentation import find_anatomy
from appliance.analysis.anatomy.structures import PARTS, Chamber, Structure
from appliance.imaging.grid import Grid

GRID = Grid.upright((0, 0, 0), (177, 177, 177), 3)
STRUCTURES = [part for part in Structure if part]


def anatomy_of(monkeypatch, parts, *answers):
    """Each answer is a part, its probability and a box of voxels."""
    probability = np.zeros((len(parts), *GRID.shape_zyx), np.float32)
    for part, share, box in answers:
        probability[parts.index(part)][box] = share
    monkeypatch.setattr(segmentation, "segment", lambda *_: SimpleNamespace(probability=probability))
    spec = SimpleNamespace(spacing_mm=3, threshold=0.5, outputs=[part.name.lower() for part in parts])
    return find_anatomy(SimpleNamespace(spec=spec), np.zeros(GRID.shape_zyx, np.int16), GRID)


def test_a_voxel_that_two_chambers_share_goes_to_the_likelier(monkeypatch):
    box = np.s_[10:20, 10:20, 10:20]
    answers = (Chamber.RIGHT_ATRIUM, 0.35, box), (Chamber.RIGHT_VENTRICLE, 0.4, box)
    anatomy = anatomy_of(monkeypatch, list(PARTS.values())[1:], *answers)
    assert anatomy.mask(Chamber.RIGHT_VENTRICLE).sum() == anatomy.mask(Structure.RIGHT_HEART).sum() == 1000


def test_a_model_of_the_first_format_has_structures_but_no_chambers(monkeypatch):
    anatomy = anatomy_of(monkeypatch, STRUCTURES, (Structure.RIGHT_HEART, 0.9, np.s_[:10, :10, :10]))
    assert anatomy.chambers is None
    assert anatomy.mask(Structure.RIGHT_HEART).sum() == 1000


def test_foam_in_the_table_and_specks_are_no_lung(monkeypatch):
    chest, table, speck = np.s_[20:55, 5:35, 5:55], np.s_[:, 52:54, 15:45], np.s_[2:6, 10:14, 10:14]
    anatomy = anatomy_of(
        monkeypatch, STRUCTURES, *((Structure.LEFT_LUNG, 1, box) for box in (chest, table, speck))
    )
    assert anatomy.mask(Structure.LEFT_LUNG).sum() == anatomy.mask(Structure.LEFT_LUNG)[chest].size
