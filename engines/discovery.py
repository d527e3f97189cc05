"""Whether there is a GPU. Needs none of NVIDIA's packages."""

from contextlib import suppress
from pathlib import Path

#: What the driver leaves on a PC, on a Jetson and under WSL.
_DRIVER_FILES = ("dev/nvidia[0-9]*", "dev/nvgpu", "usr/lib/wsl/lib/libcuda.so*")
_NVIDIA_VENDOR = "0x10de"
_DISPLAY_CLASS = "0x03"


def gpu_is_present(root: Path = Path("/")) -> bool:
    """True also for a card whose driver is missing, which is the fault most worth reporting."""
    return any(any(root.glob(pattern)) for pattern in _DRIVER_FILES) or any(
        _is_nvidia_card(device) for device in root.glob("sys/bus/pci/devices/*")
    )


def _is_nvidia_card(device: Path) -> bool:
    with suppress(OSError):
        vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
        return vendor.startswith(_NVIDIA_VENDOR) and kind.startswith(_DISPLAY_CLASS)
    return False
