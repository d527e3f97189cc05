"""The artery tree in shaded 3D from the front. Clots show in colour through whatever lies before them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from appliance.analysis.emboli.candidates import Embolus
from appliance.analysis.evidence import Lumen
from appliance.imaging.grid import Floats, Grid
from appliance.reports.views import CORONAL, View, annotate, write
from appliance.reports.wording import MARK
from engines.arrays import Array

ARTERY_COLOUR = (178, 200, 232)
#: The direction of the light (z, y, x): from the front, above and the picture's left.
_LIGHT_ZYX = np.array([0.45, -0.83, -0.33])
#: A surface's direction is taken from the voxels within this many steps, which smooths away their corners.
_SMOOTHING = 3
_NEIGHBOURS = np.argwhere(np.ones([2 * _SMOOTHING + 1] * 3)) - _SMOOTHING
_NEIGHBOURS = _NEIGHBOURS[np.linalg.norm(_NEIGHBOURS, axis=1) <= _SMOOTHING]
#: How much darker the farthest artery is than the nearest.
_FADING = 0.5
#: A clot's number stands this many pixels from it, and at least so many above or below the next number.
_LEADER, _LABEL_HEIGHT = 52, 26


def draw_tree(
    arteries: Lumen, emboli: Sequence[Embolus], side: int, *, numbered: int, sides: bool
) -> Image.Image:
    """The first `numbered` emboli get their numbers."""
    layers = [_shade(*arteries, ARTERY_COLOUR, fading=_FADING)]
    for embolus in sorted(emboli, key=lambda each: -each.focus_mm[1]):
        grid = Grid.upright(*embolus.grid.bounds_lps(), 1)
        region, mask = embolus.on(grid)
        layers.append(_shade(grid.crop(region), mask, MARK, fading=0))
    corners = np.concatenate([grid.bounds_lps() for grid, _ in layers])
    middle_lps = (corners.min(axis=0) + corners.max(axis=0)) / 2
    view = View(CORONAL, middle_lps, 1.1 * float(np.ptp(corners, axis=0)[::2].max()) + 10, side, sides)
    picture = Image.new("RGB", (side, side))
    for grid, layer in layers:
        low, high = grid.bounds_lps()
        half_mm = grid.spacing_mm[0] / 2 * np.array([1, 0, -1])
        left, top = map(round, view.pixel(np.subtract((low[0], 0, high[2]), half_mm)))
        right, bottom = map(round, view.pixel(np.add((high[0], 0, low[2]), half_mm)))
        scaled = layer.resize((max(right - left, 1), max(bottom - top, 1)), Image.Resampling.BICUBIC)
        picture.paste(scaled, (left, top), scaled)
    _number(picture, [view.pixel(embolus.focus_mm) for embolus in emboli[:numbered]])
    return annotate(picture, view, "Arteries, from the front")


def _shade(grid: Grid, mask: Array, colour: tuple[int, int, int], fading: float) -> tuple[Grid, Image.Image]:
    """The box around a mask on an upright grid, and its lit front with one pixel to a voxel."""
    voxels = np.stack(np.unravel_index(np.flatnonzero(mask), mask.shape), axis=1)
    if not len(voxels):
        return grid, Image.new("RGBA", (1, 1))
    # A rim of empty voxels lets every surface voxel look at all its neighbours.
    low, high = voxels.min(axis=0) - _SMOOTHING, voxels.max(axis=0) + _SMOOTHING + 1
    z, y, x = (voxels - low).T
    box = np.zeros(high - low, bool)
    box[z, y, x] = True
    depth = np.full(box.shape[::2], box.shape[1])
    np.minimum.at(depth, (z, x), y)
    z, x = np.nonzero(depth < box.shape[1])
    y = depth[z, x]

    lit = (_normals(box, (z, y, x)) @ _LIGHT_ZYX).clip(0, 1)
    near = 1 - fading * y / box.shape[1]
    rgba = np.zeros((*depth.shape, 4), np.uint8)
    rgba[z, x, :3] = (np.outer((0.4 + 0.65 * lit) * near, colour) + 45 * lit[:, None] ** 24).clip(0, 255)
    rgba[z, x, 3] = 255
    return grid.crop(tuple(map(slice, low, high, strict=True))), Image.fromarray(rgba[::-1])


def _normals(box: Array, surface_zyx: tuple[Array, ...]) -> Floats:
    """Each points away from the middle of the voxel's filled neighbours."""
    filled = box.ravel()[np.ravel_multi_index(surface_zyx, box.shape)[:, None] + _NEIGHBOURS @ box.strides]
    # A thread of voxels has neighbours on no side, and is taken to face the viewer.
    outward = filled.astype(np.float32) @ -_NEIGHBOURS.astype(np.float32) - (0, 2.1, 0)
    return np.asarray(outward / np.linalg.norm(outward, axis=1, keepdims=True))


def _number(picture: Image.Image, points: Sequence[tuple[float, float]]) -> None:
    """Each number stands to the outer side of its clot, on a line that leads to it."""
    draw, middle = ImageDraw.Draw(picture), picture.width / 2
    lowest = {True: 0.0, False: 0.0}
    for number, (x, y) in sorted(enumerate(points, 1), key=lambda each: each[1][1]):
        on_right = x > middle
        lowest[on_right] = max(y - _LEADER, lowest[on_right] + _LABEL_HEIGHT)
        label = float(np.clip(x + (_LEADER if on_right else -_LEADER), 40, 2 * middle - 40)), lowest[on_right]
        draw.line((x, y, *label), "white", 1)
        draw.circle(label, 12, "black", "white")
        write(draw, label, str(number), 17)
