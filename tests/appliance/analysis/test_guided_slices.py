"""How the U-Nets' answers are merged and scored along the artery tree."""

from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from appliance.analysis.emboli.candidates import Search
from appliance.analysis.papers import guided_slices
from appliance.analysis.papers.guided_slices import chest_grid, find_candidates
from appliance.analysis.stages import Stages
from appliance.imaging.grid import Grid
from engines.model import load_model

GRID = Grid.upright((0, 0, 0), (39, 39, 39), 1)


def artery(supply_mm=5):
    """It runs along z, at x = 10 and y = 10."""

    def nearest(points_lps):
        from_axis_mm = np.hypot(points_lps[:, 0] - 10, points_lps[:, 1] - 10)
        return (from_axis_mm - 3).clip(0), np.zeros(len(points_lps), int)

    lumen = {
        "lumen_supply_mm": np.r_[supply_mm],
        "lumen_depth_mm": np.r_[5],
    }
    return SimpleNamespace(nearest=nearest, **lumen)


def scores(x, probability, tree, trunk_hu=350):
    voxels = np.argwhere(np.ones((4, 4, 4))) + np.array([8, 8, x])
    return [found.score for found in find_candidates(voxels, np.full(64, probability), GRID, tree, trunk_hu)]


def test_a_faint_answer_in_an_artery_outranks_a_sure_one_beside_it_or_in_a_mass():
    (inside,), (beside,), (mass,) = scores(8, 0.2, artery()), scores(14, 1, artery()), scores(8, 1, artery(0))
    assert inside > 0.5 > max(beside, mass)
    assert scores(30, 1, artery()) == []


def test_under_a_weak_bolus_a_faint_answer_is_not_believed():
    assert scores(8, 0.2, artery(), trunk_hu=160)[0] < 0.5


def test_without_a_tree_nothing_is_dropped():
    assert scores(30, 1, None)[0] > 0.9


@pytest.mark.parametrize(("chest_mm", "pixel_mm"), [(300, 0.7), (480, 0.945)])
def test_pixels_keep_their_size_in_any_field_of_view_until_the_chest_needs_more(chest_mm, pixel_mm):
    chest = Grid.upright((10, 10, 10), (10 + chest_mm, 200, 290), 1)
    scan = Grid.spanning(np.zeros(3), np.array([500.0, 400, 300]), (101, 512, 512))
    search = SimpleNamespace(
        volume=SimpleNamespace(grid=scan), anatomy=SimpleNamespace(territory_grid=lambda _: chest)
    )
    spec = load_model("unet-3axis").spec("detector")
    cubic, axial = (
        chest_grid(search, spec),
        chest_grid(search, replace(spec, slicing=replace(spec.slicing, axes=(0,)))),
    )
    assert cubic.spacing_mm == pytest.approx([pixel_mm] * 3, abs=0.005)
    assert axial.spacing_mm == pytest.approx([3, pixel_mm, pixel_mm], abs=0.005)
    assert max(cubic.shape_zyx) <= 512


def test_what_one_pass_alone_sees_counts_for_a_third(monkeypatch):
    spec = replace(load_model("unet-3axis").spec("detector"), tile_zyx=(64, 64, 64))
    answers = iter([0.9, 0, 0])
    runner = SimpleNamespace(
        spec=spec, input=np.zeros((5, 64, 64, 64), "f"), run=lambda: np.full((1, 64, 64, 64), next(answers))
    )
    monkeypatch.setattr(guided_slices, "find_arteries", lambda *_: SimpleNamespace(tree=None))
    monkeypatch.setattr(guided_slices, "find_candidates", lambda _, probabilities, *__: probabilities)
    volume, anatomy = SimpleNamespace(grid=GRID), SimpleNamespace(territory_grid=lambda _: GRID)
    search = Search(volume, np.zeros(GRID.shape_zyx, np.int16), anatomy, 350, Stages())
    merged = guided_slices.search_slices_along_arteries(runner, None, search).candidates
    assert (merged.min(), merged.max()) == pytest.approx((0.3, 0.3))
