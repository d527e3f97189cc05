"""The whole pipeline on a GPU gives what it gives on the host."""

import numpy as np
import pytest
import torch

from appliance.pipeline import Analyser
from engines.backend import Backend, open_backend
from engines.model import load_model
from engines.runner import input_shape
from export.designs import DESIGNS
from export.onnx_export import import_network
from export.torch_runner import open_torch_backend

pytestmark = pytest.mark.gpu


class Reference:
    """FP32 PyTorch between NumPy's own steps."""

    def __init__(self, module, spec):
        self.module, self.spec, self.input = module, spec, np.zeros(input_shape(spec), np.float32)

    def run(self):
        with torch.no_grad():
            return self.module(torch.from_numpy(self.input)[None])[0].numpy()


@pytest.fixture(scope="module")
def modules():
    return {
        design.name: design.for_inference(import_network(load_model("default"), design)) for design in DESIGNS
    }


@pytest.fixture(scope="module")
def expected(modules, clotted_phantom):
    with Backend("reference", lambda model, name: Reference(modules[name], model.spec(name))) as backend:
        return Analyser(load_model("default"), backend).examine(clotted_phantom.volume)


@pytest.mark.parametrize("runtime", ["torch", "tensorrt", "tensorrt-rtx"])
def test_gpu_finds_what_the_host_finds(runtime, modules, expected, clotted_phantom, tmp_path):
    pytest.importorskip(runtime.replace("-", "_"))
    with open_torch_backend(modules) if runtime == "torch" else open_backend(runtime, tmp_path) as backend:
        seen = Analyser(load_model("default"), backend).examine(clotted_phantom.volume)
    assert seen.gpu_fault is None
    assert seen.verdict == expected.verdict == "suspected"
    assert seen.quality.artery_hu == pytest.approx(expected.quality.artery_hu, abs=3)
    found, wanted = (sorted(one.findings, key=lambda finding: finding.volume_ml) for one in (seen, expected))
    assert [f.volume_ml for f in found] == pytest.approx([f.volume_ml for f in wanted], rel=0.03)
    assert [(f.side, f.level) for f in found] == [(f.side, f.level) for f in wanted]
