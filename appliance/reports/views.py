"""Pictures of a scan, as radiologists hang them: the patient's right on the left, and the head at the top."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from appliance.analysis.emboli.candidates import Embolus
from appliance.domain.result import Caliper
from appliance.imaging.grid import Floats, Grid
from appliance.imaging.volume import Volume
from appliance.reports.wording import MARK
from engines.arrays import Array
from engines.kernels.resample import resample

Colour = tuple[int, int, int]
#: A level and a width, in HU.
Window = tuple[int, int]

INK = (235, 235, 235)
#: The outline of a finding that another page is about. It differs from MARK to the colour-blind too.
OTHER_MARK = (80, 190, 255)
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


def window_for(artery_hu: int | None) -> Window:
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
    #: If not, the picture gets no letters that could mislead.
    sides_known: bool = True

    def grid(self, layers: int = 1, step_mm: float = 1) -> Grid:
        axes = np.array([np.cross(self.plane.right, self.plane.down), self.plane.down, self.plane.right]).T
        affine = np.eye(4)
        affine[:3, :3] = axes * (step_mm, *[self.field_mm / self.side] * 2)
        affine[:3, 3] = self.centre_lps - affine[:3, :3] @ (np.array([layers, self.side, self.side]) - 1) / 2
        return Grid((layers, self.side, self.side), affine)

    def pixel(self, point_lps: ArrayLike) -> tuple[float, float]:
        _, y, x = self.grid().to_index(point_lps)
        return float(x), float(y)


def draw_section(
    view: View, volume: Volume, window: Window, emboli: Sequence[Embolus], subject: Embolus | None = None
) -> Image.Image:
    """Outlines every embolus in the plane. Given a subject, the others have a second colour."""
    picture = _section(view, volume, window)
    for number, embolus in reversed(list(enumerate(emboli, 1))):
        _outline(picture, view, embolus, MARK if subject in (None, embolus) else OTHER_MARK, str(number))
    return annotate(picture, view)


def draw_caliper(view: View, volume: Volume, window: Window, caliper: Caliper) -> Image.Image:
    picture = _section(view, volume, window)
    start, end = (np.array(view.pixel(point)) for point in (caliper.start_mm, caliper.end_mm))
    across = (end - start)[::-1] * (1, -1) / max(float(np.linalg.norm(end - start)), 1)
    strokes = [(start, end), *((tip - 7 * across, tip + 7 * across) for tip in (start, end))]
    draw = ImageDraw.Draw(picture)
    # A dark edge keeps the line visible on bright contrast.
    for colour, width in (("black", 5), (MARK, 3)):
        for first, last in strokes:
            draw.line((*first.tolist(), *last.tolist()), colour, width)
    return annotate(picture, view)


def draw_overview(view: View, volume: Volume, emboli: Sequence[Embolus]) -> Image.Image:
    """A slab at its brightest, with each finding's number, whatever its depth."""
    coarse = replace(view, side=view.side // 2).grid(OVERVIEW_DEPTH_MM // 2, 2)
    brightest = resample(volume.hu, coarse.index_map(volume.grid), coarse.shape_zyx).max(axis=0)
    picture = _grey(brightest, (-50, 1500)).resize((view.side, view.side), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(picture)
    for number, embolus in enumerate(emboli, 1):
        x, y = view.pixel(embolus.focus_mm)
        radius = (6 + 7 * embolus.finding.volume_ml ** (1 / 3)) * view.side / view.field_mm
        draw.circle((x, y), radius, outline=MARK, width=2)
        write(draw, (x + (radius + 12) * (1 if x > view.side / 2 else -1), y), str(number), 20, MARK)
    return annotate(picture, view)


def annotate(picture: Image.Image, view: View, title: str | None = None) -> Image.Image:
    """Adds the title, a scale and the letters for the patient's sides."""
    draw, middle, far = ImageDraw.Draw(picture), view.side / 2, view.side - 14
    places = ((14, middle), (far, middle), (middle, 14), (middle, far))
    if view.sides_known:
        for letter, at in zip(view.plane.letters, places, strict=True):
            write(draw, at, letter, 20)
    write(draw, (8, 6), title or view.plane.name, 16, anchor="la")
    bar_mm = 10 if view.field_mm < 200 else 50
    draw.line((far - bar_mm * view.side / view.field_mm, far, far, far), INK, 2)
    write(draw, (far, far - 4), f"{bar_mm} mm", 14, anchor="rd")
    return picture


def caption(picture: Image.Image, text: str) -> Image.Image:
    write(ImageDraw.Draw(picture), (8, 28), text, 18, MARK, "la")
    return picture


def write(
    draw: ImageDraw.ImageDraw,
    at: tuple[float, float],
    text: str,
    size: int,
    colour: Colour = INK,
    anchor: str = "mm",
) -> None:
    """With a black edge, so that it can be read on any part of a scan."""
    draw.text(at, text, colour, font(size), anchor, stroke_width=2, stroke_fill="black")


def _section(view: View, volume: Volume, window: Window) -> Image.Image:
    grid = view.grid()
    return _grey(resample(volume.hu, grid.index_map(volume.grid), grid.shape_zyx)[0], window)


def _outline(picture: Image.Image, view: View, embolus: Embolus, colour: Colour, label: str) -> None:
    grid = view.grid()
    clearance = max(CLEARANCE_MM / grid.spacing_mm[1], 4)
    (_, rows, columns), inside = embolus.in_section(grid)
    if not inside.any():
        return
    margin = round(clearance) + 2
    distance = np.asarray(ndimage.distance_transform_edt(~np.pad(inside[0], margin)))
    ring = (255 * (1.1 - abs(distance - clearance)).clip(0, 1)).astype(np.uint8)
    left, top = columns.start - margin, rows.start - margin
    picture.paste(colour, (left, top), Image.fromarray(ring))
    y, x = np.argwhere(ring)[0].tolist()
    write(ImageDraw.Draw(picture), (left + x, top + y - 10), label, 18, colour)


def _grey(hu: Array, window: Window) -> Image.Image:
    level, width = window
    return Image.fromarray((255 * ((hu - level) / width + 0.5).clip(0, 1)).astype(np.uint8)).convert("RGB")
