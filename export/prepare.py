"""Turns a labelled scan into a packed one, by the appliance's own resampling."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.structures import ARTERIES, LUNGS, Part, Structure, split_parts
from appliance.analysis.masks import box_around
from appliance.analysis.quality.contrast import OPACIFIED_HU
from appliance.demo.phantom import make_phantom
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume
from engines.arrays import Array
from engines.kernels.resample import resample
from export.datasets import LabelledScan
from export.labelling.coarse import coarsen
from export.labelling.lungs import label_lungs
from export.labelling.morphology import Image, Labels, Mask
from export.labelling.seeds import Seeds
from export.labelling.solids import Solid
from export.labelling.tree import trace_tree
from export.labelling.vessels import label_vessels
from export.pack import BODY_SPACING_MM, CHEST_SPACING_MM, FINEST_ZYX_MM, Chest, CodedHu, PackedScan

_LUNG_SPACING_MM = 2
#: Body voxels kept around the lungs.
_MARGIN = 2
_NEEDED_SEEDS = {Structure.TRUNK, Structure.ARTERY, Structure.VEIN}


def pack_scan(name: str, credit: str, scan: LabelledScan, seeds: Seeds) -> PackedScan:
    """Labels and packs a scan. One whose seeds show no trunk, arteries and veins gets its lungs alone."""
    volume, solids = scan.volume, seeds.solids
    lung_grid = Grid.upright(*volume.grid.bounds_lps(), _LUNG_SPACING_MM)
    lungs = label_lungs(_hu_on(lung_grid, volume), _LUNG_SPACING_MM)
    if Structure.OTHER in solids:
        lungs[solids[Structure.OTHER].depth_on(lung_grid) > 0] = Structure.OTHER
    body = Grid.upright(*volume.grid.bounds_lps(), BODY_SPACING_MM)
    body_parts = _filled(_labels_on(body, lungs, lung_grid), body, solids)
    if not (seeds.points_lps.keys() >= _NEEDED_SEEDS and np.isin(body_parts, LUNGS).any()):
        labels, chambers = split_parts(body_parts)
        return PackedScan(name, credit, False, CodedHu.encode(_hu_on(body, volume)), labels, None, chambers)
    grid = _chest_grid(body, body_parts)
    clot = _labels_on(grid, scan.clot, volume.grid) > 0
    voxels = {kind: np.stack(grid.nearest_voxels(lps), axis=1) for kind, lps in seeds.points_lps.items()}
    depths = {part: solid.depth_on(grid) for part, solid in solids.items() if part > max(LUNGS)}
    parts = label_vessels(_hu_on(grid, volume), _labels_on(grid, lungs, lung_grid), clot, voxels, depths)
    return _pack(name, credit, volume, body_parts, _filled(parts, grid, solids), clot, phantom=False)


def pack_phantom(seed: int, strain: float = 0.0) -> PackedScan:
    """Packs a phantom without clots; they are grown in it as in any scan."""
    phantom = make_phantom(seed, strain=strain)
    volume, painted = phantom.volume, np.maximum(phantom.structures, phantom.chambers)
    body = Grid.upright(*volume.grid.bounds_lps(), BODY_SPACING_MM)
    body_parts = _labels_on(body, painted, volume.grid)
    parts = _labels_on(_chest_grid(body, body_parts), painted, volume.grid)
    return _pack(f"phantom-{seed}", "", volume, body_parts, parts, np.zeros(parts.shape, bool), phantom=True)


def _filled(parts: Labels, grid: Grid, solids: Mapping[Part, Solid]) -> Labels:
    """Adds the airless lung and the descending aorta, wherever nothing else was found."""
    for structure in (Structure.AORTA, *LUNGS):
        if structure in solids:
            parts[(solids[structure].depth_on(grid) > 0) & (parts == Structure.OTHER)] = structure
    return parts


def _pack(
    name: str, credit: str, volume: Volume, body_parts: Labels, parts: Labels, clot: Mask, *, phantom: bool
) -> PackedScan:
    body = Grid.upright(*volume.grid.bounds_lps(), BODY_SPACING_MM)
    grid = _chest_grid(body, body_parts)
    region = body.region_around(grid)
    body_hu = _hu_on(body, volume)
    body_parts[region] = coarsen(parts, body_hu[region])
    labels, _ = split_parts(parts)
    hu = _hu_on(grid, volume)
    artery_hu, vein_hu = (
        _core_hu(hu, (labels == kind) & ~clot) for kind in (Structure.TRUNK, Structure.VEIN)
    )
    chest = None
    if artery_hu >= OPACIFIED_HU:
        stored = _acquired_voxels(grid, volume)
        z, y, x = (axis.start for axis in region)
        chest = Chest(
            coded_hu=CodedHu.encode(_hu_on(stored, volume)),
            index_map=grid.index_map(stored),
            origin_zyx=(z, y, x),
            labels=labels,
            clot=clot,
            arteries=trace_tree(np.isin(labels, ARTERIES), hu),
            veins=trace_tree(labels == Structure.VEIN, hu),
            artery_hu=artery_hu,
            vein_hu=vein_hu,
            slice_mm=float(volume.slice_mm),
        )
    body_labels, chambers = split_parts(body_parts)
    return PackedScan(name, credit, phantom, CodedHu.encode(body_hu), body_labels, chest, chambers)


def _chest_grid(body: Grid, body_labels: Labels) -> Grid:
    """Every third of its voxels is one of the body's, so that the two share their labels."""
    box = box_around(np.isin(body_labels, LUNGS))
    low = np.maximum([axis.start - _MARGIN for axis in box], 0)
    high = np.minimum([axis.stop + _MARGIN for axis in box], body.shape_zyx) - 1
    return Grid.upright(body.to_lps(low), body.to_lps(high), CHEST_SPACING_MM)


def _acquired_voxels(grid: Grid, volume: Volume) -> Grid:
    """The upright grid that spans `grid` with the scan's own voxels, where these are not needlessly fine."""
    steps_lps = np.maximum(volume.grid.spacing_mm[::-1], FINEST_ZYX_MM[::-1])
    lowest = volume.grid.bounds_lps()[0]
    low, high = ((corner - lowest) / steps_lps for corner in grid.bounds_lps())
    first, last = np.floor(low + 1e-3), np.ceil(high - 1e-3)
    x, y, z = (int(count) for count in last - first + 1)
    return Grid.spanning(lowest + first * steps_lps, lowest + last * steps_lps, (z, y, x))


def _hu_on(grid: Grid, volume: Volume) -> Image:
    return resample(volume.hu, grid.index_map(volume.grid), grid.shape_zyx)


def _labels_on(grid: Grid, labels: Array, source: Grid) -> Labels:
    matrix = grid.index_map(source)
    return ndimage.affine_transform(
        labels.view(np.uint8), matrix, output_shape=grid.shape_zyx, order=0, mode="nearest"
    )


def _core_hu(hu: Image, mask: Mask) -> float:
    core = ndimage.minimum_filter(mask, 5)
    return float(np.median(hu[core])) if core.any() else 0.0
