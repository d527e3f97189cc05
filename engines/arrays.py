"""Code that is written once runs on NumPy or CuPy arrays. CuPy is imported only for an array of its own."""

from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: An array on the host or on the GPU. CuPy has no type hints, so NumPy's stand for both.
type Array = NDArray[Any]
type Shape = tuple[int, int, int]
type Region = tuple[slice, slice, slice]


def on_gpu(array: Array) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def array_module(array: Array) -> ModuleType:
    return import_module("cupy") if on_gpu(array) else np


def ndimage_module(array: Array) -> ModuleType:
    return import_module("cupyx.scipy.ndimage" if on_gpu(array) else "scipy.ndimage")


def to_host(array: Array) -> NDArray[Any]:
    """The array as NumPy's; one that is on the host already is not copied."""
    return np.asarray(array_module(array).asnumpy(array) if on_gpu(array) else array)
