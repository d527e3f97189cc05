"""Our CUDA kernels, built from their own source by g++."""

import ctypes
import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from engines.kernels.launch import KERNELS, OPTIONS
from tests.fake_gpu.arrays import DeviceArray

SHIM = Path(__file__).with_name("cuda_on_cpu")


def build(name, driver, target, *flags):
    """Build the kernel of that name into one of the two drivers in `cuda_on_cpu`."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    defines = [f"-I{SHIM}", f"-DKERNEL={name}", f'-DSOURCE="{KERNELS[name]}"']
    subprocess.run(
        ["g++", *OPTIONS, "-Wall", "-Werror", *flags, *defines, SHIM / driver, "-o", target], check=True
    )


@cache
def _launcher(name):
    with TemporaryDirectory() as folder:
        path = Path(folder) / f"{name}.so"
        build(
            name,
            "library.cpp",
            path,
            "-O2",
            "-march=native",
            "-shared",
            "-fPIC",
            "-fno-semantic-interposition",
        )
        launcher = ctypes.CDLL(str(path)).launch
    launcher.restype = ctypes.c_bool
    return launcher


def _describe(argument):
    """An argument's address and size, by the rules of CuPy's RawKernel."""
    if isinstance(argument, DeviceArray):
        assert argument.flags.c_contiguous, "a kernel sees only the first address of an array"
        return argument.data.ptr, 0
    if argument.size != 1:
        raise TypeError("A kernel cannot read a NumPy array; move it to the device.")
    return argument.ctypes.data, argument.nbytes


def launch(name, grid, block, arguments):
    held = [each if isinstance(each, DeviceArray) else np.asarray(each) for each in arguments]
    tables = np.uint32(grid), np.uint32(block), np.uintp([_describe(each) for each in held])
    if not _launcher(name)(*(ctypes.c_void_p(table.ctypes.data) for table in tables), len(held)):
        raise TypeError(f"The kernel {name} takes other arguments.")
