import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from export.evaluation.matching import TOLERANCES_MM, match
from tests.export.evaluation.constructed import GRID, finding, mask

BLOCK = np.s_[5:8, 10:15, 10:15]


def outcome(clot, *findings):
    """Emboli found, emboli in all and false positives, at 0, 2 and 5 mm."""
    return [
        (sum(embolus.found for embolus in m.emboli), len(m.emboli), len(m.false_positives))
        for m in match(clot, GRID, findings, findings).values()
    ]


@pytest.mark.parametrize(
    ("index_zyx", "hits"),
    [
        ((6, 12, 14), (1, 1, 1)),
        ((6, 12, 16), (0, 1, 1)),
        ((8, 12, 12), (0, 1, 1)),
        ((9, 12, 12), (0, 0, 1)),
        ((6, 16, 16), (0, 0, 1)),
        ((6, 12, 19), (0, 0, 1)),
        ((6, 12, 20), (0, 0, 0)),
        ((6, 12, -5), (0, 0, 0)),
    ],
)
def test_the_tolerance_is_a_ball_in_millimetres(index_zyx, hits):
    assert outcome(mask(BLOCK), finding(index_zyx)) == [(hit, 1, 1 - hit) for hit in hits]


def test_clots_that_touch_when_dilated_are_one_embolus_of_their_joint_volume():
    clot = mask(BLOCK, np.s_[5:8, 10:15, 19:24])
    assert outcome(clot, finding((6, 12, 12))) == [(1, 2, 0), (1, 1, 0), (1, 1, 0)]
    assert match(clot, GRID, (), ())[2].emboli[0].volume_ml == pytest.approx(0.3)


def test_voxels_that_meet_at_a_corner_are_one_embolus():
    assert outcome(mask((3, 3, 3), (4, 4, 4)))[0] == (0, 1, 0)


def test_a_second_hit_is_neither_true_nor_false():
    assert outcome(mask(BLOCK), finding((6, 12, 12)), finding((6, 13, 13))) == [(1, 1, 0)] * 3


def test_every_finding_in_a_clear_scan_is_false():
    assert outcome(mask(), finding((0, 0, 0)), finding((6, 13, 13))) == [(0, 0, 2)] * 3


def test_candidates_below_the_operating_point_give_scores_and_no_counts():
    candidates = finding((6, 12, 12), 0.2), finding((6, 13, 13), 0.3), finding((15, 30, 40), 0.1)
    result = match(mask(BLOCK), GRID, (), candidates)[2]
    assert [(embolus.found, embolus.score) for embolus in result.emboli] == [(False, 0.3)]
    assert (result.false_positives, result.false_scores) == ((), (0.1,))


voxels = st.tuples(*(st.integers(0, n // 2) for n in GRID.shape_zyx))


@given(clots=st.lists(voxels, min_size=1, max_size=8), points=st.lists(voxels, max_size=8))
def test_cropping_agrees_with_dilating_the_whole_scan(clots, points):
    clot = mask(*clots)
    distance_mm = ndimage.distance_transform_edt(~clot, sampling=GRID.spacing_mm)
    expected = []
    for tolerance in TOLERANCES_MM:
        labels, count = ndimage.label(distance_mm <= tolerance, np.ones((3, 3, 3)))
        hits = [labels[point] for point in points]
        expected.append((len(set(hits) - {0}), count, hits.count(0)))
    assert outcome(clot, *map(finding, points)) == expected
