"""One imagined examination of a real chest: another bolus, with clots, decoys and artefacts.

Contrast and tissue are painted apart. A clot only takes contrast away and a decoy only fills in air or
fat, so both keep the scan's own edges and noise. Every scene has its contrast redone, so that nothing
about the painting itself marks a clot.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from appliance.analysis.quality.contrast import BLOOD_HU
from export.synthesis.clots import FAINTEST_HU, SMALL_ARTERY_MM, choose_nodes, grow_clots
from export.synthesis.decoys import DECOYS, tumour
from export.synthesis.fields import NO_SPHERES, Spheres, blur, grain, grow, random_field, stamp, upload
from export.synthesis.source import SourceScan

#: Acute clot measures 33 +/- 15 HU and chronic clot about 87.
CLOT_HU = (20, 95)
#: A clot that darkens its voxels by less cannot be seen, and is not asked for.
VISIBLE_HU = 45
#: The share of scenes whose tumours close the small vessels that they grow over.
INVASIVE_SHARE = 0.6


@dataclass(frozen=True)
class SynthesisSettings:
    """What scenes may hold."""

    #: The fewest and the most: anywhere in the arteries, and besides those in the small ones alone.
    clots: tuple[int, int] = (2, 18)
    small_clots: tuple[int, int] = (0, 0)
    #: The share of clots that are shams: the same edit, but too faint to be a clot.
    shams: float = 0.0
    #: A multiple of the usual number.
    decoys: float = 1.0
    trunk_hu: tuple[float, float] = (190, 620)
    #: The most that unopacified blood takes from an artery's enhancement.
    artery_swirl: float = 0.25
    #: The share of scenes with dependent collapse or effusion.
    collapse: float = 0.2


@dataclass(frozen=True, eq=False)
class Scene:
    hu: Tensor
    clot: Tensor
    #: Neither clot nor clear of it: starved vessels, clot too faint to see, and a real outline's bright rim.
    doubtful: Tensor
    #: Less those that a tumour has closed.
    artery: Tensor
    clot_centres: np.ndarray
    decoy_centres: np.ndarray
    trunk_hu: float


def synthesise_scene(rng: np.random.Generator, source: SourceScan, synthesis: SynthesisSettings) -> Scene:
    landmarks, like = source.landmarks, source.tissue_hu
    sharpness = rng.uniform(0.45, 1.0)
    resolution = (max(0.38 * landmarks.slice_mm, sharpness), sharpness, sharpness)

    def render(shapes: list[Spheres]) -> Tensor:
        spheres = np.concatenate([NO_SPHERES, *shapes])
        return blur(stamp(spheres, like), resolution) if len(spheres) else torch.zeros_like(like)

    def nodes(count: int, widest_mm: float = np.inf) -> np.ndarray:
        opacified_hu = BLOOD_HU + 0.2 * (landmarks.artery_hu - BLOOD_HU)
        return choose_nodes(rng, landmarks.arteries, count, opacified_hu, widest_mm)

    usual, small = (int(rng.integers(*n, endpoint=True)) for n in (synthesis.clots, synthesis.small_clots))
    clots = grow_clots(rng, landmarks.arteries, np.r_[nodes(usual), nodes(small, SMALL_ARTERY_MM)])
    shams = [
        _faint(rng, clots.pop(rng.integers(len(clots))).body)
        for _ in range(rng.binomial(len(clots), synthesis.shams))
    ]
    by_kind = {
        decoy: [decoy(rng, landmarks.arteries, node) for node in nodes(rng.poisson(mean * synthesis.decoys))]
        for decoy, mean in DECOYS
    }
    decoys = [shape for shapes in by_kind.values() for shape in shapes]
    iodine_hu, enhancement = _new_bolus(rng, source, synthesis)
    artery, arterial = source.artery, 1 - source.venous
    swelling = render([clot.swelling for clot in clots])
    if by_kind[tumour] and rng.random() < INVASIVE_SHARE:
        spared = grow(~grow(~source.vessels, 3) | source.clot, 5)
        patent = 1 - render(by_kind[tumour]) * ~spared
        iodine_hu, arterial, swelling = iodine_hu * patent, arterial * patent, swelling * patent
        artery = artery & (patent > 0.5)
    body = render([*(clot.body for clot in clots), *shams]) * arterial
    starved = render([clot.starved for clot in clots]) * arterial

    clot_hu = rng.uniform(*CLOT_HU) + 10 * random_field(like, 9)
    kept = ((clot_hu - BLOOD_HU) / max(enhancement, 100)).clamp(max=0.35)
    taken_hu = iodine_hu * body * (1 - kept)
    solid = torch.maximum(torch.maximum(render(decoys), swelling), _collapse(rng, source, synthesis))
    hu = _fill_in(rng, source, solid, resolution) + (iodine_hu - taken_hu) * (1 - starved * (1 - body))
    # A real embolus is outlined generously, so only its dark voxels are surely clot.
    real = source.clot & (hu < CLOT_HU[1] + 0.4 * enhancement) & (hu > FAINTEST_HU)
    if rng.random() < 0.3:
        hu += _streaks(rng, source)

    inside = (body > 0.5) & (artery | (swelling > 0.5)) & (hu > 2 * FAINTEST_HU)
    clot = (inside & ((taken_hu > VISIBLE_HU) | (swelling > 0.5))) | real
    doubtful = ((((body > 0.25) | (starved > 0.15)) & artery) | source.clot) & ~clot
    clot_centres, decoy_centres = (
        _centres(rng, shapes) for shapes in ([clot.body for clot in clots], [*decoys, *shams])
    )
    return Scene(hu, clot, doubtful, artery | clot, clot_centres, decoy_centres, BLOOD_HU + enhancement)


def _faint(rng: np.random.Generator, body: Spheres) -> Spheres:
    return np.asarray(body * (1, 1, 1, 1, rng.uniform(0, 0.24)), np.float32)


def _new_bolus(
    rng: np.random.Generator, source: SourceScan, synthesis: SynthesisSettings
) -> tuple[Tensor, float]:
    """The contrast under another dose and timing, and the trunk's enhancement."""
    artery, vein = (max(hu - BLOOD_HU, 40) for hu in (source.landmarks.artery_hu, source.landmarks.vein_hu))
    wanted = np.exp(rng.uniform(*np.log(synthesis.trunk_hu))) - BLOOD_HU
    gain = min(wanted / artery, 2.8) if rng.random() < 0.75 else 1.0
    vein_gain = min(gain * artery * rng.uniform(0.1, 1.2) / vein, 2.8) if rng.random() < 0.5 else gain
    # Unopacified blood swirls into the veins, and faintly into the arteries.
    swirl = torch.sigmoid(2 * random_field(source.venous, rng.uniform(8, 30)) - 1.5)
    depths = rng.random(2) * (synthesis.artery_swirl, 0.8) * (rng.random(2) < 0.5)
    gains = torch.lerp(gain * (1 - depths[0] * swirl), vein_gain * (1 - depths[1] * swirl), source.venous)
    return source.iodine_hu * gains, gain * artery


