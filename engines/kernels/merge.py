"""Tile merge and threshold: the plain definition and its fused kernel."""

import numpy as np

from engines.arrays import Array, array_module, on_gpu
from engines.kernels.launch import by_value, launch
from engines.tiling import Tile


def merge(values: Array, tile: Tile, threshold: float, probability: Array, mask: Array) -> None:
    """Add a tile's weighted `values` to `probability`, and bring `mask` up to date under that tile."""
    (merge_fused if on_gpu(values) else merge_plain)(values, tile, threshold, probability, mask)


def merge_plain(values: Array, tile: Tile, threshold: float, probability: Array, mask: Array) -> None:
    xp = array_module(values)
    z, y, x = (xp.asarray(weights) for weights in tile.weights)
    weighted = values[:, : z.size, : y.size, : x.size] * (y[:, None] * x)
    weighted *= z[:, None, None]
    weighted += probability[:, *tile.region]
    # The weights sum to 1 only up to rounding.
    xp.minimum(weighted, 1, out=probability[:, *tile.region])
    xp.greater_equal(weighted, threshold, out=mask[:, *tile.region])


def merge_fused(values: Array, tile: Tile, threshold: float, probability: Array, mask: Array) -> None:
    """`values` is FP16 and `probability` is FP32."""
    launch(
        "merge",
        tile.extent_zyx,
        values,
        by_value(values.shape[1:], np.int32),
        array_module(values).asarray(np.concatenate(tile.weights)),
        by_value(tile.origin_zyx, np.int32),
        by_value(tile.extent_zyx, np.int32),
        np.float32(threshold),
        probability,
        mask,
        by_value(probability.shape[1:], np.int32),
        np.int32(len(probability)),
    )
