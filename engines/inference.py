"""Runs a network over a whole scan, by tiles or by slices, on the device that holds the scan."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from math import prod
from queue import SimpleQueue

import numpy as np
from numpy.typing import NDArray

from engines.arrays import Array, Shape, array_module, to_host
from engines.errors import ModelError
from engines.kernels.merge import merge
from engines.kernels.resample import apply_windows, resample, resample_windows
from engines.kernels.slabs import gather_slabs, merge_maximum
from engines.model import NetworkSpec
from engines.runner import Parallel, Runner, Shrinkable
from engines.sparse import Voxels, add_up, take_above
from engines.tiling import Mask, Tile, plan_tiles


@dataclass(frozen=True, eq=False)
class Segmentation:
    #: FP32, (outputs, Z, Y, X).
    probability: Array
    #: Where `probability` reaches the network's threshold.
    mask: Array


def segment(
    runner: Runner,
    hu: Array,
    index_map: NDArray[np.float64],
    shape_zyx: Shape,
    *,
    wanted: Mask | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Segmentation:
    """Segment the grid of `shape_zyx` whose indices `index_map` takes to those of `hu`.

    `wanted` marks what is of interest, on the host, and spans that grid at a resolution of its own. What no
    tile covers counts as probability 0. `on_progress` hears (done, total) after each tile.
    """
    spec, xp = runner.spec, array_module(hu)
    probability = xp.zeros((len(spec.outputs), *shape_zyx), np.float32)
    mask = xp.zeros(probability.shape, bool)
    tiles = _plan(spec, shape_zyx, wanted)
    # An answer lasts only until its lane runs again, which among several may be before it has been merged.
    keep = (lambda values, _: values.copy()) if len(_lanes_of(runner)) > 1 else (lambda values, _: values)
    with closing(_run_tiles(runner, hu, index_map, tiles, keep, on_progress)) as answers:
        for tile, values in zip(tiles, answers, strict=True):
            merge(values, tile, spec.threshold, probability, mask)
    return _checked(spec, probability, mask)


def segment_sparse(
    runner: Runner,
    hu: Array,
    index_map: NDArray[np.float64],
    shape_zyx: Shape,
    floors: Sequence[float],
    *,
    wanted: Mask | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Voxels:
    """As `segment`, for something rare. It keeps the voxels at which any output reaches its floor.

    Where tiles overlap, an answer under the floors counts as 0, so a probability may be that much too low.
    """
    tiles = _plan(runner.spec, shape_zyx, wanted)
    keep = partial(take_above, floors=floors)
    with closing(_run_tiles(runner, hu, index_map, tiles, keep, on_progress)) as answers:
        voxels = add_up(list(answers), len(floors), shape_zyx)
    _check_numbers(runner.spec, voxels.probability)
    return voxels


def _plan(spec: NetworkSpec, shape_zyx: Shape, wanted: Mask | None) -> list[Tile]:
    """The largest go first, so that a runner's memory is allocated once and its lanes finish together."""
    if spec.overlap >= min(spec.tile_zyx):
        raise ModelError(
            f"The tiles of {spec.file} are no larger than their overlap; export the model again."
        )
    tiles = plan_tiles(shape_zyx, spec.tile_zyx, spec.overlap, wanted)
    return sorted(tiles, key=lambda tile: -prod(tile.extent_zyx))


def _lanes_of(runner: Runner) -> Sequence[Runner]:
    return runner.lanes if isinstance(runner, Parallel) else (runner,)


