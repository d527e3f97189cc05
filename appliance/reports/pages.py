"""Lays out the key images: a summary, the heart, then a page for each finding. They name no patient."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

from appliance.domain.result import Result, Verdict
from appliance.reports import wording
from appliance.reports.pictures import SIDE, Figure, Pictures
from appliance.reports.views import INK, Colour, font, window_for
from appliance.reports.wording import MARK

SIZE = (1048, 1148)
#: `not_detected` is not green: it is no all-clear.
BANNERS = {Verdict.SUSPECTED: (176, 28, 28), Verdict.NOT_ASSESSABLE: (140, 92, 0)}
_PLAIN, _DIM = (52, 62, 76), (160, 166, 174)
_TOP, _BOTTOM, _GAP, _MARGIN = 76, 1108, 8, 24


class _Line(NamedTuple):
    text: str
    size: int = 20
    colour: Colour = INK

    @property
    def height(self) -> int:
        return round(1.4 * self.size)


def lay_out_pages(result: Result, pictures: Pictures) -> list[Image.Image]:
    pages = [_summary(result, pictures)]
    if pictures.heart and result.heart:
        pages.append(_figure(result, pictures.heart))
        lines = _wrapped(map(_Line, wording.describe_heart(result.heart)), SIDE)
        _write(pages[-1], lines, (SIDE + 2 * _GAP + _MARGIN, _TOP + SIDE + _GAP + _MARGIN))
    return [*pages, *(_figure(result, figure) for figure in pictures.findings)]


def _summary(result: Result, pictures: Pictures) -> Image.Image:
    """What must be read stands above the pictures, which shrink or go if it leaves them too little room."""
    page = _page(result, wording.HEADLINES[result.verdict], "")
    y = _write(page, _wrapped(_lead(result), SIZE[0]), (_MARGIN, _TOP + _GAP)) + _GAP
    if (side := min(SIDE, _BOTTOM - y)) > 0 and pictures.overview:
        left = (SIZE[0] + _GAP - len(pictures.overview) * (side + _GAP)) // 2
        for index, picture in enumerate(pictures.overview):
            page.paste(picture.resize((side, side)), (left + index * (side + _GAP), y))
        y += side + 2 * _GAP
    lines = _wrapped(_details(result, pictures.findings), SIZE[0])
    rest = _Line("The structured report lists the rest.", colour=_DIM)
    room = max((_BOTTOM - y) // rest.height, 0)
    _write(page, lines if len(lines) <= room else [*lines[: room - 1], rest][:room], (_MARGIN, y))
    return page


def _lead(result: Result) -> Iterator[_Line]:
    if result.replaces:
        yield _Line(wording.describe_correction(result.replaces), 22, MARK)
    yield _Line(result.summary, 28 if result.findings else 24)
    for limitation in result.limitations:
        yield _Line(f"Limitation: {limitation}", colour=MARK)


def _details(result: Result, figures: Sequence[Figure]) -> Iterator[_Line]:
    yield from map(_Line, wording.describe_severity(result))
    yield _Line(wording.describe_scan(result), colour=_DIM)
    for number, finding in enumerate(result.findings, 1):
        place = f"; {figures[number - 1].place}" if number <= len(figures) else ""
        yield _Line(f"{number}.  {wording.describe_finding(finding)}{place}")


def _figure(result: Result, figure: Figure) -> Image.Image:
    level, width = window_for(result.quality.artery_hu)
    caution = "; see the summary for limitations" if result.limitations else ""
    page = _page(result, figure.title, f"{figure.place}; window {width}, level {level}{caution}")
    for index, picture in enumerate(figure.views):
        row, column = divmod(index, 2)
        page.paste(picture, (_GAP + column * (SIDE + _GAP), _TOP + row * (SIDE + _GAP)))
    return page


def _page(result: Result, title: str, subtitle: str) -> Image.Image:
    page, right = Image.new("RGB", SIZE), SIZE[0] - _MARGIN
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, SIZE[0], _TOP - _GAP), BANNERS.get(result.verdict, _PLAIN))
    draw.text((_MARGIN, 22 if subtitle else 34), title, "white", font(24 if subtitle else 36), "lm")
    draw.text((_MARGIN, 52), subtitle, "white", font(18), "lm")
    draw.text((right, 34), "PHANTOM" if result.phantom else "Clotwatch", "white", font(22), "rm")
    made = f"Model {result.model} {result.model_version}, {wording.local_time(result.finished_at)}"
    draw.text((_MARGIN, _BOTTOM + 20), result.notice, INK, font(18), "lm")
    draw.text((right, _BOTTOM + 20), made, _DIM, font(16), "rm")
    return page


def _wrapped(lines: Iterable[_Line], width: int) -> list[_Line]:
    """A letter is at most about half as wide as its font's size."""
    room = 2 * (width - 2 * _MARGIN)
    return [
        line._replace(text=part) for line in lines for part in textwrap.wrap(line.text, room // line.size)
    ]


def _write(page: Image.Image, lines: Iterable[_Line], at: tuple[int, int]) -> int:
    """Writes those that fit above the page's foot, and returns where the next would go."""
    draw, (x, y) = ImageDraw.Draw(page), at
    for line in lines:
        if y + line.height > _BOTTOM:
            break
        draw.text((x, y), line.text, line.colour, font(line.size))
        y += line.height
    return y
