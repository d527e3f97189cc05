"""What every detector is given and gives back, and the calibre of the artery around a clot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.arteries.tree import ArteryTree
from appliance.analysis.emboli.components import Voxels
from appliance.analysis.quality.contrast import BLOOD_HU
from appliance.analysis.stages import Stages
from appliance.domain.result import Finding, Level, Point
from appliance.imaging.grid import Floats, Grid, transform
from appliance.imaging.volume import Volume
from engines.arrays import Array
from engines.kernels.resample import resample

#: The least radius of an artery at each level, midway between typical adult calibres.
LEVEL_RADII_MM: tuple[tuple[float, Level], ...] = ((7.5, "central"), (4.5, "lobar"), (2.2, "segmental"))
#: An artery is measured no further than this from its clot, which is past the widest level.
_WIDEST_MM = 9


@dataclass(frozen=True, eq=False)
class Search:
    volume: Volume
    #: The volume's attenuation, on the device that runs the networks.
    hu: Array
    anatomy: Anatomy
    lumen_hu: float
    stages: Stages
    #: False where the anatomy contradicts the header on which way the patient lies.
    sides_known: bool = True


@dataclass(frozen=True, eq=False)
class Candidate:
    grid: Grid
    voxels_zyx: Voxels
    point_zyx: Voxels
    score: float


@dataclass(frozen=True, eq=False)
class Embolus:
    finding: Finding
    #: Its voxels, in the box around it.
    grid: Grid
    mask: Array
    #: Where it is best seen in the artery that names it, if that is known.
    proximal_mm: Point | None = None

    @property
    def focus_mm(self) -> Point:
        """The point that its pictures are centred on, and whose slice its reports name."""
        return self.proximal_mm or self.finding.point_mm

    def turned(self, turn: Floats) -> Embolus:
        proximal_mm = self.proximal_mm and _turn_point(self.proximal_mm, turn)
        return Embolus(turn_finding(self.finding, turn), self.grid.turned(turn), self.mask, proximal_mm)

    def on(self, grid: Grid) -> tuple[tuple[slice, ...], Array]:
        """The box of another grid around it, and its voxels there: at least one."""
        region, mask = self.in_section(grid)
        # A small clot may lie between two thick slices.
        mask[grid.crop(region).nearest_voxels(self.finding.point_mm)] |= not mask.any()
        return region, mask

    def in_section(self, grid: Grid) -> tuple[tuple[slice, ...], Array]:
        """The same for a grid that may miss it."""
        padded = self.grid.crop(tuple(slice(-1, size + 1) for size in self.mask.shape))
        region = grid.region_around(padded)
        target = grid.crop(region)
        inside = np.pad(self.mask, 1).astype(np.int16)
        return region, resample(inside, target.index_map(padded), target.shape_zyx) >= 0.5


@dataclass(frozen=True, eq=False)
class Detection:
    candidates: Sequence[Candidate] = ()
    #: None if the detector draws no arteries, or the scan shows no trunk.
    tree: ArteryTree | None = None


Detector = Callable[[Search], Detection]


def turn_finding(finding: Finding, turn: Floats) -> Finding:
    """Moves it in patient space. Its ID comes from its point, and is made anew."""
    fields = structs.asdict(finding)
    fields.update(id="", point_mm=_turn_point(finding.point_mm, turn))
    return Finding(**fields)


def _turn_point(point_mm: Point, turn: Floats) -> Point:
    left, posterior, superior = transform(turn, point_mm).tolist()
    return left, posterior, superior


def level_of(radius_mm: float) -> Level:
    return next((level for least_mm, level in LEVEL_RADII_MM if radius_mm >= least_mm), "subsegmental")


def artery_radius_mm(mask: Array, box: Grid, volume: Volume, lumen_hu: float) -> float:
    """Of the widest artery that the clot lies in, clot and open lumen together."""
    margins = np.rint(_WIDEST_MM / box.spacing_mm).astype(int)
    around = box.crop(tuple(slice(-by, size + by) for size, by in zip(mask.shape, margins, strict=True)))
    clot = np.pad(mask, np.stack([margins, margins], axis=1))
    hu = resample(volume.hu, around.index_map(volume.grid), around.shape_zyx)
    artery = clot | (ndimage.uniform_filter(hu, 2) > (lumen_hu + BLOOD_HU) / 2)
    depth_mm = np.asarray(ndimage.distance_transform_edt(artery, box.spacing_mm))
    return float(depth_mm[ndimage.maximum_filter(clot, 5)].max())
