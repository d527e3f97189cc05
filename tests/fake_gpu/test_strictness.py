"""The stand-in must refuse what a GPU would, or the tests that use it prove nothing."""

import inspect

import numpy as np
import pytest
from scipy import ndimage

from engines.arrays import array_module, ndimage_module, to_host
from engines.kernels.launch import by_value, launch
from tests.fake_gpu import tensorrt
from tests.fake_gpu.arrays import asarray

HOST = np.ones(3)
MISTAKES = {
    "a NumPy function": np.flatnonzero,
    "a NumPy ufunc": np.isnan,
    "a conversion": np.asarray,
    "a SciPy function": ndimage.label,
    "a host operand": lambda device: device * HOST,
    "a host operand on the left": lambda device: HOST * device,
    "a list as operand": lambda device: device * [1, 2, 3],
    "a host array to CuPy": lambda device: array_module(device).sum(HOST),
    "a host array to ndimage": lambda device: ndimage_module(device).label(HOST),
    "a host array assigned": lambda device: device.__setitem__(..., HOST),
    "a device index on the host": lambda device: HOST[device > 0],
    "a reduction taken for a number": lambda device: round(device.sum()),
    "a function that CuPy lacks": lambda device: array_module(device).insert(device, 0, 1),
    "a method that CuPy lacks": lambda device: device.resize(3),
    "a keyword that CuPy lacks": lambda device: device.max(initial=0),
    "a ufunc's where": lambda device: array_module(device).add(device, 1, out=device, where=device > 0),
}


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_refused(card, mistake):
    with pytest.raises((TypeError, AttributeError), match=r"CuPy|[dD]evice ?[aA]rray"):
        mistake(asarray(HOST))


def test_what_cupy_allows_is_computed(card):
    device = asarray([1.0, 0, 3])
    device[1:] += np.float32(2) * array_module(device).minimum(device[1:], 1)
    assert to_host(device).tolist() == [1, 0, 5]
    assert (ndimage_module(device).label(device > 0)[1], float(device.max())) == (2, 5)


def test_a_kernel_takes_neither_host_memory_nor_a_value_for_a_pointer(card):
    shape, half, full = (
        by_value((1, 1, 2), np.int32),
        asarray([1, 1], np.float16),
        asarray([1] * 4, np.float32),
    )
    for weights in (np.ones(4, np.float32), np.float64(1)):
        outputs = np.float32(0.5), full, asarray([True] * 2), shape, np.int32(0)
        with pytest.raises(TypeError, match="kernel"):
            launch("merge", (1, 1, 2), half, shape, weights, shape, shape, *outputs)


def test_the_real_tensorrt_has_every_name_of_the_stand_in():
    real = pytest.importorskip("tensorrt_rtx")
    for name, fake in inspect.getmembers(tensorrt, inspect.isclass):
        if fake.__module__ == tensorrt.__name__:
            assert {member for member in dir(fake) if not member.startswith("_")} <= set(
                dir(getattr(real, name))
            )
