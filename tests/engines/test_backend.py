import subprocess
import sys
from unittest.mock import Mock

import pytest

from engines import backend as backend_module
from engines.backend import BACKENDS, Backend, open_backend
from engines.discovery import gpu_is_present
from engines.errors import BackendError, ModelError
from engines.openvino_runner import OpenVinoRunner
from engines.tensorrt_library import MODULES


class CudaError(RuntimeError):
    __module__ = "cupy_backends.cuda.api.runtime"


@pytest.fixture
def card_without_packages(monkeypatch):
    monkeypatch.setattr(backend_module, "gpu_is_present", lambda: True)
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setitem(sys.modules, "tensorrt", None)


def failing_on_detector(fault):
    return Mock(side_effect=["the anatomy runner", fault])


def test_names_need_no_numerics():
    script = "import sys, engines.backend; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
    assert ("auto", "cpu", *MODULES) == BACKENDS


def test_machine_without_a_gpu_uses_the_cpu_quietly(model, hu, monkeypatch):
    monkeypatch.setattr(backend_module, "gpu_is_present", lambda: False)
    with open_backend() as backend:
        assert backend.load(model, "detector") is backend.load(model, "detector")
        assert backend.upload(hu) is hu
        assert (backend.name, backend.warnings) == ("cpu", ())


@pytest.mark.usefixtures("card_without_packages")
@pytest.mark.parametrize("missing", ["cupy", "tensorrt_rtx"])
def test_unusable_gpu_is_reported(missing, monkeypatch):
    monkeypatch.setitem(sys.modules, missing, None)
    with open_backend() as backend:
        (warning,) = backend.warnings
        assert backend.name == "cpu"
    assert "has an NVIDIA GPU, but scans run on the CPU" in warning
    assert "is not installed; install clotwatch[gpu]" in warning


@pytest.mark.usefixtures("card_without_packages")
@pytest.mark.parametrize("name", [*MODULES, "abacus"])
def test_named_back_end_never_falls_back(name):
    with pytest.raises(BackendError, match=r"not installed|no back end named abacus"):
        open_backend(name)


def test_failure_of_one_network_moves_all_to_the_cpu(model, hu):
    gpu, loader = Mock(), failing_on_detector(MemoryError("out of memory\nand a long trace"))
    with Backend("tensorrt", loader, gpu, may_fall_back=True) as backend:
        assert isinstance(backend.load(model, "anatomy"), OpenVinoRunner)
        assert backend.upload(hu) is hu
        assert (backend.name, backend.needs_new_process) == ("cpu", False)
        assert "tensorrt back end could not load the model (out of memory)" in backend.warnings[0]
    gpu.close.assert_called_once()


@pytest.mark.parametrize(
    ("fault", "may_fall_back", "raised"),
    [
        (CudaError("lost"), False, BackendError),
        (ModelError("damaged"), True, ModelError),
        (KeyError("a bug"), True, KeyError),
    ],
)
def test_a_named_back_end_a_damaged_model_or_a_bug_raises_on_load(model, fault, may_fall_back, raised):
    backend = Backend("tensorrt", failing_on_detector(fault), Mock(), may_fall_back=may_fall_back)
    with pytest.raises(raised, match=str(fault)):
        backend.load(model, "anatomy")


def test_runners_in_use_keep_their_gpu(model, make_model):
    backend = Backend("tensorrt", Mock(side_effect=["a", "b", MemoryError()]), Mock(), may_fall_back=True)
    backend.load(model, "anatomy")
    with pytest.raises(BackendError, match="MemoryError"):
        backend.load(make_model(), "anatomy")
    assert (backend.name, backend.load(model, "detector")) == ("tensorrt", "b")


def working_backend(model, *, responds):
    backend = Backend("tensorrt", lambda *_: "on the GPU", Mock(responds=lambda: responds))
    backend.load(model, "detector")
    return backend


def work(backend, model, fault=None):
    """Says where it ran, and raises the fault if that is the GPU."""
    runner = backend.load(model, "detector")
    if fault and backend.gpu:
        raise fault
    return "on the CPU" if isinstance(runner, OpenVinoRunner) else runner


@pytest.mark.parametrize("fault", [MemoryError("no room"), CudaError("no room"), ModelError("no room")])
def test_after_a_passing_fault_the_next_work_goes_to_the_gpu_again(model, fault):
    backend = working_backend(model, responds=True)
    place, said = backend.run(lambda: work(backend, model, fault))
    assert (place, "finished on the CPU" in said, "no room" in said) == ("on the CPU", True, True)
    assert backend.run(lambda: work(backend, model)) == ("on the GPU", None)
    assert (backend.name, backend.warnings, backend.needs_new_process) == ("tensorrt", (), False)


def test_after_a_sticky_fault_the_gpu_is_left_to_a_new_process(model):
    backend = working_backend(model, responds=False)
    gpu = backend.gpu
    place, said = backend.run(lambda: work(backend, model, CudaError("cudaErrorIllegalAddress")))
    assert (place, "The GPU failed (cudaErrorIllegalAddress)" in said) == ("on the CPU", True)
    assert backend.run(lambda: work(backend, model)) == ("on the CPU", None)
    assert (backend.name, backend.warnings, backend.needs_new_process) == ("cpu", (said,), True)
    gpu.close.assert_called_once()


@pytest.mark.parametrize("bug", [TypeError, IndexError, RuntimeError, FileNotFoundError])
def test_a_plain_bug_is_not_blamed_on_the_gpu(model, bug):
    backend = working_backend(model, responds=True)
    with pytest.raises(bug):
        backend.run(lambda: work(backend, model, bug()))
    assert (backend.name, backend.warnings) == ("tensorrt", ())


def test_a_broken_installation_that_cupy_reports_with_a_built_in_type_is_the_gpu_s_fault(model):
    backend, cupy = working_backend(model, responds=True), {"__name__": "cupy.cuda.compiler"}
    exec("def compile(): raise RuntimeError('Failed to find CUDA headers')", cupy)
    _, said = backend.run(lambda: backend.gpu and cupy["compile"]())
    assert "The GPU failed (Failed to find CUDA headers)" in said


@pytest.mark.parametrize(
    ("files", "present"),
    [
        ({"dev/nvidia0": ""}, True),
        ({"dev/nvgpu/igpu0": ""}, True),
        ({"sys/bus/pci/devices/1/vendor": "0x10de\n", "sys/bus/pci/devices/1/class": "0x030200\n"}, True),
        ({"sys/bus/pci/devices/1/vendor": "0x10de\n", "sys/bus/pci/devices/1/class": "0x060400\n"}, False),
        ({"sys/bus/pci/devices/1/vendor": "0x8086\n", "sys/bus/pci/devices/1/class": "0x030000\n"}, False),
        ({"sys/bus/pci/devices/1/vendor": "0x10de\n"}, False),
    ],
    ids=["driver", "Jetson", "card with no driver", "bridge", "another maker", "unreadable"],
)
def test_gpu_is_noticed(tmp_path, files, present):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert gpu_is_present(tmp_path) == present
