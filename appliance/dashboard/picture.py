"""A picture in character cells, two pixels to each."""

from pathlib import Path

from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip
from textual.widget import Widget

from appliance.reports.wording import MARK

_LETTER = Style(color="white", bgcolor="black", bold=True)


class Picture(Widget):
    """The letters in the image are too small to survive, so R and L are written as text."""

    def __init__(self, path: Path, *, sides_known: bool) -> None:
        super().__init__()
        self._path, self._sides_known = path, sides_known
        self._lines: list[Strip] = []

    def on_resize(self) -> None:
        side = min(self.size.width, 2 * self.size.height) // 2 * 2
        try:
            self._lines = _draw(self._path, side, self._sides_known) if side else []
        except OSError:
            self._lines = [Strip([Segment("The key image cannot be read.", self.rich_style)])]
        self.refresh()

    def render_line(self, y: int) -> Strip:
        line = self._lines[y] if y < len(self._lines) else Strip([])
        return line.adjust_cell_length(self.size.width, self.rich_style)


def _draw(path: Path, side: int, sides_known: bool) -> list[Strip]:
    from PIL import Image, ImageChops  # Slow to load, and seldom needed.

    with Image.open(path) as stored:
        whole = stored.convert("RGB")
    # An outline is far thinner than a cell, and would be averaged away.
    marked = ImageChops.subtract(whole.getchannel("R"), whole.getchannel("B"))
    small = whole.resize((side, side), Image.Resampling.BOX)
    least = 180 * side / whole.width
    small.paste(MARK, mask=marked.resize(small.size, Image.Resampling.BOX).point(lambda v: 255 * (v > least)))
    pixels = small.tobytes()

    def colour(x: int, y: int) -> Color:
        at = 3 * (y * side + x)
        return Color.from_rgb(*pixels[at : at + 3])

    rows = [
        [Segment("▀", Style.from_color(colour(x, y), colour(x, y + 1))) for x in range(side)]
        for y in range(0, side, 2)
    ]
    if sides_known:
        rows[side // 4][0], rows[side // 4][-1] = Segment("R", _LETTER), Segment("L", _LETTER)
    return list(map(Strip, rows))
