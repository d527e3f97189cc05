"""Runs a network over a whole scan, by tiles or by slices, on the device that holds the scan."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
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
    if spec.overlap >= min(spec.tile_zyx):
        raise ModelError(
            f"The tiles of {spec.file} are no larger than their overlap; export the model again."
        )
    # The largest go first, so that a runner's memory is allocated once and its lanes finish together.
    tiles = plan_tiles(shape_zyx, spec.tile_zyx, spec.overlap, wanted)
    tiles.sort(key=lambda tile: -prod(tile.extent_zyx))
    probability = xp.zeros((len(spec.outputs), *shape_zyx), np.float32)
    mask = xp.zeros(probability.shape, bool)

    def answer(lane: Runner, tile: Tile) -> Array:
        if isinstance(lane, Shrinkable):
            lane.fit(tile.extent_zyx)
        resample_windows(hu, _starting_at(tile.origin_zyx, index_map), spec.windows_hu, out=lane.input)
        return lane.run()

    with closing(_in_order(runner, answer, tiles)) as answers:
        for done, (tile, values) in enumerate(zip(tiles, answers, strict=True), 1):
            merge(values, tile, spec.threshold, probability, mask)
            if on_progress:
                on_progress(done, len(tiles))
    return _checked(spec, probability, mask)


def _in_order(
    runner: Runner, answer: Callable[[Runner, Tile], Array], tiles: Sequence[Tile]
) -> Generator[Array]:
    """Each tile's answer. They come in order also from several lanes, so that their sum never varies."""
    if not isinstance(runner, Parallel) or len(runner.lanes) == 1:
        yield from (answer(runner, tile) for tile in tiles)
        return
    idle = SimpleQueue[Runner]()
    for lane in runner.lanes:
        idle.put(lane)

    def on_an_idle_lane(tile: Tile) -> Array:
        lane = idle.get()
        try:
            return answer(lane, tile).copy()
        finally:
            idle.put(lane)

    with ThreadPoolExecutor(len(runner.lanes), "tiles") as pool:
        yield from pool.map(on_an_idle_lane, tiles)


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
