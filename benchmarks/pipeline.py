"""Times the warm pipeline, from a volume in host memory to its verdict.

python benchmarks/pipeline.py [--backend NAME]... [DICOM_FOLDER]...

With no folder it takes a phantom of 1 mm slices. The back end `torch` is PyTorch on CUDA.
"""

import argparse
from pathlib import Path

from appliance.demo.phantom import make_phantom
from appliance.doctor.timing import time_volume
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series
from appliance.pipeline import Analyser
from engines.backend import open_backend
from engines.model import load_model

REPEATS = 7


def open_runtime(name, model, width):
    if name != "torch":
        return open_backend(name)
    from export.designs import ANATOMY, DESIGNS, DETECTOR, slice_design
    from export.onnx_export import import_network
    from export.torch_runner import open_torch_backend

    slicing = model.spec("detector").slicing
    designs = (ANATOMY, slice_design(slicing, width)) if slicing else DESIGNS
    modules = {design.name: design.for_inference(import_network(model, design)) for design in designs}
    if lender := model.lenders.get("arteries"):
        modules["arteries"] = DETECTOR.for_inference(import_network(load_model(lender), DETECTOR))
    return open_torch_backend(modules)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--backend", action="append")
    parser.add_argument("--model", default="default")
    parser.add_argument("--width", type=int, default=8, help="of a paper's U-Net, for `torch`")
    options = parser.parse_args()
    volumes = {folder.name: read_volume(*find_series([folder])) for folder in options.folders} or {
        "phantom": make_phantom(0, clots=True, spacing_zyx_mm=(1.0, 0.7, 0.7)).volume
    }
    model = load_model(options.model)
    for name in options.backend or ["auto"]:
        with open_runtime(name, model, options.width) as backend:
            analyser = Analyser(model, backend)
            print(f"{backend.name} on {backend.device}, medians of {REPEATS}")
            for label, volume in volumes.items():
                seen, timings = time_volume(analyser, volume, REPEATS)
                outcome = f"{seen.verdict}, {len(seen.findings)} findings"
                print(f"  {label} {volume.hu.shape}: {outcome}; ms {timings}")


if __name__ == "__main__":
    main()
