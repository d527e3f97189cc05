"""Turns a labelled scan into a packed one, by the appliance's own resampling."""

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.structures import ARTERIES, LUNGS, Structure
from appliance.analysis.quality.contrast import OPACIFIED_HU
from appliance.demo.phantom import make_phantom
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume
from engines.arrays import Array
from engines.kernels.resample import resample
from export.datasets import LabelledScan
from export.labelling.lungs import label_lungs
from export.labelling.morphology import Image, Labels, Mask
from export.labelling.seeds import SeedsLps
from export.labelling.tree import trace_tree
from export.labelling.vessels import label_vessels
from export.pack import BODY_SPACING_MM, CHEST_SPACING_MM, FINEST_ZYX_MM, Chest, CodedHu, PackedScan

_STRIDE = BODY_SPACING_MM // CHEST_SPACING_MM
_LUNG_SPACING_MM = 2
#: Body voxels kept around the lungs.
_MARGIN = 2
_NEEDED_SEEDS = {Structure.TRUNK, Structure.ARTERY, Structure.VEIN}


def pack_scan(name: str, credit: str, scan: LabelledScan, seeds: SeedsLps) -> PackedScan:
    """A scan whose seeds show no trunk, arteries and veins is labelled with its lungs alone."""
    volume = scan.volume
    lung_grid = Grid.upright(*volume.grid.bounds_lps(), _LUNG_SPACING_MM)
    lungs = label_lungs(_hu_on(lung_grid, volume), _LUNG_SPACING_MM)
    body = Grid.upright(*volume.grid.bounds_lps(), BODY_SPACING_MM)
    body_labels = _labels_on(body, lungs, lung_grid)
    if not (seeds.keys() >= _NEEDED_SEEDS and body_labels.any()):
        return PackedScan(name, credit, False, CodedHu.encode(_hu_on(body, volume)), body_labels, None)
    grid = _chest_grid(body, body_labels)
    clot = _labels_on(grid, scan.clot, volume.grid) > 0
    indices = {
        structure: np.stack(grid.nearest_voxels(points), axis=1) for structure, points in seeds.items()
    }
    labels = label_vessels(_hu_on(grid, volume), _labels_on(grid, lungs, lung_grid), clot, indices)
    return _pack(name, credit, volume, body_labels, labels, clot, phantom=False)


def pack_phantom(seed: int) -> PackedScan:
    """A phantom without clots; they are grown in it as in any scan."""
    phantom = make_phantom(seed)
    volume = phantom.volume
    body = Grid.upright(*volume.grid.bounds_lps(), BODY_SPACING_MM)
    body_labels = _labels_on(body, phantom.structures, volume.grid)
    labels = _labels_on(_chest_grid(body, body_labels), phantom.structures, volume.grid)
    return _pack(
        f"phantom-{seed}", "", volume, body_labels, labels, np.zeros(labels.shape, bool), phantom=True
    )


def _pack(
    name: str, credit: str, volume: Volume, body_labels: Labels, labels: Labels, clot: Mask, *, phantom: bool
) -> PackedScan:
    body = Grid.upright(*volume.grid.bounds_lps(), BODY_SPACING_MM)
    grid = _chest_grid(body, body_labels)
    region = body.region_around(grid)
    body_labels[region] = _majority(labels)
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
    return PackedScan(name, credit, phantom, CodedHu.encode(_hu_on(body, volume)), body_labels, chest)


def _chest_grid(body: Grid, body_labels: Labels) -> Grid:
    """Every third of its voxels is one of the body's, so that what is painted in one shows in the other."""
    box = ndimage.find_objects(np.isin(body_labels, LUNGS).view(np.uint8))[0]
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


def _majority(labels: Labels) -> Labels:
    """The commonest label around each body voxel."""
    shares = [
        ndimage.uniform_filter((labels == structure).astype(np.float32), _STRIDE)[
            ::_STRIDE, ::_STRIDE, ::_STRIDE
        ]
        for structure in Structure
    ]
    return np.asarray(np.argmax(shares, axis=0), np.uint8)


def _core_hu(hu: Image, mask: Mask) -> float:
    core = ndimage.minimum_filter(mask, 5)
    return float(np.median(hu[core])) if core.any() else 0.0
