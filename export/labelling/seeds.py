"""Points inside each structure of a scan: read from a file, or placed by a trained anatomy network."""

from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import LUNGS, Structure
from appliance.errors import InputError
from appliance.imaging.grid import Floats

SeedsLps = dict[Structure, Floats]
_Name = Literal["other", "trunk", "artery", "vein", "aorta", "right_heart"]


class SeededScan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    credit: str = ""
    points_lps: dict[_Name, list[tuple[float, float, float]]] = {}

    def seeds(self) -> SeedsLps:
        return {
            Structure[name.upper()]: np.array(points) for name, points in self.points_lps.items() if points
        }


def read_seeds(path: Path) -> dict[str, SeededScan]:
    """A TOML file with a table for each case, by name."""
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=dict[str, SeededScan])
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is no seeds file ({error}); see docs/training.md for the format") from error


def seeds_from_anatomy(anatomy: Anatomy) -> SeedsLps:
    """The voxels that lie clear of each structure's wall."""
    vessels = (structure for structure in Structure if structure and structure not in LUNGS)
    cores = {structure: np.argwhere(ndimage.binary_erosion(anatomy.mask(structure))) for structure in vessels}
    return {structure: anatomy.grid.to_lps(core) for structure, core in cores.items() if len(core)}
