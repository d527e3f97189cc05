"""What the pictures show, judged by their pixels."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from appliance.analysis.evidence import Analysis, Evidence, Lumen
from appliance.domain.result import Caliper, Quality, Verdict
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume
from appliance.reports import views
from appliance.reports.pages import lay_out_pages
from appliance.reports.pictures import draw_pictures
from appliance.reports.tree_view import draw_tree
from appliance.reports.wording import MARK
from tests.appliance.reports.test_outputs import embolus
from tests.appliance.service.kit import make_result

GRID = Grid.upright((-50, -50, -50), (50, 50, 50), 1)
WINDOW = (100, 700)
#: 20 mm to the left, 10 to the back and 30 towards the head; and one as high on the right.
BOX = np.s_[77:84, 57:64, 67:74]
SPOT, OTHER = embolus(GRID, BOX), embolus(GRID, np.s_[77:84, 57:64, 17:24])


@pytest.fixture(scope="module")
def volume():
    hu = np.full(GRID.shape_zyx, -1000, np.int16)
    hu[BOX] = 1000
    return Volume(hu, GRID, 1)


def where(picture, colour):
    """The columns and rows of the pixels of exactly this colour."""
    return np.argwhere((np.asarray(picture) == colour).all(axis=2))[:, ::-1]


def axial(z, **fields):
    return views.View(views.AXIAL, np.array([0.0, 0, z]), 100, 400, **fields)


@pytest.mark.parametrize(
    ("plane", "seen_at"), [(views.AXIAL, (70, 60)), (views.CORONAL, (70, 20)), (views.SAGITTAL, (60, 20))]
)
def test_left_back_and_head_are_drawn_where_the_letters_say(volume, plane, seen_at):
    centre = np.multiply((20, 10, 30), np.cross(plane.right, plane.down) != 0).astype(float)
    picture = views.draw_section(views.View(plane, centre, 100, 400), volume, WINDOW, [SPOT])
    x, y = 4 * np.array(seen_at)
    assert (np.asarray(picture)[y - 10 : y + 10, x - 10 : x + 10] == 255).all()
    assert MARK in [picture.getpixel((x + step, y)) for step in range(14, 30)]


def test_other_findings_are_outlined_in_their_own_colour_and_only_in_their_slices(volume):
    picture = views.draw_section(axial(30), volume, WINDOW, [SPOT, OTHER], subject=SPOT)
    assert where(picture, MARK)[:, 0].min() > 200 > where(picture, views.OTHER_MARK)[:, 0].max()
    assert not len(where(views.draw_section(axial(20), volume, WINDOW, [SPOT, OTHER]), MARK))


def test_caliper_is_drawn_between_its_points(volume):
    picture = views.draw_caliper(axial(0), volume, WINDOW, Caliper("rv", (-30, 10, 0), (10, 10, 0)))
    marked = where(picture, MARK)
    np.testing.assert_allclose([marked.min(axis=0), marked.max(axis=0)], [(80, 233), (240, 247)], atol=2)


def test_no_side_is_lettered_if_the_orientation_is_in_doubt(volume):
    sure, unsure = (
        views.draw_section(axial(0, sides_known=known), volume, WINDOW, []) for known in (True, False)
    )
    assert sure.crop((0, 180, 30, 220)).getbbox()
    assert not unsure.crop((0, 180, 30, 220)).getbbox()


def test_tree_shows_a_clot_on_its_own_side_through_the_artery_around_it():
    arteries = np.zeros(GRID.shape_zyx, bool)
    arteries[70:90, 40:80, 10:90] = arteries[10:90, 40:60, 45:55] = True
    pixels = np.asarray(draw_tree(Lumen(GRID, arteries), [SPOT], 400, numbered=0, sides=True)).astype(int)
    clot, artery = (np.argwhere(sign * (pixels[..., 0] - pixels[..., 2]) > 20)[:, ::-1] for sign in (1, -1))
    share_of_tree = (clot.mean(axis=0) - artery.min(axis=0)) / np.ptp(artery, axis=0)
    np.testing.assert_allclose(share_of_tree, (60.5 / 80, 9.5 / 80), atol=0.02)


def test_evidence_survives_the_ledger_and_that_of_the_first_release_opens():
    arteries = Lumen(GRID, np.random.default_rng(0).random(GRID.shape_zyx) < 0.01)
    again = Evidence.decode(Evidence((replace(SPOT, proximal_mm=(19, 9, 29)),), GRID, arteries).encode())
    assert again.emboli[0].focus_mm == (19, 9, 29)
    assert np.array_equal(again.arteries.mask, arteries.mask)

    finding = {"point_mm": (1, 2, 3), "score": 0.9, "volume_ml": 0.002, "side": "left", "level": "lobar"}
    old = Evidence.decode(
        msgspec.msgpack.encode(([(finding, ((1, 1, 3), np.eye(4).tolist()), b"\xa0")], None))
    )
    assert (old.emboli[0].mask.tolist(), old.emboli[0].focus_mm) == ([[[True, False, True]]], (1, 2, 3))


@pytest.mark.parametrize("limitations", [0, 14, 40])
def test_crowded_summary_keeps_clear_of_the_notice(volume, limitations):
    result = make_result(
        verdict=Verdict.SUSPECTED,
        findings=(SPOT.finding,) * 30,
        limitations=("the lung bases are cut off",) * limitations,
        quality=Quality(artery_hu=300),
    )
    pictures = draw_pictures(Analysis(result, volume, Evidence((SPOT,))), series_number=4)
    summary, finding = lay_out_pages(result, pictures)
    assert pictures.findings[0].place == "series 4, slice at 30.0 mm"
    assert summary.crop((0, 1110, 1048, 1148)) == finding.crop((0, 1110, 1048, 1148))
