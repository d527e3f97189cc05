"""Holds a back end against plain references, since a runtime can run without a fault and compute wrongly."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from engines.arrays import Array, array_module, on_gpu, to_host
from engines.errors import WrongNumbersError
from engines.kernels.graphs import label_pieces, shortest_paths, widest_paths
from engines.kernels.merge import merge
from engines.kernels.resample import apply_windows, resample, resample_plain, resample_windows
from engines.kernels.slabs import gather_slabs, merge_maximum
from engines.runner import Runner, Shrinkable
from engines.tiling import plan_tiles

#: For 99 voxels in 100, half precision moves the log-odds by under a tenth, and a wrong layer by units.
MAX_LOG_ODDS = 0.4
#: Nearer 0 or 1 than this, FP16 no longer resolves a probability.
_LOW, _HIGH = 1e-4, 0.99
#: Blobs draw this much from a detector in few voxels, which the rest would outvote.
_STIRRED = 1e-3
_BLOB_VOXELS = 5


@dataclass(frozen=True)
class Comparison:
    name: str
    difference: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.limit


def compare_runners(runner: Runner, reference: Runner) -> Comparison:
    """Run both on one tile of random blobs. Log-odds show a fault even where a network finds little."""
    spec = runner.spec
    knots_zyx = [side // _BLOB_VOXELS + 2 for side in spec.tile_zyx]
    hu = np.random.default_rng(0).uniform(np.min(spec.windows_hu), np.max(spec.windows_hu), knots_zyx)
    index_map = np.diag([1 / _BLOB_VOXELS] * 3 + [1])
    for each in (runner, reference):
        if isinstance(each, Shrinkable):
            each.fit(spec.tile_zyx)
    fill_input(reference, hu.astype(np.int16), index_map)
    runner.input[...] = array_module(runner.input).asarray(reference.input)
    actual, expected = to_host(runner.run()), reference.run()
    differences = abs(_log_odds(actual) - _log_odds(expected))
    stirred = differences[np.maximum(actual, expected) > _STIRRED]
    difference = np.max([np.quantile(part, 0.99) for part in (differences, stirred) if part.size])
    return Comparison(spec.file, float(difference), MAX_LOG_ODDS)


def fill_input(runner: Runner, hu: Array, index_map: Array) -> None:
    """With one tile, or the slabs of one."""
    spec = runner.spec
    windowed = np.empty((len(spec.windows_hu), *spec.tile_zyx), np.float32)
    resample_windows(hu, index_map, spec.windows_hu, out=windowed)
    if spec.slicing:
        gather_slabs(windowed[0], 0, 0, out=runner.input)
    else:
        runner.input[...] = windowed


def verified(name: str, runner: Runner, reference: Runner) -> Runner:
    comparison = compare_runners(runner, reference)
    if not comparison.passed:
        raise WrongNumbersError(
            f"The {name} back end computes {comparison.name} wrongly on this GPU (log-odds off by "
            f"{comparison.difference:.2f}). If Clotwatch 0.1.0 exported the model, export it again; "
            "otherwise install a version that supports the GPU."
        )
    return runner


def compare_kernels(upload: Callable[[Array], Array]) -> Iterator[Comparison]:
    """Each fast step on the device that `upload` leads to, on noise, where any slip of an index shows."""
    hu = np.random.default_rng(0).integers(-1000, 1000, (40, 50, 60), np.int16)
    index_map = np.array([[0.7, 0, 0, -1.3], [0, 0, 0.9, 0.5], [0, -1.1, 0, 55.2], [0, 0, 0, 1]])
    shape_zyx, windows_hu = (50, 45, 61), ((-200, 500), (-1000, 0))
    source = upload(hu)
    xp = array_module(source)

    expected_hu = resample_plain(hu, index_map, shape_zyx)
    yield _compare("resample", resample(source, index_map, shape_zyx), expected_hu, limit=0.5)

    expected = np.empty((len(windows_hu), *shape_zyx), np.float32)
    apply_windows(expected_hu, windows_hu, out=expected)
    windows = xp.empty(expected.shape, np.float16 if on_gpu(source) else np.float32)
    resample_windows(source, index_map, windows_hu, out=windows)
    yield _compare("resample and window", windows, expected, limit=0.002)

    # Cut into tiles and merged, a volume must come back as it was.
    merged, mask = xp.zeros(expected.shape, np.float32), xp.zeros(expected.shape, bool)
    for tile in plan_tiles(shape_zyx, (24, 32, 40), overlap=8):
        merge(xp.ascontiguousarray(windows[:, *tile.region]), tile, 0.5, merged, mask)
    yield _compare("merge", merged, to_host(windows), limit=0.002)
    yield _compare("threshold", mask, to_host(merged) >= 0.5, limit=0)

    # So must the middle slices of its slabs, along each axis.
    slabs = xp.empty((3, 16, 64, 64), windows.dtype)
    for axis, length in enumerate(shape_zyx):
        merged[0] = 0
        for first in range(0, length, slabs.shape[1]):
            gather_slabs(windows[0], axis, first, out=slabs)
            merge_maximum(slabs[1], axis, first, 0.5, merged[0], mask[0])
        yield _compare(f"slabs along {'zyx'[axis]}", merged[0], to_host(windows[0]), limit=0)
    yield from _compare_graphs(xp)


def _compare_graphs(xp: ModuleType) -> Iterator[Comparison]:
    """A long chain with gaps and a few short cuts, which takes the kernel many rounds."""
    count, random = 500, np.random.default_rng(0)
    chain = np.flatnonzero(np.arange(count - 1) % 100 != 99)
    cuts = np.arange(0, count - 60, 7)
    pairs = np.concatenate([[chain, chain + 1], [cuts, cuts + 50]], axis=1)
    lengths, widths, start = random.uniform(1, 9, len(pairs.T)), random.uniform(1, 9, count), np.array([3])
    links, expected = xp.asarray(pairs), shortest_paths(count, pairs, lengths, start)
    yield _compare("shortest paths", shortest_paths(count, links, xp.asarray(lengths), start), expected, 1e-3)
    yield _compare("widest paths", widest_paths(links, widths, 3), widest_paths(pairs, widths, 3), 1e-3)
    parted = pairs[:, : len(chain)]
    yield _compare("pieces", label_pieces(count, xp.asarray(parted)), np.arange(count) // 100, limit=0)


def _compare(name: str, actual: Array, expected: Array, limit: float) -> Comparison:
    return Comparison(name, float(abs(to_host(actual).astype(np.float32) - expected).max()), limit)


def _log_odds(probability: Array) -> Array:
    clipped = probability.astype(np.float32).clip(_LOW, _HIGH)
    return np.asarray(np.log(clipped / (1 - clipped)))
