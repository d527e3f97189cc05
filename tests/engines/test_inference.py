from functools import partial

import numpy as np
import pytest

from engines.backend import open_backend
from engines.errors import ModelError
from engines.inference import segment, segment_sparse
from engines.kernels.resample import resample
from engines.openvino_runner import OpenVinoRunner
from engines.runner import input_shape

INDEX_MAP = np.array([[0, 0.5, 0, 1], [-1, 0, 0, 30], [0, 0, 0.75, -2], [0, 0, 0, 1]])
SHAPE = (30, 40, 60)


class Echo:
    """A network whose probability is its first window, so that the right answer is known."""

    def __init__(self, model, gain=1):
        self.spec, self.gain = model.spec("detector"), gain
        self.input = np.empty(input_shape(self.spec), np.float32)

    def run(self):
        return self.input[:1] * self.gain


class ShrinkingEcho(Echo):
    def fit(self, extent_zyx):
        self.input = np.empty((len(self.input), *extent_zyx), np.float32)


@pytest.mark.parametrize("shape", [SHAPE, (16, 32, 48), (5, 70, 9), (1, 1, 1)])
def test_tiles_leave_no_trace(model, hu, shape):
    result = segment(Echo(model), hu, INDEX_MAP, shape)
    expected = ((resample(hu, INDEX_MAP, shape) + 1000) / 1400).clip(0, 1)
    np.testing.assert_allclose(result.probability, expected[None], atol=1e-5)
    np.testing.assert_array_equal(result.mask, result.probability >= 0.5, strict=True)


@pytest.mark.parametrize("shrinks", [False, True])
def test_what_is_wanted_is_as_in_the_whole_and_what_lies_far_from_it_stays_zero(model, hu, shrinks):
    runner, progress = (ShrinkingEcho if shrinks else Echo)(model), []
    wanted = np.zeros(SHAPE, bool)
    wanted[3:20, 9:39, 20:45] = True
    part = segment(
        runner, hu, INDEX_MAP, SHAPE, wanted=wanted, on_progress=lambda *step: progress.append(step)
    )
    whole = segment(runner, hu, INDEX_MAP, SHAPE)
    np.testing.assert_allclose(part.probability[:, wanted], whole.probability[:, wanted], atol=1e-5)
    assert whole.mask[..., :16].any()
    assert not part.mask[..., :16].any()
    assert not part.probability[:, 24:].any()
    assert progress == [(1, 2), (2, 2)]


def test_two_lanes_give_what_one_gives_and_the_same_bits_each_time(model, hu):
    one, two = (OpenVinoRunner(model, "detector", "fp32", lanes) for lanes in (1, 2))
    alone, first, second = (segment(runner, hu, INDEX_MAP, SHAPE).probability for runner in (one, two, two))
    np.testing.assert_allclose(first, alone, atol=1e-5)
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("lanes", [0, 1, 2], ids=["fixed shape", "one lane", "two lanes"])
def test_sparse_answer_is_the_dense_one_to_within_its_floor(model, hu, lanes):
    runner = OpenVinoRunner(model, "detector", "fp32", lanes) if lanes else Echo(model)
    (dense,) = segment(runner, hu, INDEX_MAP, SHAPE).probability
    floor = float(np.quantile(dense, 0.8))
    indices, (probability,) = segment_sparse(runner, hu, INDEX_MAP, SHAPE, [floor])
    assert (np.diff(np.ravel_multi_index(indices, SHAPE)) > 0).all()
    assert len(probability) < dense.size / 2
    sparse = np.zeros_like(dense)
    sparse[*indices] = probability
    assert (dense - sparse).min() > -1e-5
    assert (dense - sparse).max() < floor + 1e-5
    assert np.median(abs(dense[*indices] - probability)) < 1e-5


@pytest.mark.parametrize(("floor", "wanted"), [(2, None), (0, np.zeros(SHAPE, bool))])
def test_sparse_answer_may_be_empty(model, hu, floor, wanted):
    voxels = segment_sparse(Echo(model), hu, INDEX_MAP, SHAPE, [floor], wanted=wanted)
    assert (voxels.indices_zyx.shape, voxels.probability.shape) == ((3, 0), (1, 0))


@pytest.mark.parametrize("run", [segment, partial(segment_sparse, floors=[0.5])])
def test_overflow_never_reads_as_nothing_found(model, hu, run):
    with pytest.raises(ModelError, match="not numbers"):
        run(Echo(model, gain=np.nan), hu, INDEX_MAP, SHAPE)


def test_overlap_as_large_as_a_tile_is_refused(make_model, hu):
    with pytest.raises(ModelError, match="overlap"):
        segment(Echo(make_model(overlap=16)), hu, INDEX_MAP, SHAPE)


def test_softmax_survives_blending(model, hu):
    with open_backend("cpu") as backend:
        result = segment(backend.load(model, "anatomy"), backend.upload(hu), INDEX_MAP, SHAPE)
    assert result.probability.shape == result.mask.shape == (4, *SHAPE)
    np.testing.assert_allclose(result.probability.sum(axis=0), 1, atol=0.01)
