import numpy as np
import pytest

from engines.backend import open_backend
from engines.errors import ModelError
from engines.inference import segment
from engines.kernels.resample import resample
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


def test_refused_tiles_are_not_run_and_stay_zero(model, hu):
    progress = []
    result = segment(
        Echo(model),
        hu,
        INDEX_MAP,
        SHAPE,
        wanted=lambda region: region if region[0].start == 0 else None,
        on_progress=lambda *step: progress.append(step),
    )
    whole = segment(Echo(model), hu, INDEX_MAP, SHAPE)
    assert progress == [(1, 4), (2, 4), (3, 4), (4, 4)]
    np.testing.assert_array_equal(result.probability[:, :7], whole.probability[:, :7])
    assert not result.probability[:, 16:].any()
    assert not result.mask[:, 16:].any()


@pytest.mark.parametrize("shrinks", [False, True])
def test_tiles_cut_down_to_a_box_give_the_same_inside_it_and_nothing_outside(model, hu, shrinks):
    runner = (ShrinkingEcho if shrinks else Echo)(model)
    box = np.s_[3:20, 7:39, 20:45]

    def wanted(region):
        return (
            box
            if all(a.start < b.stop and b.start < a.stop for a, b in zip(region, box, strict=True))
            else None
        )

    expected = np.zeros((1, *SHAPE))
    expected[:, *box] = segment(runner, hu, INDEX_MAP, SHAPE).probability[:, *box]
    np.testing.assert_allclose(
        segment(runner, hu, INDEX_MAP, SHAPE, wanted=wanted).probability, expected, atol=1e-5
    )


def test_overflow_never_reads_as_nothing_found(model, hu):
    with pytest.raises(ModelError, match="not numbers"):
        segment(Echo(model, gain=np.nan), hu, INDEX_MAP, SHAPE)


def test_overlap_as_large_as_a_tile_is_refused(make_model, hu):
    with pytest.raises(ModelError, match="overlap"):
        segment(Echo(make_model(overlap=16)), hu, INDEX_MAP, SHAPE)


def test_softmax_survives_blending(model, hu):
    with open_backend("cpu") as backend:
        result = segment(backend.load(model, "anatomy"), backend.upload(hu), INDEX_MAP, SHAPE)
    assert result.probability.shape == result.mask.shape == (4, *SHAPE)
    np.testing.assert_allclose(result.probability.sum(axis=0), 1, atol=0.01)
