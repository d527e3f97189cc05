"""The GPU path against the same steps on the host. Each runtime is tested on its own."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from engines import plans
from engines.arrays import array_module, ndimage_module, on_gpu, to_host
from engines.backend import open_backend
from engines.build import build_engines
from engines.errors import ModelError
from engines.gpu import STAGING_VOXELS, Gpu
from engines.inference import segment
from engines.runner import input_shape
from engines.tensorrt_library import MODULES, import_tensorrt
from engines.tensorrt_runner import TensorRtRunner
from engines.verification import compare_kernels
from export.torch_runner import open_torch_backend

pytestmark = pytest.mark.gpu

INDEX_MAP = np.array([[0.7, 0.1, 0, -1.003], [0, 0.9, 0, 0.5], [0, 0, -0.75, 43.2], [0, 0, 0, 1]])
SHAPE = (30, 40, 60)
TENSORRT = [
    pytest.param(name, marks=pytest.mark.skipif(not find_spec(module), reason=f"needs {module}"))
    for name, module in MODULES.items()
]


class HostRunner:
    """The reference: FP32 PyTorch on the CPU."""

    def __init__(self, module, spec):
        self.module, self.spec, self.input = module, spec, np.empty(input_shape(spec), np.float32)

    def run(self):
        return self.module(torch.from_numpy(self.input)[None])[0].numpy()


@pytest.fixture
def assert_matches_host(model, torch_modules, hu):
    def check(runner, network, upload):
        reference = HostRunner(torch_modules[network], model.spec(network))
        for scan in (hu, -hu):
            result = segment(runner, upload(scan), INDEX_MAP, SHAPE)
            assert on_gpu(result.probability)
            probability = to_host(result.probability)
            expected = segment(reference, scan, INDEX_MAP, SHAPE).probability
            np.testing.assert_allclose(probability, expected, atol=0.01)
            np.testing.assert_array_equal(to_host(result.mask), probability >= runner.spec.threshold)

    return check


def test_uploads_longer_than_the_staging_buffers_arrive_whole():
    scan = np.random.default_rng(0).integers(-1024, 3072, (7, 2, STAGING_VOXELS // 4 + 1), dtype=np.int16)
    scans = [scan, scan[::-1], scan[:1, :1, :5]]
    with closing(Gpu()) as gpu:
        for uploaded, expected in zip([gpu.upload(scan) for scan in scans], scans, strict=True):
            np.testing.assert_array_equal(to_host(uploaded), expected, strict=True)


def test_the_doctor_s_kernel_checks_pass():
    with closing(Gpu()) as gpu:
        assert [comparison for comparison in compare_kernels(gpu.upload) if not comparison.passed] == []


def test_work_stays_on_one_stream_until_the_gpu_is_closed(hu):
    with closing(Gpu()) as gpu:
        volume = gpu.upload(hu)
        cupy = array_module(volume)
        assert cupy.cuda.get_current_stream().ptr != 0
        assert ndimage_module(volume).label(volume > 900)[1] == ndimage_module(hu).label(hu > 900)[1]
    assert cupy.cuda.get_current_stream().ptr == 0
    assert int(volume.sum()) == hu.sum()


@pytest.mark.parametrize("name", ["torch", *TENSORRT])
@pytest.mark.parametrize("network", ["anatomy", "detector"])
def test_segmentation_on_a_worker_thread_matches_the_host(
    name, network, model, torch_modules, assert_matches_host, tmp_path
):
    def work():
        with (
            open_torch_backend(torch_modules) if name == "torch" else open_backend(name, tmp_path) as backend
        ):
            assert_matches_host(backend.load(model, network), network, backend.upload)
            assert (backend.name, backend.warnings) == (name, ())

    with ThreadPoolExecutor(1) as worker:
        worker.submit(work).result()


def test_scans_repeat_exactly_and_take_no_more_memory(model, torch_modules, hu):
    with open_torch_backend(torch_modules) as backend:
        runner = backend.load(model, "detector")
        pool = array_module(runner.input).get_default_memory_pool()
        results, held = [], []
        for _ in range(4):
            results.append(to_host(segment(runner, backend.upload(hu), INDEX_MAP, SHAPE).probability))
            held.append(pool.total_bytes())
    np.testing.assert_array_equal(results[0], results[-1])
    assert held[1] == held[-1]


def test_overflow_is_caught_on_the_device(model, torch_modules, hu):
    torch_modules["detector"].head.fill_(np.nan)
    with open_torch_backend(torch_modules) as backend, pytest.raises(ModelError, match="not numbers"):
        segment(backend.load(model, "detector"), backend.upload(hu), INDEX_MAP, SHAPE)


@pytest.mark.parametrize("name", TENSORRT[1:])
def test_plan_built_without_a_gpu_runs_on_one(name, model, assert_matches_host, tmp_path):
    with closing(Gpu()) as gpu:
        runner = TensorRtRunner(plans.PlanCache(import_tensorrt(name), None, tmp_path), model, "detector")
        assert_matches_host(runner, "detector", gpu.upload)


@pytest.mark.parametrize("name", TENSORRT)
def test_built_engine_is_used_and_one_that_tensorrt_rejects_is_replaced(name, model, tmp_path):
    anatomy, detector = build_engines(model, name, tmp_path)
    plans._write(detector.path, b"intact, but no plan")
    before = anatomy.path.stat().st_mtime_ns
    with open_backend(name, tmp_path) as backend:
        backend.load(model, "detector")
    assert anatomy.path.stat().st_mtime_ns == before
    assert detector.path.stat().st_size > 1000


@pytest.mark.parametrize("name", TENSORRT)
def test_output_that_would_not_fit_its_buffer_is_refused(name, make_model, tmp_path):
    with open_backend(name, tmp_path) as backend, pytest.raises(ModelError, match="its manifest says"):
        backend.load(make_model(outputs=("one", "too many")), "detector")