def _run_tiles[Kept](
    runner: Runner,
    hu: Array,
    index_map: NDArray[np.float64],
    tiles: Sequence[Tile],
    keep: Callable[[Array, Tile], Kept],
    on_progress: Callable[[int, int], None] | None,
) -> Generator[Kept]:
    """What is kept of each answer. They come in order also from several lanes, so their sum never varies."""
    lanes, idle = _lanes_of(runner), SimpleQueue[Runner]()
    for lane in lanes:
        idle.put(lane)

    def answer(tile: Tile) -> Kept:
        lane = idle.get()
        try:
            if isinstance(lane, Shrinkable):
                lane.fit(tile.extent_zyx)
            tile_map = _starting_at(tile.origin_zyx, index_map)
            resample_windows(hu, tile_map, runner.spec.windows_hu, out=lane.input)
            return keep(lane.run(), tile)
        finally:
            idle.put(lane)

    # A GPU has one lane, and its context belongs to this thread.
    pool = ThreadPoolExecutor(len(lanes), "tiles")
    try:
        for done, kept in enumerate(pool.map(answer, tiles) if len(lanes) > 1 else map(answer, tiles), 1):
            yield kept
            if on_progress:
                on_progress(done, len(tiles))
    finally:
        pool.shutdown(cancel_futures=True)


def segment_slices(
    runner: Runner,
    hu: Array,
    index_map: NDArray[np.float64],
    shape_zyx: Shape,
    on_progress: Callable[[int, int], None],
    axes: Sequence[int] | None = None,
) -> Segmentation:
    """As `segment`, for a network that sees slices. None of them may be larger than its tile.

    The passes along `axes`, which are the network's own unless given, are merged by their maximum.
    """
    spec, xp = runner.spec, array_module(hu)
    assert spec.slicing is not None
    batch = spec.tile_zyx[0]
    windowed = xp.empty((1, *shape_zyx), runner.input.dtype)
    resample_windows(hu, index_map, spec.windows_hu, out=windowed)
    probability, mask = xp.zeros(windowed.shape, np.float32), xp.zeros(windowed.shape, bool)
    axes = axes or spec.slicing.axes
    batches = [(axis, first) for axis in axes for first in range(0, shape_zyx[axis], batch)]
    for done, (axis, first) in enumerate(batches, 1):
        if isinstance(runner, Shrinkable):
            rows, columns = (side for other, side in enumerate(shape_zyx) if other != axis)
            runner.fit((batch, rows, columns))
        gather_slabs(windowed[0], axis, first, out=runner.input)
        merge_maximum(runner.run()[0], axis, first, spec.threshold, probability[0], mask[0])
        on_progress(done, len(batches))
    return _checked(spec, probability, mask)


def classify(
    runner: Runner, hu: Array, index_maps: Sequence[NDArray[np.float64]], adjust: Callable[[Array], Array]
) -> NDArray[np.float64]:
    """One probability for each patch, from a network whose layout is `patches`.

    Each index map takes a patch's indices to those of `hu`. `adjust` is applied before the windows.
    """
    spec, xp = runner.spec, array_module(hu)
    side, answers = spec.tile_zyx[1], [np.empty(0)]
    for first in range(0, len(index_maps), spec.patches):
        batch = index_maps[first : first + spec.patches]
        stacked = xp.concatenate([resample(hu, index_map, (side,) * 3) for index_map in batch])
        apply_windows(adjust(stacked), spec.windows_hu, out=runner.input[:, : len(stacked)])
        answers.append(to_host(runner.run())[0, : len(batch), 0, 0].astype(float))
    probabilities = np.concatenate(answers)
    _check_numbers(spec, probabilities)
    return probabilities


def _checked(spec: NetworkSpec, probability: Array, mask: Array) -> Segmentation:
    _check_numbers(spec, probability)
    return Segmentation(probability, mask)


def _check_numbers(spec: NetworkSpec, probability: Array) -> None:
    # NaN is under every threshold, so an overflow in FP16 would otherwise read as "nothing found".
    if array_module(probability).isnan(probability.sum()):
        raise ModelError(f"{spec.file} gave values that are not numbers; train and export the model again.")


def _starting_at(origin_zyx: tuple[int, ...], index_map: NDArray[np.float64]) -> NDArray[np.float64]:
    shift = np.eye(4)
    shift[:3, 3] = origin_zyx
    return index_map @ shift
