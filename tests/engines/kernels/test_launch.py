import pytest

from engines.kernels.launch import KERNELS, OPTIONS

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
pathfinder = pytest.importorskip("cuda.pathfinder")


def test_every_kernel_file_is_listed():
    assert set(KERNELS.values()) == set(KERNELS["merge"].parent.glob("*.cu"))


@pytest.mark.parametrize("architecture", ["sm_87", "sm_90", "sm_110"], ids=["Orin", "H100", "Thor"])
@pytest.mark.parametrize("name", KERNELS)
def test_nvrtc_compiles_without_a_warning(name, architecture):
    options = [*OPTIONS, f"-arch={architecture}", f"-I{pathfinder.find_nvidia_header_directory('cudart')}"]
    _, program = nvrtc.nvrtcCreateProgram(KERNELS[name].read_bytes(), name.encode(), 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert (status, log.decode().strip("\0")) == (nvrtc.nvrtcResult.NVRTC_SUCCESS, "")

    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    assert f".text.{name}\0".encode() in cubin
