"""Names, saddles and obstruction, on model trees whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from appliance.analysis.anatomy.structures import Structure
from tests.appliance.analysis.model_lungs import GRID, SEGMENTS, TUBES, model_lungs


@pytest.fixture(scope="module")
def lungs():
    return model_lungs(0)


def site(lungs, clot):
    finding = lungs.grade(clot).emboli[0].finding
    return finding.side, finding.level, finding.artery


def saddle(lungs, gap=0.0):
    return [lungs.clot(main, gap, 0.8, width=0.4) for main in ("right main", "left main")]


@pytest.mark.parametrize("artery", [name for name in TUBES if name.startswith(("right", "left"))])
def test_each_large_artery_is_named(lungs, artery):
    level = "central" if "main" in artery else "lobar"
    assert site(lungs, lungs.clot(artery, 0.55, 0.85)) == (artery.split()[0], level, artery)


def test_each_segment_is_put_in_its_own_lobe_or_in_none(lungs):
    lobes = {"lingula": "left upper lobe", "right interlobar": "right lower lobe"}
    lobes["left interlobar"] = "left lower lobe"
    named = 0
    for segment, (parent, _) in SEGMENTS.items():
        side, level, artery = site(lungs, lungs.clot(segment))
        assert (side[0].upper(), level) == (segment[0], "segmental")
        assert artery in (None, lobes.get(parent, parent))
        named += artery is not None
    assert named >= 18


def test_level_is_that_of_the_most_proximal_artery_reached(lungs):
    twig = lungs.clot("R9a", 0.3, 0.9, width=1)
    assert site(lungs, twig)[1] == "subsegmental"
    mostly_lobar = [lungs.clot("left interlobar", 0, 1), lungs.clot("left lower lobe", 0, 1)]
    graded = lungs.grade(twig, np.concatenate([lungs.clot("left main", 0.7, 1, width=0.3), *mostly_lobar]))
    assert [each.finding.level for each in graded.emboli] == ["central", "subsegmental"]
    assert graded.extent.sides == "bilateral"
    assert graded.emboli[0].focus_mm[2] > GRID.to_lps(mostly_lobar[0])[:, 2].mean()


def test_saddle_is_found_whole_or_in_two_pieces(lungs):
    whole = lungs.grade(np.concatenate(saddle(lungs)))
    assert (whole.extent.saddle, whole.extent.sides) == (True, "bilateral")
    assert whole.emboli[0].finding.artery == "trunk"
    assert lungs.grade(*saddle(lungs, gap=0.2)).extent.saddle


def test_other_central_clots_are_no_saddle(lungs):
    assert not lungs.grade(*saddle(lungs, gap=0.6)).extent.saddle
    assert not lungs.grade(lungs.clot("trunk", 0.3, 1)).extent.saddle
    assert not lungs.grade(saddle(lungs)[0]).extent.saddle


@pytest.mark.parametrize(
    ("narrowed", "occluded", "index"),
    [
        (["R8"], [], 1),
        ([], ["R8", "L3"], 4),
        ([], ["R9a", "R9b"], 1),
        (["left lower lobe", "L9"], ["L8"], 5),
        (["right upper lobe"], ["left lower lobe"], 11),
        (["right interlobar"], [], 7),
        ([], ["left upper lobe"], 6),
        (["right main"], ["right upper lobe"], 13),
        (["left upper lobe"], ["right main"], 23),
        (["left main", "right main"], [], 20),
        ([], ["left main", "right main"], 40),
    ],
)
def test_obstruction_is_near_qanadlis_index(lungs, narrowed, occluded, index):
    assert lungs.obstruction(narrowed, occluded) == pytest.approx(2.5 * index, abs=3)


def test_tree_that_reaches_only_one_lung_gives_a_side_and_no_more():
    halved = model_lungs(0, without=("left", "lingula", "L"))
    graded = halved.grade(halved.clot("right lower lobe"))
    assert (graded.emboli[0].finding.side, graded.emboli[0].finding.artery) == ("right", None)
    assert graded.extent.obstruction_percent is None


def test_lung_around_a_clot_overrules_the_trees_side(lungs):
    clot, labels = lungs.clot("R9"), lungs.anatomy.labels.copy()
    around = lungs.anatomy.grid.region_around(GRID.cube(GRID.to_lps(clot).mean(axis=0), 2, 30))
    labels[around] = Structure.LEFT_LUNG
    side, _, artery = site(replace(lungs, anatomy=replace(lungs.anatomy, labels=labels)), clot)
    assert (side, artery) == ("left", None)


def test_no_side_is_named_if_the_orientation_is_in_doubt(lungs):
    graded = lungs.grade(lungs.clot("R9"), lungs.clot("L9"), sides_known=False)
    assert {(each.finding.side, each.finding.artery) for each in graded.emboli} == {(None, None)}
    assert graded.extent.sides is None
