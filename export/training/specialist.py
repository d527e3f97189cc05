"""The specialist's task: is this point, in or beside a vessel, clot?"""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from appliance.analysis.emboli.specialist import REFERENCE_TRUNK_HU, standardise
from appliance.analysis.quality.contrast import BLOOD_HU
from export.designs import SPECIALIST, Design
from export.network import Network
from export.pack import CHEST_SPACING_MM, PackedScan
from export.patch_network import PATCH_SIDE
from export.synthesis.clots import choose_nodes
from export.synthesis.fields import grow, upload
from export.synthesis.parts import NativeChest
from export.synthesis.scene import SynthesisSettings, synthesise_scene
from export.synthesis.source import SourceScan
from export.training.augment import other_scanner
from export.training.detector import DetectorTask, vessel_points
from export.training.task import Example, Patches, Places, TrainingTask, choose_places

#: Scenes are cubes of this many voxels, and patches are centred at least `_MARGIN` inside them.
PART_SIDE = 72
_MARGIN = PATCH_SIDE // 2 + 2
#: A point this near a clot, in voxels, counts neither way.
_BESIDE_CLOT = 3
#: Any peak of the detector's logits above this is a place where it might raise a false alarm.
_SUSPICIOUS_LOGIT = -6.5
#: Slices up to this thick look alike from any direction.
_ISOTROPIC_MM = 1.3
#: Values of the target. Beside a real embolus lie others that nobody outlined, so no alarm is mined there.
_CLEAR, _CLOT, _PRESUMED_CLEAR = 0, 1, 2


@dataclass(frozen=True, eq=False)
class SpecialistSource:
    native: NativeChest
    #: Where the detector suspects clot, and where there is real clot, in the chest's indices.
    suspicious_zyx: np.ndarray
    clot_zyx: np.ndarray


