"""Compiles the kernels in this folder and launches them, one thread a voxel, on the current stream."""

from functools import cache
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from engines.arrays import Array

#: Each kernel, and the file that holds it.
KERNELS = {
    "resample": Path(__file__).with_name("resample.cu"),
    "resample_windows": Path(__file__).with_name("resample.cu"),
    "merge": Path(__file__).with_name("merge.cu"),
    "gather_slabs": Path(__file__).with_name("slabs.cu"),
    "merge_maximum": Path(__file__).with_name("slabs.cu"),
    "relax": Path(__file__).with_name("graphs.cu"),
}
OPTIONS = ("--std=c++17",)
BLOCK_XYZ = (32, 8, 1)


def launch(name: str, shape_zyx: tuple[int, ...], *arguments: Array | np.generic) -> None:
    """Arrays must be C-contiguous: a kernel sees only their first address."""
    grid = tuple(ceil(n / block) for n, block in zip(reversed(shape_zyx), BLOCK_XYZ, strict=True))
    if all(grid):
        compiled(name)(grid, BLOCK_XYZ, arguments)


def by_value(values: ArrayLike, dtype: DTypeLike) -> Array:
    """Pack numbers as one C struct, which travels with the launch and needs no copy to the device."""
    fields = np.asarray(values, dtype).flatten()
    # CuPy passes a NumPy array of one element by value, whatever that element's size.
    return fields.view([("fields", fields.dtype, fields.shape)])


@cache
def compiled(name: str) -> Any:
    import cupy

    kernel = cupy.RawKernel(KERNELS[name].read_text(), name, OPTIONS)
    kernel.compile()
    return kernel
