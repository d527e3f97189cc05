"""Finds emboli in the lungs and describes each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from appliance.detection.anatomy import Anatomy
from appliance.detection.components import Component, find_components
from appliance.detection.contrast import BLOOD_HU
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume
from appliance.results.result import Finding, Level
from engines.arrays import Array
from engines.inference import segment
from engines.kernels.resample import resample
from engines.runner import Runner

#: The score of a component of this volume is 63% of its probability, and of one five times as large 99%.
SPECK_ML = 0.03
#: The least radius of an artery at each level, midway between typical adult calibres.
LEVEL_RADII_MM: tuple[tuple[float, Level], ...] = ((7.5, "central"), (4.5, "lobar"), (2.2, "segmental"))
_WIDEST_MM = 9


@dataclass(frozen=True, eq=False)
class Embolus:
    finding: Finding
    #: Its voxels, in the box around it.
    grid: Grid
    mask: Array


def find_emboli(
    runner: Runner,
    hu: Array,
    volume: Volume,
    anatomy: Anatomy,
    lumen_hu: float,
    on_progress: Callable[[int, int], None],
) -> list[Embolus]:
    """Every candidate, best first. `hu` is the volume's attenuation on the runner's device."""
    grid = anatomy.territory_grid(runner.spec.spacing_mm)

    clot = segment(
        runner,
        hu,
        grid.index_map(volume.grid),
        grid.shape_zyx,
        wanted=partial(anatomy.territory_within, grid),
        on_progress=on_progress,
    )
    emboli = [
        _describe(component, grid, volume, anatomy, lumen_hu)
        for component in find_components(clot.mask[0], clot.probability[0])
        if anatomy.in_territory(grid.to_lps(component.point_zyx))
    ]
    return sorted(emboli, key=lambda embolus: (-embolus.finding.score, -embolus.finding.volume_ml))


def _describe(component: Component, grid: Grid, volume: Volume, anatomy: Anatomy, lumen_hu: float) -> Embolus:
    voxels = component.voxels_zyx
    low, high = voxels.min(axis=0), voxels.max(axis=0) + 1
    mask = np.zeros(high - low, bool)
    mask[tuple((voxels - low).T)] = True
    box = grid.crop(tuple(map(slice, low, high)))
    point_lps = grid.to_lps(component.point_zyx)
    left, posterior, superior = point_lps.round(1).tolist()
    finding = Finding(
        point_mm=(left, posterior, superior),
        score=round(_score(component, grid.voxel_ml), 3),
        volume_ml=round(len(voxels) * grid.voxel_ml, 3),
        side=anatomy.side_of(point_lps),
        level=_level(mask, box, volume, lumen_hu),
    )
    return Embolus(finding, box, mask)


def _score(component: Component, voxel_ml: float) -> float:
    """The paper takes the probability at the point alone, by which a speck could outrank a lobar clot."""
    confidence = np.quantile(component.probabilities, 0.75)
    return float(confidence * -np.expm1(-len(component.probabilities) * voxel_ml / SPECK_ML))


def _level(mask: Array, box: Grid, volume: Volume, lumen_hu: float) -> Level:
    """By the widest artery that the clot lies in, clot and open lumen together."""
    spacing_mm = float(box.spacing_mm[0])
    margin = round(_WIDEST_MM / spacing_mm)
    around = box.crop(tuple(slice(-margin, size + margin) for size in mask.shape))
    clot = np.pad(mask, margin)
    hu = resample(volume.hu, around.index_map(volume.grid), around.shape_zyx)
    artery = clot | (ndimage.uniform_filter(hu, 2) > (lumen_hu + BLOOD_HU) / 2)
    depth_mm = np.asarray(ndimage.distance_transform_edt(artery, spacing_mm))
    radius_mm = depth_mm[ndimage.maximum_filter(clot, 5)].max()
    return next((level for least_mm, level in LEVEL_RADII_MM if radius_mm >= least_mm), "subsegmental")
