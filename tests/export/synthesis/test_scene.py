from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from export.synthesis.clots import choose_nodes, walk
from export.synthesis.fields import blur, grow, make_spheres, stamp
from export.synthesis.scene import SynthesisSettings, synthesise_scene
from export.synthesis.source import SourceScan


@pytest.fixture(scope="module")
def source(packed):
    return SourceScan.of(packed.chest, torch.device("cpu"))


def paint(source, synthesis, seed=1):
    torch.manual_seed(seed)
    return synthesise_scene(np.random.default_rng(seed), source, synthesis)


@given(st.floats(2, 22))
def test_a_stamped_sphere_has_its_volume(radius):
    canvas = stamp(make_spheres((30.3, 29.6, 31), radius), torch.empty(60, 61, 62))
    assert float(canvas.sum()) == pytest.approx(4 / 3 * np.pi * radius**3, rel=0.1)


def test_a_sphere_at_the_edge_does_not_wrap_around():
    canvas = stamp(make_spheres((0, 0, 19), 4), torch.empty(20, 20, 20))
    assert canvas[:5, :5, 15:].count_nonzero() == canvas.count_nonzero() > 0


def test_blur_is_a_gaussian():
    volume = np.random.default_rng(0).normal(size=(12, 13, 14)).astype(np.float32)
    expected = ndimage.gaussian_filter(volume, (1.5, 0, 1), mode="constant", truncate=2)
    assert np.allclose(blur(torch.from_numpy(volume), (1.5, 0, 1)), expected, atol=1e-5)


@given(st.integers(0, 999))
def test_a_walk_stays_downstream_and_within_its_length(packed, seed):
    rng, tree = np.random.default_rng(seed), packed.chest.arteries
    (start,) = choose_nodes(rng, tree, 1, least_hu=100)
    nodes = walk(rng, tree, start, 20, branching=0.5)
    assert nodes[0] == start
    assert nodes.max() < tree.end[start]
    assert np.linalg.norm(tree.index_zyx[nodes] - tree.index_zyx[start], axis=1).max() <= 20


def test_taking_the_contrast_out_leaves_noisy_blood(source):
    lumen = source.tissue_hu[~grow(~source.artery, 3)]
    assert float(lumen.mean()) == pytest.approx(40, abs=10)
    assert float(lumen.std()) > 3


def test_clots_are_dark_and_lie_in_arteries(source):
    scene = paint(source, SynthesisSettings(clots=(8, 8), decoys=0, collapse=0))
    assert scene.clot.sum() > 500
    assert not (scene.clot & ~grow(source.artery, 4)).any()
    assert scene.hu[scene.clot].median() < 0.5 * scene.hu[~grow(~source.artery, 2) & ~scene.clot].median()


def test_decoys_are_no_clots_and_leave_the_lumen_open(source):
    scene = paint(source, SynthesisSettings(clots=(0, 0), decoys=3, trunk_hu=(380, 380)))
    assert not scene.clot.any()
    assert (scene.hu[source.lung] > -50).sum() > (source.tissue_hu[source.lung] > -50).sum() + 5000
    assert scene.hu[~grow(~source.artery, 2)].quantile(0.01) > 200


def test_of_a_real_outline_the_dark_part_is_clot_and_the_bright_rim_doubtful(source):
    outline = torch.zeros_like(source.clot)
    outline[50:56, 50:55, 50:55] = True
    tissue_hu = source.tissue_hu.clone()
    tissue_hu[50:53, 50:55, 50:55], tissue_hu[53:56, 50:55, 50:55] = 50, 500
    outlined = replace(source, clot=outline, tissue_hu=tissue_hu, iodine_hu=source.iodine_hu * ~outline)
    scene = paint(outlined, SynthesisSettings(clots=(0, 0)))
    assert torch.equal(scene.clot, outline & (tissue_hu == 50))
    assert torch.equal(scene.doubtful, outline & (tissue_hu == 500))
