"""Slabs out of a volume along any axis, and their answers back in: plain definitions and fused kernels."""

import numpy as np
from numpy.typing import NDArray

from engines.arrays import Array, array_module, on_gpu
from engines.kernels.launch import by_value, launch


def slab_indices(first: int, count: int, slab: int, length: int) -> NDArray[np.intp]:
    """(slab, count): the slices around each of `count` from `first` on. The end slices repeat."""
    return np.add.outer(np.arange(slab) - slab // 2, np.arange(first, first + count)).clip(0, length - 1)


def gather_slabs(volume: Array, axis: int, first: int, *, out: Array) -> None:
    """Fill `out` (slab, slices, rows, columns). What it has beyond the volume's sides is 0."""
    (gather_slabs_fused if _fusable(volume, out) else gather_slabs_plain)(volume, axis, first, out=out)


def merge_maximum(
    answers: Array, axis: int, first: int, threshold: float, probability: Array, mask: Array
) -> None:
    """Raise `probability` to `answers` (slices, rows, columns), and keep `mask` in step. NaN is kept."""
    merge = merge_maximum_fused if _fusable(answers) else merge_maximum_plain
    merge(answers, axis, first, threshold, probability, mask)


def gather_slabs_plain(volume: Array, axis: int, first: int, *, out: Array) -> None:
    xp = array_module(volume)
    stack = xp.moveaxis(volume, axis, 0)
    length, rows, columns = stack.shape
    indices = slab_indices(first, out.shape[1], len(out), length)
    # Across the last axis, reading is slow: each slice is read once, and copied from there.
    needed = xp.ascontiguousarray(stack[indices.min() : indices.max() + 1])
    out[:, :, rows:] = out[:, :, :, columns:] = 0
    out[:, :, :rows, :columns] = needed[xp.asarray(indices - indices.min())]


def merge_maximum_plain(
    answers: Array, axis: int, first: int, threshold: float, probability: Array, mask: Array
) -> None:
    xp = array_module(answers)
    merged, over = (
        xp.moveaxis(volume, axis, 0)[first : first + len(answers)] for volume in (probability, mask)
    )
    xp.maximum(merged, answers[tuple(map(slice, merged.shape))], out=merged)
    xp.greater_equal(merged, threshold, out=over)


def gather_slabs_fused(volume: Array, axis: int, first: int, *, out: Array) -> None:
    shape = by_value(out.shape[1:], np.int32)
    launch(
        "gather_slabs",
        out.shape[1:],
        volume,
        *_stack(volume, axis),
        np.int32(first),
        out,
        shape,
        np.int32(len(out)),
    )


def merge_maximum_fused(
    answers: Array, axis: int, first: int, threshold: float, probability: Array, mask: Array
) -> None:
    source = (answers, by_value(answers.shape, np.int32), np.int32(first), np.float32(threshold))
    launch("merge_maximum", answers.shape, *source, *_stack(probability, axis), probability, mask)


def _fusable(*arrays: Array) -> bool:
    return all(on_gpu(array) and array.dtype == np.float16 and array.flags.c_contiguous for array in arrays)


def _stack(volume: Array, axis: int) -> tuple[Array, Array]:
    """The volume's shape and its strides in elements, with `axis` first."""
    stack = array_module(volume).moveaxis(volume, axis, 0)
    return by_value(stack.shape, np.int32), by_value(np.floor_divide(stack.strides, stack.itemsize), np.int32)