@dataclass(frozen=True)
class SpecialistTask(TrainingTask[SpecialistSource]):
    pool_scenes: ClassVar[int] = 256
    scenes_per_batch: ClassVar[int] = 32

    name: str = "specialist"
    design: Design = SPECIALIST
    synthesis: SynthesisSettings = SynthesisSettings(  # noqa: RUF009 - frozen
        clots=(2, 7), shams=0.15, decoys=0.22, trunk_hu=(150, 650), artery_swirl=0.45, collapse=0.12
    )
    mined: float = 0.12
    #: The trained detector, whose suspicions the specialist is to judge.
    detector: Network = field(kw_only=True)

    def weight(self, scan: PackedScan) -> float:
        return DetectorTask().weight(scan)

    def load(self, scan: PackedScan, device: torch.device) -> SpecialistSource:
        assert scan.chest is not None
        suspicious = self._suspicious_points(upload(scan.chest.hu(), device))
        return SpecialistSource(NativeChest.of(scan.chest, device), suspicious, np.argwhere(scan.chest.clot))

    def example(self, rng: np.random.Generator, source: SpecialistSource) -> Example:
        to_chest = self._choose_pose(rng, source)
        part = source.native.part(to_chest, PART_SIDE, _MARGIN)
        scene = synthesise_scene(rng, part, self.synthesis)
        trunk_hu = scene.trunk_hu * rng.lognormal(0, 0.1)
        # A real embolus is outlined generously, so only its dark voxels are surely clot.
        clot = scene.clot & ~(part.clot & (scene.hu > BLOOD_HU + 0.4 * (scene.trunk_hu - BLOOD_HU)))
        clear = ~grow(scene.clot | scene.doubtful, _BESIDE_CLOT)
        hu = standardise(other_scanner(rng, scene.hu[None], most_noise_hu=50, fine=True)[0], trunk_hu)
        suspicious = np.linalg.solve(to_chest[:3, :3], (source.suspicious_zyx - to_chest[:3, 3]).T).T
        anywhere = rng.uniform(_MARGIN, PART_SIDE - _MARGIN, (1500, 3))
        synthetic = np.concatenate([scene.clot_centres + rng.normal(0, 1, 3) for _ in range(8)])
        places: Places = [
            (0.34, _within(clot, synthetic)),
            (0.04, _within(clot, anywhere)),
            (0.3, _within(clot & part.clot, anywhere)),
            (0.14, _within(clear, suspicious)),
            (0.14, _within(clear, vessel_points(rng, part))),
            (0.1, _within(clear, scene.decoy_centres)),
            (0.22, _within(clear & _grey_beside_vessels(part, hu), anywhere)),
            (0.02, _within(clear, anywhere)),
        ]
        otherwise = _PRESUMED_CLEAR if len(source.clot_zyx) else _CLEAR
        return Example(hu, torch.where(clot, _CLOT, otherwise).byte(), places)

    def patches(self, rng: np.random.Generator, example: Example, count: int, side: int) -> Patches:
        """Patches are plain crops, mirrored and transposed, since interpolating again would blur them."""
        points = choose_places(rng, example.places, count).round().astype(int)
        corners = np.rint(points - (side - 1) / 2 + rng.uniform(-1, 1, (count, 3))).astype(int)
        crops = [example.hu[z : z + side, y : y + side, x : x + side] for z, y, x in corners]
        hu = torch.stack(crops).flip([axis for axis in (1, 2, 3) if rng.random() < 0.5])
        hu = hu.transpose(2, 3) if rng.random() < 0.5 else hu
        hu = hu + rng.uniform(0, 20) * torch.randn_like(hu)
        centres = upload(((2 * points + 1) / PART_SIDE - 1)[:, ::-1], hu.device)
        return Patches(hu, example.target[tuple(points.T)], centres)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits.flatten(), (target == _CLOT).float())

    def false_alarms(self, logits: Tensor, target: Tensor) -> Tensor:
        return (logits.flatten() + 1) * (target == _CLEAR)

    def _suspicious_points(self, hu: Tensor) -> np.ndarray:
        padded = functional.pad(hu, [n for side in hu.shape[::-1] for n in (0, -side % 8)], value=-1000)
        with torch.no_grad():
            logits = self.detector.to(hu.device).eval()(self.inputs(padded[None]))[0, 0]
        above = (logits > _SUSPICIOUS_LOGIT).nonzero().cpu().numpy()
        strongest_first = above[logits[tuple(above.T)].argsort(descending=True).cpu().numpy()]
        return np.asarray(strongest_first[np.unique(strongest_first // 4, axis=0, return_index=True)[1]])

    def _choose_pose(self, rng: np.random.Generator, source: SpecialistSource) -> np.ndarray:
        """The matrix that takes a part's indices to the chest's."""
        chest = source.native.chest
        arteries, veins = (
            tree.index_zyx[choose_nodes(rng, tree, 1, BLOOD_HU)] for tree in (chest.arteries, chest.veins)
        )
        anywhere = rng.random((1, 3)) * chest.labels.shape
        places = [(0.64, arteries), (0.08, veins), (0.2, source.suspicious_zyx), (0.15, source.clot_zyx)]
        centre = choose_places(rng, [*places, (0.03, anywhere)], 1)[0] + rng.uniform(-10, 10, 3)
        tumbled = chest.slice_mm <= _ISOTROPIC_MM and rng.random() < 0.4
        degrees = (rng.uniform(0, 360), *rng.normal(0, 90 if tumbled else 6, 2))
        zoom = rng.lognormal(0, 0.12) if rng.random() < 0.55 else rng.uniform(1.2, 2.4)
        to_chest = np.eye(4)
        turn = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
        to_chest[:3, :3] = turn * zoom * self.design.spacing_mm / CHEST_SPACING_MM
        to_chest[:3, 3] = centre - to_chest[:3, :3].sum(axis=1) * PART_SIDE / 2
        return to_chest


def _grey_beside_vessels(part: SourceScan, hu: Tensor) -> Tensor:
    """Voxels that could pass for clot by their attenuation and place: walls, lymph nodes, dull vessels."""
    return grow(part.vessels, 3) & (hu > -150) & (hu < (REFERENCE_TRUNK_HU + BLOOD_HU) / 2)


def _within(mask: Tensor, points_zyx: np.ndarray) -> np.ndarray:
    """The points, as voxels, that lie in the mask and have room for a patch around them."""
    voxels = np.rint(points_zyx).astype(int)
    voxels = voxels[((voxels >= _MARGIN) & (voxels < PART_SIDE - _MARGIN)).all(axis=1)]
    return np.asarray(voxels[mask[tuple(voxels.T)].cpu().numpy()])
