import subprocess
from functools import cache

import numpy as np
import pytest

from engines.kernels import launch
from tests.fake_gpu.kernels import build


def emulate(program, grid, block, arguments):
    blobs = [np.uint32(grid), np.uint32(block), *arguments]
    assert all(blob.flags.c_contiguous for blob in blobs)
    request = b"".join(np.uint64(blob.nbytes).tobytes() + blob.tobytes() for blob in blobs)
    done = subprocess.run(
        [program], input=request, capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"}
    )
    assert done.returncode == 0, done.stderr.decode()
    start = 0
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            argument.flat = np.frombuffer(done.stdout, argument.dtype, argument.size, start)
        start += argument.nbytes


@pytest.fixture(scope="session")
def compiled_for_cpu(tmp_path_factory):
    """Stands in for `launch.compiled`: the same source, built by g++ with its sanitizers."""

    @cache
    def compiled(name):
        program = tmp_path_factory.mktemp("kernel") / name
        build(name, "main.cpp", program, "-fsanitize=address,undefined", "-fno-sanitize-recover")
        return lambda *call: emulate(program, *call)

    return compiled


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def xp(request, monkeypatch):
    """The array module to launch the fused kernels with."""
    if request.param == "cuda":
        return pytest.importorskip("cupy")
    monkeypatch.setattr(launch, "compiled", request.getfixturevalue("compiled_for_cpu"))
    return np
