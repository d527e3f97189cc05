"""Chooses and draws the pictures of a result, which the key images and the HTML report both show."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from appliance.analysis.emboli.candidates import Embolus
from appliance.analysis.evidence import Analysis, Evidence
from appliance.domain.result import Caliper, Heart, Result
from appliance.imaging.volume import Volume
from appliance.reports import views, wording
from appliance.reports.tree_view import draw_tree
from appliance.reports.views import AXIAL, CORONAL, SAGITTAL, Plane, View

#: The most severe findings get a figure. All are in the SEG, the SR and the JSON.
MAX_FIGURES = 12
#: The pixels across each picture.
SIDE = 512
_HEART_FIELD_MM = 190


@dataclass(frozen=True, eq=False)
class Figure:
    title: str
    #: Where to find it in the source series.
    place: str
    views: tuple[Image.Image, ...]


@dataclass(frozen=True, eq=False)
class Pictures:
    #: The artery tree, or else a coronal slab; then the slice through the most proximal clot, if any.
    overview: tuple[Image.Image, ...] = ()
    #: Each caliper on its own slice.
    heart: Figure | None = None
    #: For each finding, the whole axial slice; then axial, coronal and sagittal from close by.
    findings: tuple[Figure, ...] = ()

    @property
    def figures(self) -> tuple[Figure, ...]:
        return (self.heart, *self.findings) if self.heart else self.findings


def draw_pictures(analysis: Analysis, series_number: float | None) -> Pictures:
    if analysis.volume is None or analysis.evidence is None:
        return Pictures()
    scene = _Scene(analysis.result, analysis.volume, analysis.evidence, series_number)
    heart, emboli = analysis.result.heart, analysis.emboli[:MAX_FIGURES]
    return Pictures(
        (scene.chest(), *map(scene.proof, emboli[:1])),
        scene.heart(heart) if heart and heart.calipers else None,
        tuple(scene.finding(number, embolus) for number, embolus in enumerate(emboli, 1)),
    )


class _Scene:
    def __init__(
        self, result: Result, volume: Volume, evidence: Evidence, series_number: float | None
    ) -> None:
        self._volume, self._emboli, self._arteries = volume, evidence.emboli, evidence.arteries
        self._series = "" if series_number is None else f"series {series_number:.0f}, "
        self._sides_known = result.quality.sides_known
        self._window = views.window_for(result.quality.artery_hu)
        low, high = (evidence.chest or volume.grid).bounds_lps()
        self._middle_lps, self._size_mm = (low + high) / 2, high - low

    def chest(self) -> Image.Image:
        if self._arteries:
            return draw_tree(
                self._arteries, self._emboli, SIDE, numbered=MAX_FIGURES, sides=self._sides_known
            )
        view = self._view(CORONAL, self._middle_lps, self._size_mm[::2].max() + 40)
        return views.draw_overview(view, self._volume, self._emboli)

    def proof(self, embolus: Embolus) -> Image.Image:
        """Wide enough to show where the clot is, and close enough to show that it is one."""
        view = self._view(AXIAL, embolus.focus_mm, np.clip(1.4 * _length_mm(embolus), 130, 190))
        picture = views.draw_section(view, self._volume, self._window, self._emboli)
        return views.caption(picture, self._place(embolus.focus_mm))

    def finding(self, number: int, embolus: Embolus) -> Figure:
        focus, close_mm = embolus.focus_mm, np.clip(2 * _length_mm(embolus), 100, 150)
        whole = self._view(AXIAL, (*self._middle_lps[:2], focus[2]), self._size_mm[:2].max() + 30)
        close = [self._view(plane, focus, close_mm) for plane in (AXIAL, CORONAL, SAGITTAL)]
        return Figure(
            f"Finding {number} of {len(self._emboli)}: {wording.describe_finding(embolus.finding)}",
            self._place(focus),
            tuple(
                views.draw_section(view, self._volume, self._window, self._emboli, embolus)
                for view in (whole, *close)
            ),
        )

    def heart(self, heart: Heart) -> Figure:
        """The two ventricles are drawn in the same field, so that they can be compared by eye."""
        middles = {each.site: np.add(each.start_mm, each.end_mm) / 2 for each in heart.calipers}
        ventricles = [middles[site] for site in ("rv", "lv") if site in middles]

        def draw(caliper: Caliper) -> Image.Image:
            own = middles[caliper.site]
            centre = own if caliper.site == "trunk" else (*np.mean(ventricles, axis=0)[:2], own[2])
            picture = views.draw_caliper(
                self._view(AXIAL, centre, _HEART_FIELD_MM), self._volume, self._window, caliper
            )
            return views.caption(picture, f"{wording.describe_caliper(caliper)}; {self._place(own)}")

        ratio = f"RV/LV {heart.rv_lv_ratio:.1f}" if heart.rv_lv_ratio else "RV/LV not measured"
        return Figure(f"Heart: {ratio}", "the widest axial diameters", tuple(map(draw, heart.calipers)))

    def _view(self, plane: Plane, centre_lps: ArrayLike, field_mm: float) -> View:
        return View(plane, np.asarray(centre_lps, float), float(field_mm), SIDE, self._sides_known)

    def _place(self, point_lps: ArrayLike) -> str:
        """Where to scroll to in the source series."""
        images = self._volume.images
        image = images[int(self._volume.grid.nearest_voxels(point_lps)[0])] if images else None
        if image and image.number is not None:
            return f"{self._series}image {image.number}"
        return f"{self._series}slice at {np.asarray(point_lps)[2]:.1f} mm"


def _length_mm(embolus: Embolus) -> float:
    return float(max(embolus.mask.shape * embolus.grid.spacing_mm))