def _collapse(rng: np.random.Generator, source: SourceScan, synthesis: SynthesisSettings) -> Tensor:
    """How airless the lung is: solid towards the back and the bases, and hazy in patches."""
    lung = source.lung | source.artery
    hazy, collapsed = rng.random(2) < (0.3, synthesis.collapse)
    haze = torch.zeros_like(source.tissue_hu)
    if not (hazy or collapsed):
        return haze
    if hazy:
        haze = torch.sigmoid(3 * random_field(lung, 35) - 2) * rng.uniform(0, 0.45)
    if collapsed:
        z, y, x = (torch.linspace(-1, 1, n, device=lung.device) for n in lung.shape)
        depth = y[:, None] - rng.uniform(0, 0.8) * z[:, None, None] + rng.normal(0, 0.4) * x
        ragged = rng.uniform(0.02, 0.25) * random_field(lung, rng.uniform(8, 30))
        haze = torch.maximum(haze, (40 * (depth + ragged - rng.uniform(0.4, 1))).clamp(0, 1))
    return haze * (blur(lung.float(), 1.0) * 4).clamp(max=1)


def _fill_in(
    rng: np.random.Generator, source: SourceScan, solid: Tensor, resolution: tuple[float, ...]
) -> Tensor:
    """The tissue, with air and fat turned to soft tissue where `solid`."""
    tissue_hu = source.tissue_hu
    filling_hu = (
        rng.uniform(20, 85) + 15 * random_field(solid, 25) + source.noise_hu * grain(solid, resolution)
    )
    return torch.lerp(tissue_hu, filling_hu, solid * ((10 - tissue_hu) / 50).clamp(0, 1))


def _streaks(rng: np.random.Generator, source: SourceScan) -> Tensor:
    """Bright and dark rays from the vena cava, fading with distance."""
    device = source.venous.device
    z, y, x = (
        torch.arange(n, device=device) - c
        for n, c in zip(source.venous.shape, source.vena_cava_zyx, strict=True)
    )
    angle, distance = torch.atan2(y[:, None], x), torch.hypot(y[:, None].float(), x.float())
    orders, phases = upload([2 * rng.integers(1, 12, 6), rng.uniform(0, 7, 6)], device)[:, :, None, None]
    rays = torch.sin(orders * angle + phases).mean(0) * torch.exp(-distance / rng.uniform(15, 40))
    along = torch.exp(-((z / 45) ** 2)) * torch.cos(z / rng.uniform(4, 25))
    return rng.uniform(150, 550) * along[:, None, None] * rays


def _centres(rng: np.random.Generator, shapes: list[Spheres]) -> np.ndarray:
    """A few points in each shape, so that a small one is shown as often as a large one."""
    return np.concatenate([NO_SPHERES, *(rng.choice(shape, 4) for shape in shapes)])[:, :3]
