import numpy as np
import pytest

from engines.errors import BackendError
from engines.openvino_runner import OpenVinoRunner
from engines.verification import verified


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
