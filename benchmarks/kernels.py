"""Times each fused kernel against its unfused steps in CuPy, on a scan of a usual size. Needs a GPU.

Run it as `python benchmarks/kernels.py`.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from statistics import median
from time import perf_counter

import cupy
import numpy as np

from engines.arrays import Array
from engines.gpu import Gpu
from engines.kernels.merge import merge_fused, merge_plain
from engines.kernels.resample import apply_windows, resample_fused, resample_plain, resample_windows_fused
from engines.kernels.slabs import (
    gather_slabs_fused,
    gather_slabs_plain,
    merge_maximum_fused,
    merge_maximum_plain,
)
from engines.tiling import plan_tiles

SCAN_ZYX, LUNGS_ZYX, TILE_ZYX = (300, 512, 512), (250, 200, 300), (96, 112, 160)
CUBE_ZYX = (500, 280, 420)
INDEX_MAP = np.array([[1, 0, 0, 20.5], [0, 1.4, 0, 110.2], [0, 0, 1.4, 45.7], [0, 0, 0, 1]])
WINDOWS_HU = ((-200.0, 500.0), (-1000.0, 0.0))
WARM_UPS, REPEATS = 3, 30

Step = Callable[[], object]


def median_ms(step: Step) -> float:
    """Wall time until the GPU is done, so that the cost of launching counts too."""
    seconds = []
    for _ in range(WARM_UPS + REPEATS):
        start = perf_counter()
        step()
        cupy.cuda.get_current_stream().synchronize()
        seconds.append(perf_counter() - start)
    return 1000 * median(seconds[WARM_UPS:])


def comparisons(gpu: Gpu, scan: Array) -> Iterator[tuple[str, Step, Step]]:
    hu = gpu.upload(scan)
    yield (
        "upload (against pageable memory)",
        partial(gpu.upload, scan),
        partial(cupy.empty_like(hu).set, scan),
    )

    # CuPy would convert the whole scan to FP32 on every call; a careful user does that once.
    hu_fp32 = hu.astype(np.float32)
    yield (
        "resample, lung box",
        partial(resample_fused, hu, INDEX_MAP, LUNGS_ZYX),
        partial(resample_plain, hu_fp32, INDEX_MAP, LUNGS_ZYX),
    )
    tile = cupy.empty((len(WINDOWS_HU), *TILE_ZYX), np.float16)
    yield (
        "resample + windows + FP16, one tile",
        partial(resample_windows_fused, hu, INDEX_MAP, WINDOWS_HU, out=tile),
        lambda: apply_windows(resample_plain(hu_fp32, INDEX_MAP, TILE_ZYX), WINDOWS_HU, out=tile),
    )
    probability, mask = (cupy.zeros((1, *LUNGS_ZYX), dtype) for dtype in (np.float32, bool))
    arguments = (tile[:1], plan_tiles(LUNGS_ZYX, TILE_ZYX, overlap=16)[-1], 0.5, probability, mask)
    yield "merge + threshold, one tile", partial(merge_fused, *arguments), partial(merge_plain, *arguments)

    cube, slabs = cupy.zeros(CUBE_ZYX, np.float16), cupy.zeros((5, 16, 512, 512), np.float16)
    merged = [cupy.zeros(CUBE_ZYX, dtype) for dtype in (np.float32, bool)]
    for axis, name in enumerate("zyx"):
        gathers = (partial(f, cube, axis, 32, out=slabs) for f in (gather_slabs_fused, gather_slabs_plain))
        yield f"gather 16 slabs along {name}", *gathers
        merges = (
            partial(f, slabs[0], axis, 32, 0.5, *merged) for f in (merge_maximum_fused, merge_maximum_plain)
        )
        yield f"merge their maximum along {name}", *merges


def main() -> None:
    scan = np.random.default_rng(0).integers(-1024, 1000, SCAN_ZYX, dtype=np.int16)
    with closing(Gpu()) as gpu:
        print(f"{gpu.description}, CuPy {cupy.__version__}; medians of {REPEATS}")
        print(f"{'':<38}{'ours, ms':>10}{'plain, ms':>11}{'ratio':>8}")
        for name, *steps in comparisons(gpu, scan):
            ours, plain = map(median_ms, steps)
            print(f"{name:<38}{ours:>10.3f}{plain:>11.3f}{plain / ours:>7.1f}x", flush=True)


if __name__ == "__main__":
    main()
