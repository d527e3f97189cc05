"""The TensorRT back end on the stand-in for a GPU. `test_gpu.py` needs a real one."""

import numpy as np
import pytest

from engines import plans
from engines.arrays import on_gpu, to_host
from engines.backend import open_backend
from engines.build import build_engines
from engines.errors import ModelError, WrongNumbersError
from engines.inference import segment
from engines.kernels.launch import KERNELS
from engines.layers import distinct_operators, narrow, transposed_upsampling
from engines.model import load_model
from engines.verification import compare_kernels
from tests.fake_gpu.faults import spoil_fused_upsampling


def load(model):
    with open_backend("tensorrt-rtx") as backend:
        backend.load(model, "detector")


def test_each_output_of_a_segmentation_matches_the_cpu_s(card, model, hu):
    with open_backend("tensorrt-rtx") as gpu, open_backend("cpu") as cpu:
        actual, expected = (
            segment(each.load(model, "anatomy"), each.upload(hu), np.eye(4), hu.shape) for each in (gpu, cpu)
        )
        assert on_gpu(actual.mask)
        assert gpu.load(model, "anatomy").input.dtype == np.float16
        np.testing.assert_allclose(to_host(actual.probability), expected.probability, atol=0.01)


def test_every_kernel_passes_the_doctor_s_checks(card):
    with open_backend("tensorrt-rtx") as backend:
        assert [comparison for comparison in compare_kernels(backend.upload) if not comparison.passed] == []
    assert card.kernels_launched == set(KERNELS)


def test_a_second_start_builds_and_compiles_nothing(card, model):
    load(model)
    load(model)
    assert card.plans_built == card.engines_compiled == len(model.networks)


def test_a_cached_plan_that_tensorrt_rejects_is_built_again(card, model):
    *_, detector = build_engines(model, "tensorrt-rtx")
    plans._write(detector.path, b"\xff is intact, but no plan")
    load(model)
    assert card.plans_built == len(model.networks) + 1


def test_a_network_that_does_not_fit_its_manifest_is_refused(card, make_model):
    with pytest.raises(ModelError, match="its manifest says"):
        load(make_model(outputs=("one", "too many")))


def test_a_wrong_fusion_is_refused_and_narrowed_to_its_two_layers(card, model, make_model):
    card.miscompile, old = spoil_fused_upsampling, make_model(transposed=True)
    with pytest.raises(WrongNumbersError, match=r"detector\.onnx wrongly"):
        load(old)
    with open_backend("tensorrt-rtx") as backend:
        assert all(
            layers.compare(backend.evaluate, [node]).passed for layers, node in distinct_operators(old)
        )
        wrong, suspect = narrow(old, "detector", backend.evaluate), transposed_upsampling()
        assert wrong.name == "ConvTranspose (c) + Add (d)"
        assert wrong.where == "wrong at [0-0, 0-7, 0-31, 16-63, 0-47] of (1, 8, 32, 64, 48)"
        assert not suspect.compare(backend.evaluate, suspect.nodes).passed
        assert narrow(model, "detector", backend.evaluate) is None


def test_a_fault_is_found_in_the_shipped_detector_too_which_sees_nothing_in_noise(card):
    def spoil_additions(graph):
        for node in graph.node:
            node.op_type = node.op_type.replace("Add", "Sub")

    card.miscompile = spoil_additions
    with open_backend("tensorrt-rtx") as backend:
        assert narrow(load_model("default"), "detector", backend.evaluate).name.startswith("Add (")


def test_a_wrong_operator_is_named_alone(card, model):
    def spoil_relu(graph):
        for node in graph.node:
            node.op_type = node.op_type.replace("Relu", "Abs")

    card.miscompile = spoil_relu
    with open_backend("tensorrt-rtx") as backend:
        comparisons = [layers.compare(backend.evaluate, [node]) for layers, node in distinct_operators(model)]
        assert [comparison.name for comparison in comparisons if not comparison.passed] == ["Relu (skip)"]
        assert narrow(model, "detector", backend.evaluate).name == "Relu (skip)"
