"""The key images: a summary, then a page for each finding. They show no patient identifier."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from appliance.analysis.emboli.candidates import Embolus
from appliance.analysis.evidence import Analysis
from appliance.domain.result import Finding, Result, Verdict
from appliance.imaging.volume import Volume
from appliance.reports import views, wording
from appliance.reports.views import AXIAL, CORONAL, INK, SAGITTAL, View, font
from appliance.reports.wording import MARK

SIZE = (1048, 1148)
#: The largest findings get a page. All are in the SEG, the SR and the JSON.
MAX_PAGES = 12
#: `not_detected` is not green: it is no all-clear.
BANNERS = {Verdict.SUSPECTED: (176, 28, 28), Verdict.NOT_ASSESSABLE: (140, 92, 0)}
_PLAIN, _DIM = (52, 62, 76), (160, 166, 174)
_TOP, _BOTTOM, _GAP = 76, 1108, 8
_VIEW, _OVERVIEW = 512, 900


@dataclass(frozen=True, eq=False)
class Figure:
    """One finding, seen from three sides."""

    title: str
    place: str
    #: The whole axial slice; then axial, coronal and sagittal from close by.
    views: tuple[Image.Image, ...]


@dataclass(frozen=True, eq=False)
class Pictures:
    overview: Image.Image | None
    figures: tuple[Figure, ...]


def draw_pictures(analysis: Analysis) -> Pictures:
    volume, evidence = analysis.volume, analysis.evidence
    if volume is None or evidence is None:
        return Pictures(None, ())
    window = views.window_for(analysis.result.quality.artery_hu)
    low, high = (evidence.chest or volume.grid).bounds_lps()

    def figure(number: int, embolus: Embolus) -> Figure:
        point = np.array(embolus.finding.point_mm)
        field_mm = float(np.clip(2 * max(embolus.mask.shape * embolus.grid.spacing_mm), 100, 150))
        whole = View(AXIAL, np.r_[(low + high)[:2] / 2, point[2]], float((high - low)[:2].max()) + 30, _VIEW)
        close = (View(plane, point, field_mm, _VIEW) for plane in (AXIAL, CORONAL, SAGITTAL))
        return Figure(
            f"Finding {number} of {len(evidence.emboli)}: {wording.describe_finding(embolus.finding)}",
            f"{describe_image(volume, embolus.finding)}; window {window[1]}, level {window[0]}",
            tuple(views.draw_section(view, volume, embolus, window) for view in (whole, *close)),
        )

    return Pictures(
        views.draw_overview(volume, evidence.chest, evidence.emboli, _OVERVIEW),
        tuple(figure(number, embolus) for number, embolus in enumerate(evidence.emboli[:MAX_PAGES], 1)),
    )


def describe_image(volume: Volume, finding: Finding) -> str:
    """Where to scroll to in the source series."""
    z = int(volume.grid.nearest_voxels(finding.point_mm)[0])
    image, level = volume.images[z], f"at {finding.point_mm[2]:.1f} mm"
    return f"image {image.number} {level}" if image and image.number is not None else f"slice {level}"


def lay_out_pages(analysis: Analysis, pictures: Pictures) -> list[Image.Image]:
    return [_summary(analysis, pictures), *(_finding(analysis.result, figure) for figure in pictures.figures)]


def _summary(analysis: Analysis, pictures: Pictures) -> Image.Image:
    page = _page(analysis.result, wording.HEADLINES[analysis.result.verdict], "")
    draw, y = ImageDraw.Draw(page), _TOP + 14
    for text, colour, size in _paragraphs(analysis):
        for line in textwrap.wrap(text, 2000 // size):
            draw.text((24, y), line, colour, font(size))
            y += round(1.3 * size)
        y += 6
    if pictures.overview and (side := min(_BOTTOM - y, _OVERVIEW)) > 0:
        page.paste(pictures.overview.resize((side, side)), ((SIZE[0] - side) // 2, y))
    return page


def _paragraphs(analysis: Analysis) -> Iterator[tuple[str, tuple[int, int, int], int]]:
    """Each with its colour and size."""
    result, volume = analysis.result, analysis.volume
    if result.replaces:
        yield wording.describe_correction(result.replaces), MARK, 22
    yield wording.describe_verdict(result), INK, 26
    for limitation in result.limitations:
        yield f"Limitation: {limitation}", MARK, 20
    trunk = f", {result.quality.artery_hu} HU in the pulmonary trunk" if result.quality.artery_hu else ""
    yield f"{result.slices} slices{trunk}", _DIM, 20
    for number, finding in enumerate(result.findings[:MAX_PAGES], 1):
        where = f"; {describe_image(volume, finding)}" if volume else ""
        yield f"{number}.  {wording.describe_finding(finding)}{where}", INK, 20
    if len(result.findings) > MAX_PAGES:
        yield "The structured report lists the rest.", _DIM, 20


def _finding(result: Result, figure: Figure) -> Image.Image:
    page = _page(
        result, figure.title, figure.place + "; see the summary for limitations" * bool(result.limitations)
    )
    for index, picture in enumerate(figure.views):
        row, column = divmod(index, 2)
        page.paste(picture, (_GAP + column * (_VIEW + _GAP), _TOP + row * (_VIEW + _GAP)))
    return page


def _page(result: Result, title: str, subtitle: str) -> Image.Image:
    page = Image.new("RGB", SIZE)
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, SIZE[0], _TOP - _GAP), BANNERS.get(result.verdict, _PLAIN))
    draw.text((24, 22 if subtitle else 34), title, "white", font(26 if subtitle else 36), "lm")
    draw.text((24, 52), subtitle, "white", font(18), "lm")
    draw.text((SIZE[0] - 24, 34), "PHANTOM" if result.phantom else "Clotwatch", "white", font(22), "rm")
    made = f"Model {result.model} {result.model_version}, {wording.local_time(result.finished_at)}"
    draw.text((24, _BOTTOM + 20), result.notice, INK, font(18), "lm")
    draw.text((SIZE[0] - 24, _BOTTOM + 20), made, _DIM, font(16), "rm")
    return page
