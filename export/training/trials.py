"""Scans to try a model on, made from a packed chest: as it is, with synthetic clots, or altered."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage

from appliance.analysis.quality.contrast import BLOOD_HU
from appliance.imaging.grid import Grid
from appliance.imaging.volume import AIR_HU, MAX_HU, MAX_SLICE_MM, Volume
from engines.kernels.resample import resample
from export.datasets import LabelledScan
from export.pack import CHEST_SPACING_MM, Chest
from export.synthesis.scene import SynthesisSettings, synthesise_scene
from export.synthesis.source import SourceScan

#: Eight clots under a diagnostic bolus, and no decoys: the scan's own tissues are to raise the false alarms.
SYNTHESIS = SynthesisSettings(clots=(8, 8), decoys=0, trunk_hu=(220, 500), collapse=0)


def as_acquired(chest: Chest) -> LabelledScan:
    """The box around the lungs in the scan's own voxels, with its real emboli."""
    hu, to_chest = chest.coded_hu.decode(), np.linalg.inv(chest.index_map)
    grid = Grid(hu.shape, _grid_of(chest).affine @ to_chest)
    clot = np.zeros(hu.shape, bool)
    if chest.clot.any():
        clot = resample(chest.clot.astype(np.int16), to_chest, hu.shape) >= 0.5
    return LabelledScan(Volume(hu, grid, chest.slice_mm), clot)


def with_synthetic_clots(chest: Chest, count: int, device: torch.device) -> Iterator[LabelledScan]:
    """The same scenes each time, on one kind of device."""
    torch.manual_seed(0)
    rng, source = np.random.default_rng(0), SourceScan.of(chest, device)
    for _ in range(count):
        scene = synthesise_scene(rng, source, SYNTHESIS)
        volume = Volume(scene.hu.short().cpu().numpy(), _grid_of(chest), chest.slice_mm)
        yield LabelledScan(volume, scene.clot.cpu().numpy())


def _grid_of(chest: Chest) -> Grid:
    return Grid.upright(
        (0, 0, 0), np.subtract(chest.labels.shape[::-1], 1) * CHEST_SPACING_MM, CHEST_SPACING_MM
    )


def _with_hu(volume: Volume, hu: np.ndarray) -> Volume:
    return replace(volume, hu=np.rint(hu).clip(AIR_HU, MAX_HU).astype(np.int16))


def _thicker(volume: Volume) -> Volume:
    """Twice as thick, up to what the quality gate allows. The slices stay where they were."""
    slice_mm = min(2 * volume.slice_mm, MAX_SLICE_MM)
    sigma = np.sqrt(max(slice_mm**2 - volume.slice_mm**2, 0) / 12) / volume.grid.spacing_mm[0]
    hu = ndimage.gaussian_filter(volume.hu, (sigma, 0, 0), output=np.float32)
    return replace(_with_hu(volume, hu), slice_mm=slice_mm)


def _noisier(volume: Volume) -> Volume:
    return _with_hu(volume, volume.hu + 35 * np.random.default_rng(0).standard_normal(volume.hu.shape, "f"))


def _sharper(volume: Volume) -> Volume:
    return _with_hu(
        volume, 2.0 * volume.hu - ndimage.gaussian_filter(volume.hu, (0, 1, 1), output=np.float32)
    )


def _enhanced(gain: float) -> Callable[[Volume], Volume]:
    return lambda volume: _with_hu(volume, volume.hu + (gain - 1) * (volume.hu - BLOOD_HU).clip(0))


#: What another protocol would have made of the same patient.
ALTERATIONS: dict[str, Callable[[Volume], Volume]] = {
    "thicker": _thicker,
    "noisier": _noisier,
    "sharper": _sharper,
    "brighter": _enhanced(1.4),
    "duller": _enhanced(0.75),
}
