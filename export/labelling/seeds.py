"""What guides the labelling of a scan: read from a seeds file, or placed by a trained anatomy network."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import LUNGS, PARTS, Chamber, Part, Structure
from appliance.errors import InputError
from appliance.imaging.grid import Floats
from export.labelling.solids import Solid

_Seeded = Literal["other", "trunk", "artery", "vein", "aorta", "right_heart"]
_Outlined = Literal[
    "other", "right_lung", "left_lung", "right_atrium", "right_ventricle", "left_atrium", "left_ventricle"
]
_Outline = Annotated[list[float], msgspec.Meta(min_length=7)]


@dataclass(frozen=True, eq=False)
class Seeds:
    #: Points (n, 3) inside each structure.
    points_lps: dict[Structure, Floats]
    #: The chambers, the descending aorta, airless lung, and as `OTHER` air that is no lung.
    solids: dict[Part, Solid] = field(default_factory=dict)


class SeededScan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    credit: str = ""
    points_lps: dict[_Seeded, list[tuple[float, float, float]]] = {}
    outlines_lps: dict[_Outlined, list[_Outline]] = {}
    descending_aorta_lps: list[tuple[float, float, float, float]] = []

    def __post_init__(self) -> None:
        stacks = [[outline[0] for outline in outlines] for outlines in self.outlines_lps.values()]
        if self.descending_aorta_lps:
            stacks.append([z for _, _, z, _ in self.descending_aorta_lps])
        if any(len(levels) < 2 or len(set(levels)) < len(levels) for levels in stacks):
            raise ValueError("a shape needs two or more outlines or circles, each at a z of its own")
        if any(len(outline) % 2 == 0 for outlines in self.outlines_lps.values() for outline in outlines):
            raise ValueError("an outline is its z, then pairs of x and y")

    def seeds(self) -> Seeds:
        points = {Structure[name.upper()]: np.array(rows) for name, rows in self.points_lps.items() if rows}
        solids = {PARTS[name]: Solid.from_outlines(rows) for name, rows in self.outlines_lps.items()}
        if self.descending_aorta_lps:
            solids[Structure.AORTA] = Solid.from_circles(self.descending_aorta_lps)
        return Seeds(points, solids)


def read_seeds(path: Path) -> dict[str, SeededScan]:
    """Reads a TOML file with a table for each case, by name."""
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=dict[str, SeededScan])
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is no seeds file ({error}); see docs/anatomy.md for the format") from error


def seeds_from_anatomy(anatomy: Anatomy) -> Seeds:
    """Takes the voxels that lie clear of each vessel's wall, and the chambers as they are."""
    vessels = (structure for structure in Structure if structure and structure not in LUNGS)
    cores = {structure: np.argwhere(ndimage.binary_erosion(anatomy.mask(structure))) for structure in vessels}
    chambers = {chamber: anatomy.mask(chamber) for chamber in Chamber}
    return Seeds(
        {structure: anatomy.grid.to_lps(core) for structure, core in cores.items() if len(core)},
        {chamber: Solid.from_mask(mask, anatomy.grid) for chamber, mask in chambers.items() if mask.any()},
    )
