"""Records what CuPy offers, in `cupy_api.txt`. Run it where CuPy is installed; it needs no GPU.

Each line is a name that NumPy or SciPy has too, followed by the keywords that CuPy's version takes.
"""

import inspect
import re
from pathlib import Path

import cupy
import cupyx.scipy.ndimage
import numpy as np
import scipy.ndimage

OWNERS = {
    "cupy": (cupy, np),
    "ndarray": (cupy.ndarray, np.ndarray),
    "ndimage": (cupyx.scipy.ndimage, scipy.ndimage),
}


def keywords(member):
    if not inspect.isroutine(member) and not isinstance(member, cupy.ufunc):
        return []
    try:
        return [name for name in inspect.signature(member).parameters if name != "self"]
    except TypeError, ValueError:
        # Compiled functions give their signature in the first line of their docstring.
        return re.findall(r"(\w+)=", (member.__doc__ or "").strip().partition("\n")[0])


def main():
    lines = [f"# CuPy {cupy.__version__}, recorded by record_cupy.py"]
    for owner, (on_device, on_host) in OWNERS.items():
        for name in dir(on_device):
            is_private = name.startswith("_") and not name.endswith("__")
            if hasattr(on_host, name) and not is_private and not inspect.ismodule(getattr(on_host, name)):
                lines.append(" ".join([f"{owner}.{name}", *keywords(getattr(on_device, name))]))
    Path(__file__).with_name("cupy_api.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
