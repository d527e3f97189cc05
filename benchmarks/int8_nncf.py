"""Clotwatch's rounding to integers beside NNCF's, which is calibrated on real scans.

python benchmarks/int8_nncf.py --calibrate FOLDER... --test FOLDER...

Each scan gives tiles around points of its large arteries. Errors are those against the detector in FP32.
It needs `pip install nncf`, which is in no extra because it holds other packages back.
"""

import argparse
import sys
from pathlib import Path
from statistics import median
from time import process_time

import numpy as np
import onnx
from scipy.special import logit

from appliance.analysis.anatomy.segmentation import find_anatomy
from appliance.analysis.anatomy.structures import Structure
from appliance.analysis.emboli.maps import FAINTEST
from appliance.imaging.grid import Grid
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series
from engines import int8
from engines.kernels.resample import resample_windows
from engines.model import load_model
from engines.openvino_runner import OpenVinoRunner, import_openvino
from engines.upsampling import restore_transposed_convolutions

SIDE, TILES_A_SCAN = 56, 4
MODEL, ov = load_model("default"), import_openvino()
SPEC = MODEL.spec("detector")


def tiles_of(folders):
    runner, random = OpenVinoRunner(MODEL, "anatomy"), np.random.default_rng(0)
    for volume in map(read_volume, find_series(folders)):
        anatomy = find_anatomy(runner, volume.hu, volume.grid)
        for centre in random.choice(np.argwhere(anatomy.mask(Structure.ARTERY)), TILES_A_SCAN):
            cube = Grid.cube(anatomy.grid.to_lps(centre), SIDE, SPEC.spacing_mm)
            tile = np.empty((SPEC.channels, SIDE, SIDE, SIDE), np.float32)
            resample_windows(volume.hu, cube.index_map(volume.grid), SPEC.windows_hu, out=tile)
            yield tile[None]


def detector():
    """In FP32, as NNCF expects it."""
    network = onnx.load_from_string(MODEL.read_onnx("detector"))
    for tensor in network.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT16:
            widened = onnx.numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(widened, tensor.name))
    del network.graph.value_info[:]
    for port in (*network.graph.input, *network.graph.output):
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    graph = ov.Core().read_model(network.SerializeToString())
    restore_transposed_convolutions(ov, graph)
    graph.reshape([1, SPEC.channels, SIDE, SIDE, SIDE])
    return graph


def candidates(calibration):
    sys.modules["openvino_telemetry"] = None  # NNCF would report its use to Intel.
    import nncf

    int8.quantise(ov, ours := detector(), SPEC.int8_ranges)
    yield "Clotwatch", ours
    tiles = nncf.Dataset(calibration)
    yield "NNCF, defaults", nncf.quantize(detector(), tiles, subset_size=len(calibration))
    # Without VNNI, the sums of all layers can overflow with weights of eight bits.
    safe = nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)
    options = {"preset": nncf.QuantizationPreset.MIXED, "advanced_parameters": safe}
    yield "NNCF, 7-bit weights", nncf.quantize(detector(), tiles, subset_size=len(calibration), **options)


def answers(graph, tiles):
    """The log-odds, and the median processor time for a voxel in ns."""
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled, outputs, seconds = ov.Core().compile_model(graph, "CPU", settings), [], []
    for tile in tiles:
        start = process_time()
        outputs.append(compiled(tile)[0])
        seconds.append(process_time() - start)
    return logit(np.concatenate(outputs).clip(1e-4, 1 - 1e-4)), 1e9 * median(seconds) / SIDE**3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calibrate", type=Path, nargs="+", required=True)
    parser.add_argument("--test", type=Path, nargs="+", required=True)
    options = parser.parse_args()
    tiles = list(tiles_of(options.test))
    exact, ns = answers(detector(), tiles)
    print(f"FP32: {ns:.0f} ns a voxel; voxels of clot and of artery {(exact > 0).sum(axis=(0, 2, 3, 4))}")
    for name, graph in candidates(list(tiles_of(options.calibrate))):
        rounded, ns = answers(graph, tiles)
        error = abs(rounded - exact)[exact > logit(FAINTEST)].mean()
        flipped = ((rounded > 0) != (exact > 0)).sum(axis=(0, 2, 3, 4))
        print(
            f"{name}: {ns:.0f} ns a voxel; log-odds off by {error:.3f}; voxels flipped {flipped}", flush=True
        )


if __name__ == "__main__":
    main()
