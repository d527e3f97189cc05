"""The artery tree, and the score that uses it, on a drawn chest whose truth is known."""

import numpy as np
import pytest

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import Structure
from appliance.analysis.arteries.tracing import trace_tree
from appliance.analysis.emboli.maps import CONTEXT_MM, ProbabilityMaps, lumen_of_both, surroundings
from appliance.analysis.emboli.proposals import hints, marked_components
from appliance.analysis.emboli.scoring import combine, tree_penalty
from appliance.imaging.grid import Grid
from engines.model import load_model
from engines.tiling import plan_tiles

GRID = Grid.upright((-90, -45, -45), (90, 45, 45), 1)
COARSE = Grid.upright((-90, -45, -45), (90, 45, 45), 3)
FORK, VALVE = (0, 0, 0), (0, -25, -30)
#: Start, end and radius. The left artery has a gap of 5 mm, and the right one feeds a tumour.
TRUNK, RIGHT = (VALVE, FORK, 11), (FORK, (-45, 0, 0), 7)
LEFT = [(FORK, (40, 0, 0), 7), ((56, 0, 0), (82, 0, 0), 4)]
FEEDER, TUMOUR = ((-45, 0, 0), (-68, 20, 20), 2.5), ((-70, 24, 24), (-70, 24, 25), 14)
VEIN, AORTA = ((45, 32, -30), (75, 32, -30), 4), ((0, 17, -30), (0, 17, 30), 11)


def inside(grid, *tubes):
    points = grid.to_lps(np.moveaxis(np.indices(grid.shape_zyx), 0, -1))
    mask = np.zeros(grid.shape_zyx, bool)
    for start, end, radius in tubes:
        along = np.subtract(end, start)
        share = ((points - start) @ along / (along @ along)).clip(0, 1)
        mask |= np.linalg.norm(points - start - share[..., None] * along, axis=-1) <= radius
    return mask


@pytest.fixture(scope="module")
def anatomy():
    labels = np.zeros(COARSE.shape_zyx, np.uint8)
    labels[:, :, :20], labels[:, :, -20:] = Structure.RIGHT_LUNG, Structure.LEFT_LUNG
    labels[inside(COARSE, AORTA)] = Structure.AORTA
    labels[inside(COARSE, RIGHT, LEFT[0])] = Structure.ARTERY
    labels[inside(COARSE, TRUNK)] = Structure.TRUNK
    return Anatomy(COARSE, labels)


@pytest.fixture(scope="module")
def tree(anatomy):
    probability = np.maximum(
        inside(GRID, TRUNK, RIGHT, *LEFT, FEEDER, TUMOUR, VEIN), 0.6 * inside(GRID, AORTA)
    )
    return trace_tree(np.argwhere(probability), probability[probability > 0], GRID, anatomy)


def distance_mm(tree, point):
    return float(tree.nearest(np.array([point], float))[0][0])


def test_the_tree_is_rooted_at_the_valve_and_each_node_follows_its_parent(tree):
    assert np.linalg.norm(tree.point_lps[0] - VALVE) < 11
    assert (tree.parent < np.arange(len(tree.parent))).all()
    assert (tree.distance_mm[1:] > tree.distance_mm[tree.parent[1:]]).all()


def test_it_crosses_a_gap_but_takes_in_neither_a_vein_nor_the_aorta(tree):
    assert distance_mm(tree, (78, 0, 0)) < 2
    assert distance_mm(tree, (60, 32, -30)) > 20
    assert distance_mm(tree, (0, 17, 28)) > 10


@pytest.mark.parametrize(("point", "radius_mm"), [((-30, 0, 0), 7), ((72, 0, 0), 4)])
def test_a_node_lies_on_the_centreline_and_has_its_artery_s_radius(tree, point, radius_mm):
    node = np.linalg.norm(tree.point_lps - point, axis=1).argmin()
    assert np.linalg.norm(tree.point_lps[node, 1:]) < 1.5
    assert tree.radius_mm[node] == pytest.approx(radius_mm, rel=0.25)


