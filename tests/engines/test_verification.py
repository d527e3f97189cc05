import numpy as np
import pytest

from engines import verification
from engines.errors import BackendError
from engines.model import load_model
from engines.openvino_runner import OpenVinoRunner
from engines.verification import compare_kernels, verified


class Altered:
    def __init__(self, runner, alter):
        self.spec, self.input = runner.spec, runner.input
        self.run = lambda: alter(runner.run())


def check(model, alter):
    runner, reference = (OpenVinoRunner(model, "detector") for _ in range(2))
    altered = Altered(runner, alter)
    return verified("tensorrt", altered, reference) is altered


def test_half_precision_passes(model):
    assert check(model, lambda output: output.astype(np.float16))


@pytest.mark.parametrize(
    "alter",
    [lambda p: p * (np.arange(p.shape[2]) > 0)[:, None], lambda p: p * np.nan],
    ids=["one row lost", "not a number"],
)
def test_a_runtime_that_computes_wrongly_is_refused(model, alter):
    with pytest.raises(BackendError, match=r"computes detector\.onnx wrongly"):
        check(model, alter)


@pytest.mark.parametrize(
    "alter",
    [lambda p: p.clip(max=0.002), lambda p: p * (np.arange(p.shape[2]) < 96)[:, None]],
    ids=["never sure", "last rows lost"],
)
def test_a_fault_shows_in_the_shipped_detector_too_which_finds_little_in_blobs(alter):
    with pytest.raises(BackendError, match="wrongly"):
        check(load_model("default"), alter)


def test_the_host_s_kernels_match_their_definitions():
    assert [comparison.passed for comparison in compare_kernels(lambda hu: hu)] == [True] * 10


def test_a_scan_that_arrives_shifted_fails_the_resampling_kernels():
    failed = [c.name for c in compare_kernels(lambda hu: np.roll(hu, 1)) if not c.passed]
    assert failed == ["resample", "resample and window"]


def test_a_merge_that_drops_tiles_fails(monkeypatch):
    merge = verification.merge
    monkeypatch.setattr(
        verification, "merge", lambda values, tile, *rest: any(tile.origin_zyx) and merge(values, tile, *rest)
    )
    assert [c.name for c in compare_kernels(lambda hu: hu) if not c.passed] == ["merge"]
