import platform

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from engines.model import SHIPPED_MODELS
from engines.openvino_runner import OpenVinoRunner
from export.pixel_shuffle import read_weights


@pytest.fixture
def old_and_new(make_model):
    """The same detector as 0.1.0 exported it, and as it is exported now."""
    return make_model(transposed=True), make_model()


def graph_of(model):
    return onnx.load_from_string(model.read_onnx("detector"))


def layers_and_output(model):
    runner = OpenVinoRunner(model, "detector", "fp32")
    runner.input[...] = np.random.default_rng(0).random(runner.input.shape)
    compiled = runner._request.get_compiled_model().get_runtime_model()
    return sorted(node.rt_info["layerType"].astype(str) for node in compiled.get_ops()), runner.run().copy()


def test_no_shipped_network_has_a_transposed_convolution():
    operators = {
        node.op_type for path in SHIPPED_MODELS.glob("*/*.onnx") for node in onnx.load(path).graph.node
    }
    assert "Conv" in operators
    assert "ConvTranspose" not in operators


def test_the_file_as_a_gpu_reads_it_computes_the_transposed_convolution(model, torch_modules):
    import torch

    tile = np.random.default_rng(0).random((1, 2, 4, 6, 8)).astype(np.float16)
    (actual,) = ReferenceEvaluator(graph_of(model)).run(None, {"tile": tile})
    np.testing.assert_allclose(actual, torch_modules["detector"](torch.from_numpy(tile).float()), atol=0.002)


def test_x86_runs_the_same_layers_and_gives_the_same_bits_with_either_form(old_and_new, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    (old_layers, old), (new_layers, new) = map(layers_and_output, old_and_new)
    assert "Deconvolution" in new_layers
    assert new_layers == old_layers
    np.testing.assert_array_equal(new, old)


def test_an_arm_processor_keeps_the_file_s_form(model, monkeypatch):
    _, expected = layers_and_output(model)
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    layers, output = layers_and_output(model)
    assert "Deconvolution" not in layers
    np.testing.assert_allclose(output, expected, atol=1e-5)


def test_either_form_gives_pytorch_the_same_weights(old_and_new):
    old, new = (read_weights(graph_of(model).graph) for model in old_and_new)
    for name, weights in old.items():
        np.testing.assert_array_equal(new[name], weights, strict=True)