def test_there_is_no_tree_without_a_trunk(anatomy):
    voxels = np.argwhere(inside(GRID, VEIN))
    assert trace_tree(voxels, np.ones(len(voxels)), GRID, anatomy) is None


def test_a_clot_costs_nothing_but_a_tumour_or_a_vein_does(tree):
    occluding, small, tumour, vein = (
        tree_penalty(tree, GRID.to_lps(np.argwhere(inside(GRID, shape))))
        for shape in (((-25, 0, 0), (-40, 0, 0), 7), ((70, 0, 0), (75, 0, 0), 2), TUMOUR, VEIN)
    )
    assert occluding == small == 0
    assert min(tumour, vein) > 4


@pytest.mark.parametrize(
    ("scout", "detector", "specialist", "penalty", "trunk_hu", "reported"),
    [
        pytest.param(0.0, 7.6, 0.0, 0, 350, True, id="a sure detector stands against the specialist"),
        pytest.param(2.0, 0.0, 1.0, 0, 350, False, id="the specialist makes no finding alone"),
        pytest.param(7.6, 0.0, 0.5, 0, 350, False, id="nor does the scout"),
        pytest.param(5.0, 7.6, 0.95, 5, 350, True, id="a plain clot beyond a gap in the tree"),
        pytest.param(2.0, 7.6, 0.5, 5, 350, False, id="a mass"),
        pytest.param(3.0, 5.5, 0.5, 0, 160, False, id="a dull artery under a weak bolus"),
        pytest.param(5.0, 7.6, 0.95, 0, 150, True, id="a plain clot under a weak bolus"),
    ],
)
def test_what_the_shipped_model_reports(scout, detector, specialist, penalty, trunk_hu, reported):
    score = combine(scout, detector, specialist, penalty, trunk_hu)
    assert (score >= load_model("default").manifest.operating_point) == reported


def test_a_faint_peak_is_a_hint_unless_it_is_the_skirt_of_something_stronger():
    probability = np.zeros((20, 20, 60), np.float32)
    probability[5:12, 5:12, 5:12], probability[7:10, 7:10, 7:10] = 0.2, 0.9
    probability[8:10, 8:10, 40:42], probability[8, 8, 40] = 0.02, 0.05
    voxels = np.argwhere(probability)
    maps = ProbabilityMaps(GRID, 0.5, voxels, probability[probability > 0], voxels[:0], np.empty(0))
    (marked,), (hint,) = marked_components(maps), hints(maps)
    assert (marked.point_zyx.tolist(), hint.point_zyx.tolist()) == ([8, 8, 8], [8, 8, 40])


def test_the_tree_is_given_each_voxel_of_both_networks_once():
    scouted, detected = (
        ProbabilityMaps(GRID, 0.5, None, None, np.array(voxels), np.array(artery))
        for voxels, artery in (([[1, 1, 1], [2, 2, 2]], [0.9, 0.8]), ([[2, 2, 2], [3, 3, 3]], [0.6, 0.1]))
    )
    voxels, artery = lumen_of_both(scouted, detected)
    assert (voxels[:, 0].tolist(), artery.tolist()) == ([1, 2, 3], [0.9, 0.6, 0.1])


def test_the_detector_sees_all_around_each_lead_and_little_else():
    leads_lps = np.array([[-60, 10, 0], [88, -44, 44]])
    covered = np.zeros(GRID.shape_zyx, bool)
    for tile in plan_tiles(GRID.shape_zyx, (96, 104, 136), 8, surroundings(leads_lps, GRID)):
        covered[tile.region] = True
    assert covered[inside(GRID, *((lead, lead + 0.01, CONTEXT_MM - 1) for lead in leads_lps))].all()
    assert covered.mean() < 0.15
    assert not surroundings(np.empty((0, 3)), GRID).any()
