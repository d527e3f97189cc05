"""Pictures of a scan, as radiologists hang them: the patient's right on the left, and the head at the top."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from appliance.analysis.emboli.candidates import Embolus
from appliance.imaging.grid import Floats, Grid
from appliance.imaging.volume import Volume
from appliance.reports.wording import MARK
from engines.arrays import Array
from engines.kernels.resample import resample

INK = (235, 235, 235)
#: The usual window for emboli. It widens for bright contrast, which would otherwise hide a thin clot.
LEVEL_HU, WIDTH_HU = 100, 700
#: The outline stands this far off the clot, and leaves its edge to be seen.
CLEARANCE_MM = 1.5
#: The overview shows the brightest of this much, about the hila, in steps of 2 mm.
OVERVIEW_DEPTH_MM = 56


class Plane(NamedTuple):
    name: str
    #: The picture's down and right, in LPS.
    down: tuple[int, int, int]
    right: tuple[int, int, int]
    #: At its left, right, top and bottom.
    letters: str


AXIAL = Plane("Axial", (0, 1, 0), (1, 0, 0), "RLAP")
CORONAL = Plane("Coronal", (0, 0, -1), (1, 0, 0), "RLHF")
SAGITTAL = Plane("Sagittal", (0, 0, -1), (0, 1, 0), "APHF")


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def window_for(artery_hu: int | None) -> tuple[int, int]:
    """Its level and width."""
    low = LEVEL_HU - WIDTH_HU // 2
    high = max(low + WIDTH_HU, round((artery_hu or 0) * 1.3, -2))
    return int(low + high) // 2, int(high - low)


@dataclass(frozen=True, eq=False)
class View:
    """A square of `field_mm` in a plane, `side` pixels across."""

    plane: Plane
    centre_lps: Floats
    field_mm: float
    side: int

    def grid(self, layers: int = 1, step_mm: float = 1) -> Grid:
        axes = np.array([np.cross(self.plane.right, self.plane.down), self.plane.down, self.plane.right]).T
        affine = np.eye(4)
        affine[:3, :3] = axes * (step_mm, *[self.field_mm / self.side] * 2)
        affine[:3, 3] = self.centre_lps - affine[:3, :3] @ (np.array([layers, self.side, self.side]) - 1) / 2
        return Grid((layers, self.side, self.side), affine)

    def pixel(self, point_lps: ArrayLike) -> tuple[float, float]:
        _, y, x = self.grid().to_index(point_lps)
        return float(x), float(y)


def draw_section(view: View, volume: Volume, embolus: Embolus, window: tuple[int, int]) -> Image.Image:
    grid = view.grid()
    picture = _grey(resample(volume.hu, grid.index_map(volume.grid), grid.shape_zyx)[0], window)
    region, inside = embolus.on(grid)
    clot = np.zeros(grid.shape_zyx, bool)
    clot[region] = inside
    distance = np.asarray(ndimage.distance_transform_edt(~clot[0]))
    ring = 1.1 - abs(distance - max(CLEARANCE_MM / grid.spacing_mm[1], 4))
    picture.paste(MARK, mask=Image.fromarray((255 * ring.clip(0, 1)).astype(np.uint8)))
    return _annotated(picture, view)


def draw_overview(volume: Volume, chest: Grid | None, emboli: Sequence[Embolus], side: int) -> Image.Image:
    """A coronal slab at its brightest, with each finding's number, whatever its depth."""
    low, high = (chest or volume.grid).bounds_lps()
    view = View(CORONAL, (low + high) / 2, float((high - low)[::2].max()) + 40, side)
    coarse = View(CORONAL, view.centre_lps, view.field_mm, side // 2).grid(OVERVIEW_DEPTH_MM // 2, 2)
    brightest = resample(volume.hu, coarse.index_map(volume.grid), coarse.shape_zyx).max(axis=0)
    picture = _grey(brightest, (-50, 1500)).resize((side, side), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(picture)
    for number, embolus in enumerate(emboli, 1):
        x, y = view.pixel(embolus.finding.point_mm)
        radius = (6 + 7 * embolus.finding.volume_ml ** (1 / 3)) * side / view.field_mm
        draw.circle((x, y), radius, outline=MARK, width=3)
        outward = 1 if x > side / 2 else -1
        at = (x + outward * (radius + 14), y)
        draw.text(at, str(number), MARK, font(26), "mm", stroke_width=3, stroke_fill="black")
    return _annotated(picture, view)


def _grey(hu: Array, window: tuple[int, int]) -> Image.Image:
    level, width = window
    return Image.fromarray((255 * ((hu - level) / width + 0.5).clip(0, 1)).astype(np.uint8)).convert("RGB")


def _annotated(picture: Image.Image, view: View) -> Image.Image:
    draw, middle, far = ImageDraw.Draw(picture), view.side / 2, view.side - 14

    def write(at: tuple[float, float], text: str, anchor: str, size: int) -> None:
        draw.text(at, text, INK, font(size), anchor, stroke_width=2, stroke_fill="black")

    places = ((14, middle), (far, middle), (middle, 14), (middle, far))
    for letter, at in zip(view.plane.letters, places, strict=True):
        write(at, letter, "mm", 20)
    write((8, 6), view.plane.name, "la", 16)
    bar_mm = 10 if view.field_mm < 200 else 50
    draw.line((far - bar_mm * view.side / view.field_mm, far, far, far), INK, 2)
    write((far, far - 4), f"{bar_mm} mm", "rd", 14)
    return picture
