"""The specialist's task: is this point, in or beside a vessel, clot?"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from appliance.analysis.emboli.specialist import REFERENCE_TRUNK_HU, standardise
from appliance.analysis.quality.contrast import BLOOD_HU
from appliance.analysis.quality.gate import DIAGNOSTIC_HU
from export.designs import SPECIALIST, Design
from export.pack import CHEST_SPACING_MM, PackedScan
from export.patch_network import PATCH_SIDE
from export.synthesis.clots import FAINTEST_HU, choose_nodes
from export.synthesis.fields import blur, grow, upload
from export.synthesis.landmarks import inside
from export.synthesis.scene import SynthesisSettings, synthesise_scene
from export.synthesis.source import SourceScan
from export.training.augment import other_scanner
from export.training.detector import DetectorTask, vessel_points
from export.training.mining import NativeSource
from export.training.task import Example, Patches, Places, TrainingTask, choose_places

#: Scenes are cubes of this many voxels, and patches are centred at least `_MARGIN` inside them.
PART_SIDE = 96
_MARGIN = PATCH_SIDE // 2 + 2
#: Close up a vein looks like an artery, and few patients have few arteries. In this share of the scenes of a
#: clear scan the veins take the clots. Telling the two apart is left to the detector and the tree.
VEIN_SHARE = 0.35
#: Of this many random points in a scene, those that could pass for clot are kept.
_TRIED_POINTS = 15000
#: A point this near a clot, in voxels, counts neither way.
_BESIDE_CLOT = 3
#: Slices up to this thick look alike from any direction.
_ISOTROPIC_MM = 1.3
#: Bits that say what a voxel is. The last three are clear of clot too, and look like it in their own ways.
_CLOT, _CLEAR, _GREY, _DULL_LUMEN, _HOLLOW = 1, 2, 4, 8, 16


@dataclass(frozen=True)
class SpecialistTask(TrainingTask[NativeSource]):
    pool_scenes: ClassVar[int] = 200
    scenes_per_batch: ClassVar[int] = 32

    name: str = "specialist"
    design: Design = SPECIALIST
    synthesis: SynthesisSettings = SynthesisSettings(  # noqa: RUF009 - frozen
        clots=(0, 3),
        small_clots=(2, 7),
        shams=0.15,
        decoys=0.3,
        trunk_hu=(150, 650),
        artery_swirl=0.45,
        collapse=0.12,
    )

    def weight(self, scan: PackedScan) -> float:
        return DetectorTask().weight(scan)

    def load(self, scan: PackedScan, device: torch.device) -> NativeSource:
        assert scan.chest is not None
        return NativeSource.of(scan.chest, device)

    def example(self, rng: np.random.Generator, source: NativeSource) -> Example:
        to_chest, landmarks = self._choose_pose(rng, source), source.chest.landmarks
        part = source.chest.part(to_chest, PART_SIDE, _MARGIN)
        if landmarks.vein_hu >= DIAGNOSTIC_HU and not len(landmarks.clot_zyx) and rng.random() < VEIN_SHARE:
            part = part.with_veins_for_arteries()
        scene = synthesise_scene(rng, part, self.synthesis)
        trunk_hu = scene.trunk_hu * rng.lognormal(0, 0.1)
        hu = standardise(other_scanner(rng, scene.hu[None], most_noise_hu=55, fine=True)[0], trunk_hu)
        kinds = _kinds_of_voxel(part, hu, scene.clot, ~grow(scene.clot | scene.doubtful, _BESIDE_CLOT))
        anywhere = rng.uniform(_MARGIN, PART_SIDE - 1 - _MARGIN, (_TRIED_POINTS, 3))
        wanted = [
            (0.3, _CLOT, _jittered(rng, scene.clot_centres)),
            (0.03, _CLOT, anywhere[::4]),
            (0.12, _CLOT, part.landmarks.clot_zyx),
            (0.14, _CLEAR, source.false_alarms.within(to_chest, PART_SIDE)),
            (0.1, _CLEAR, vessel_points(rng, part)),
            (0.1, _CLEAR, _jittered(rng, scene.decoy_centres)),
            (0.12, _GREY, anywhere[::2]),
            (0.1, _DULL_LUMEN, anywhere),
            (0.12, _HOLLOW, anywhere),
            (0.02, _CLEAR, anywhere[::100]),
        ]
        return Example(hu, scene.clot, _sift(wanted, kinds), remember=source.false_alarms.recorder(to_chest))

    def patches(self, rng: np.random.Generator, example: Example, count: int, side: int) -> Patches:
        """Patches are plain crops, mirrored and transposed, since interpolating again would blur them."""
        points = choose_places(rng, example.places, count)
        corners = np.rint(points - (side - 1) / 2 + rng.uniform(-1, 1, (count, 3)))
        centres = ((2 * points + 1) / PART_SIDE - 1)[:, ::-1]
        corner, point, centre = upload([corners, points, centres], example.hu.device)
        hu = example.hu.unfold(0, side, 1).unfold(1, side, 1).unfold(2, side, 1)[tuple(corner.long().T)]
        hu = hu.flip([axis for axis in (1, 2, 3) if rng.random() < 0.5])
        hu = hu.transpose(2, 3) if rng.random() < 0.5 else hu
        hu = hu.add(torch.randn_like(hu), alpha=20 * rng.random() ** 2)
        return Patches(hu, example.target[tuple(point.long().T)], centre)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits.flatten(), target.float())

    def false_alarms(self, logits: Tensor, target: Tensor) -> Tensor:
        return (logits.flatten() + 1) * ~target

    def _choose_pose(self, rng: np.random.Generator, source: NativeSource) -> np.ndarray:
        """The matrix that takes a part's indices to the chest's."""
        landmarks = source.chest.landmarks
        places: Places = [
            (0.75, landmarks.arteries.index_zyx[choose_nodes(rng, landmarks.arteries, 1, BLOOD_HU)]),
            (0.12, source.false_alarms.points_zyx),
            (0.15, landmarks.clot_zyx),
            (0.08, rng.uniform(0.15, 0.85, (1, 3)) * source.chest.labels.shape),
        ]
        centre = choose_places(rng, places, 1)[0] + rng.uniform(-12, 12, 3)
        tumbled = landmarks.slice_mm <= _ISOTROPIC_MM and rng.random() < 0.4
        degrees = (rng.uniform(0, 360), *rng.normal(0, 90 if tumbled else 6, 2))
        zoom = rng.lognormal(0, 0.12) if rng.random() < 0.55 else rng.uniform(1.2, 2.4)
        to_chest = np.eye(4)
        turn = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
        to_chest[:3, :3] = turn * zoom * self.design.spacing_mm / CHEST_SPACING_MM
        to_chest[:3, 3] = centre - to_chest[:3, :3].sum(axis=1) * PART_SIDE / 2
        return to_chest


def _kinds_of_voxel(part: SourceScan, hu: Tensor, clot: Tensor, clear: Tensor) -> Tensor:
    """Grey tissue beside vessels, dull lumen, and hollows between bright vessels can all pass for clot."""
    smooth_hu = blur(hu, 0.7)
    grey = clear & (smooth_hu > FAINTEST_HU / 2) & (smooth_hu < (REFERENCE_TRUNK_HU + BLOOD_HU) / 2)
    bright = smooth_hu > (REFERENCE_TRUNK_HU + BLOOD_HU) / 2
    masks = {
        _CLOT: clot,
        _CLEAR: clear,
        _GREY: grey & grow(part.vessels | part.lung, 3),
        _DULL_LUMEN: grey & part.vessels & grow(part.artery | part.lung, 4),
        _HOLLOW: grey & ~grow(~grow(bright & part.vessels, 5), 4) & grow(part.artery, 5),
    }
    return torch.stack([bit * mask.byte() for bit, mask in masks.items()]).sum(0, dtype=torch.uint8)


def _jittered(rng: np.random.Generator, points_zyx: np.ndarray) -> np.ndarray:
    return rng.normal(np.repeat(points_zyx, 8, axis=0), 1)


def _sift(wanted: list[tuple[float, int, np.ndarray]], kinds: Tensor) -> Places:
    """Of each set of points, those of the wanted kind that have room for a patch around them."""
    sets = [np.rint(points[inside(points, PART_SIDE, _MARGIN)]) for _, _, points in wanted]
    found = kinds[tuple(upload(np.concatenate(sets), kinds.device).long().T)].cpu().numpy()
    found_by_set = np.split(found, np.cumsum([len(points) for points in sets])[:-1])
    return [
        (share, points[bits & kind != 0])
        for (share, kind, _), points, bits in zip(wanted, sets, found_by_set, strict=True)
    ]
