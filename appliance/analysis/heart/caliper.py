"""A diameter as a radiologist marks it: two points on one axial slice."""

from math import dist
from typing import Literal

import msgspec

Point = tuple[float, float, float]
Site = Literal["rv", "lv", "trunk"]


class Caliper(msgspec.Struct, frozen=True, array_like=True):
    site: Site
    start_lps: Point
    end_lps: Point

    @property
    def length_mm(self) -> float:
        return dist(self.start_lps, self.end_lps)
