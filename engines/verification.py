"""Holds a GPU runner against the CPU's, since a runtime can build and run an engine that computes wrongly."""

import numpy as np

from engines.arrays import Array, array_module, to_host
from engines.errors import BackendError
from engines.kernels.resample import resample_windows
from engines.runner import Runner

#: For 99 voxels in 100, half precision moves the log-odds by under a tenth, and a wrong layer by units.
MAX_DIFFERENCE = 0.4
#: Nearer 0 or 1 than this, FP16 no longer resolves a probability.
_LOW, _HIGH = 1e-4, 0.99
_BLOB_VOXELS = 5


def verified(name: str, runner: Runner, reference: Runner) -> Runner:
    """Run both on one tile of random blobs. Log-odds show a fault even where a network finds little."""
    knots_zyx = [side // _BLOB_VOXELS + 2 for side in runner.spec.tile_zyx]
    windows_hu = runner.spec.windows_hu
    hu = np.random.default_rng(0).uniform(np.min(windows_hu), np.max(windows_hu), knots_zyx)
    index_map = np.diag([1 / _BLOB_VOXELS] * 3 + [1])
    resample_windows(hu.astype(np.int16), index_map, windows_hu, out=reference.input)
    runner.input[...] = array_module(runner.input).asarray(reference.input)
    difference = np.quantile(abs(_log_odds(runner.run()) - _log_odds(reference.run())), 0.99)
    if not difference <= MAX_DIFFERENCE:
        raise BackendError(
            f"The {name} back end computes {runner.spec.file} wrongly on this GPU (log-odds off by "
            f"{difference:.2f}); install a version that supports the GPU."
        )
    return runner


def _log_odds(probability: Array) -> Array:
    clipped = to_host(probability).astype(np.float32).clip(_LOW, _HIGH)
    return np.asarray(np.log(clipped / (1 - clipped)))
