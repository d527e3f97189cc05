"""One imagined examination of a real chest: another bolus, with clots, decoys and artefacts.

Contrast and tissue are painted apart. A clot only takes contrast away and a decoy only fills in air or
fat, so both keep the scan's own edges and noise. Every scene has its contrast redone, so that nothing
about the painting itself marks a clot.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from appliance.detection.contrast import BLOOD_HU
from export.synthesis.clots import FAINTEST_HU, choose_nodes, grow_clots
from export.synthesis.decoys import DECOYS
from export.synthesis.fields import NO_SPHERES, Spheres, blur, grain, grow, stamp, upload
from export.synthesis.host import Host

#: The least, the commonest and the most. Acute clot measures 33 +/- 15 HU and chronic clot about 87; in a
#: thin one, contrast shines through.
CLOT_HU = (15, 33, 120)
#: A clot that darkens its voxels by less cannot be seen, and is not asked for.
VISIBLE_HU = 60
#: Nor is one in a vessel so thin that its voxels are part air, and darker than this.
PLAIN_HU = -60


@dataclass(frozen=True)
class Palette:
    """What scenes may hold."""

    clots: tuple[int, int] = (2, 18)
    #: A multiple of the usual number.
    decoys: float = 1.0
    #: The least, the commonest and the most.
    trunk_hu: tuple[float, float, float] = (150, 350, 700)
    #: The shares of scenes with dependent collapse or effusion, and with streaks from the vena cava.
    collapse: float = 0.2
    streaks: float = 0.4


@dataclass(frozen=True, eq=False)
class Scene:
    hu: Tensor
    clot: Tensor
    #: Neither clot nor clear of it: starved vessels, and clot too faint to see.
    doubtful: Tensor
    clot_centres: np.ndarray
    decoy_centres: np.ndarray


def paint_scene(rng: np.random.Generator, host: Host, palette: Palette) -> Scene:
    chest, like = host.chest, host.tissue_hu
    sharpness = rng.uniform(0.45, 1.2)
    resolution = tuple(np.maximum((0.38 * chest.slice_mm, 0, 0), sharpness) / host.spacing_mm)

    def render(shapes: list[Spheres]) -> Tensor:
        return blur(stamp(host.place(np.concatenate([NO_SPHERES, *shapes])), like), resolution)

    opacified = chest.arteries.hu >= BLOOD_HU + 0.2 * (chest.artery_hu - BLOOD_HU)
    opacified &= host.holds(chest.arteries.index_zyx)
    starts = choose_nodes(rng, chest.arteries, int(rng.integers(*palette.clots, endpoint=True)), opacified)
    clots = grow_clots(rng, chest.arteries, starts)
    decoys = [
        decoy(rng, chest.arteries, node)
        for decoy, mean in DECOYS
        for node in choose_nodes(rng, chest.arteries, rng.poisson(mean * palette.decoys), opacified)
    ]
    iodine_hu, enhancement = _new_bolus(rng, host, palette)
    arterial = 1 - host.venous
    body, starved = (
        render([clot.body for clot in clots]) * arterial,
        render([clot.starved for clot in clots]) * arterial,
    )
    swelling = render([clot.swelling for clot in clots])

    clot_hu = rng.triangular(*CLOT_HU) + 10 * host.noise(9)
    kept = ((clot_hu - BLOOD_HU) / max(enhancement, 100)).clamp(max=0.4)
    taken_hu = iodine_hu * body * (1 - kept)
    solid = torch.maximum(torch.maximum(render(decoys), swelling), _collapse(rng, host, palette))
    hu = _fill_in(rng, host, solid, resolution) + (iodine_hu - taken_hu) * (1 - starved * (1 - body))
    if rng.random() < palette.streaks:
        hu += _streaks(rng, host)

    inside = (body > 0.5) & (host.artery | (swelling > 0.5)) & (hu > 2 * FAINTEST_HU)
    plain = inside & (hu > PLAIN_HU) & (taken_hu > VISIBLE_HU)
    clot = (inside & grow(plain, 3)) | host.clot
    doubtful = ((body > 0.25) | (starved > 0.15)) & (host.artery | (swelling > 0.25)) & ~clot
    bodies = [clot.body for clot in clots]
    return Scene(hu, clot, doubtful, _centres(rng, host, bodies), _centres(rng, host, decoys))


def _new_bolus(rng: np.random.Generator, host: Host, palette: Palette) -> tuple[Tensor, float]:
    """The contrast under another dose and timing, and the trunk's enhancement."""
    artery, vein = (max(hu - BLOOD_HU, 40) for hu in (host.chest.artery_hu, host.chest.vein_hu))
    wanted = rng.triangular(*palette.trunk_hu) - BLOOD_HU
    gain = min(wanted / artery, 2.8) if rng.random() < 0.75 else 1.0
    # The veins are duller than the arteries early in a bolus, and brighter in its weak tail.
    vein_hu = rng.uniform(0.1, 1) * max(1.2 * gain * artery, 300)
    vein_gain = min(vein_hu / vein, 2.8) if rng.random() < 0.6 else gain
    # Unopacified blood swirls into the veins, and dulls whole stretches of the arteries.
    reach = np.exp(rng.uniform(np.log(8), np.log(70)))
    swirl = torch.sigmoid(2 * host.noise(reach) - 1)
    depths = rng.random(2) * (np.interp(reach, (8, 50), (0.2, 0.55)), 0.8) * (rng.random(2) < 0.55)
    gains = torch.lerp(gain * (1 - depths[0] * swirl), vein_gain * (1 - depths[1] * swirl), host.venous)
    iodine_hu = host.iodine_hu * gains
    if rng.random() < 0.35:
        iodine_hu += host.inflow * torch.sigmoid(3 * host.noise(30)) * rng.uniform(0, 4) * gain * artery
    return iodine_hu, gain * artery


def _collapse(rng: np.random.Generator, host: Host, palette: Palette) -> Tensor:
    """How airless the lung is: solid towards the back and the bases, and hazy in patches."""
    lung = host.lung | host.artery
    haze = torch.sigmoid(3 * host.noise(35) - 2) * rng.uniform(0, 0.45) * (rng.random() < 0.3)
    if rng.random() < palette.collapse:
        z, y, x = (torch.linspace(-1, 1, n, device=lung.device) for n in lung.shape)
        depth = y[:, None] - rng.uniform(0, 0.8) * z[:, None, None] + rng.normal(0, 0.4) * x
        ragged = rng.uniform(0.02, 0.25) * host.noise(rng.uniform(8, 30))
        haze = torch.maximum(haze, (40 * (depth + ragged - rng.uniform(0.4, 1))).clamp(0, 1))
    return haze * (blur(lung.float(), 1 / host.spacing_mm) * 4).clamp(max=1)


def _fill_in(rng: np.random.Generator, host: Host, solid: Tensor, resolution: tuple[float, ...]) -> Tensor:
    """The tissue, with air and fat turned to soft tissue where `solid`."""
    tissue_hu = host.tissue_hu
    # Collapsed lung and tumours take up contrast, unevenly.
    level_hu = 25 + 100 * rng.random() ** 2
    mottle_hu = 0.25 * level_hu * host.noise(rng.uniform(6, 25))
    filling_hu = level_hu + mottle_hu + host.noise_hu * grain(solid, resolution)
    return torch.lerp(tissue_hu, filling_hu, solid * ((10 - tissue_hu) / 50).clamp(0, 1))


def _streaks(rng: np.random.Generator, host: Host) -> Tensor:
    """Bright and dark rays from the vena cava, and its broad shadows, fading with distance."""
    device = host.venous.device
    z, y, x = (
        (torch.arange(n, device=device) - c) * host.spacing_mm
        for n, c in zip(host.venous.shape, host.to_voxels(host.vena_cava_zyx).tolist(), strict=True)
    )
    angle, distance = torch.atan2(y[:, None], x), torch.hypot(y[:, None].float(), x.float())
    orders, phases = upload([2 * rng.integers(1, 12, 6), rng.uniform(0, 7, 6)], device)[:, :, None, None]
    rays = torch.sin(orders * angle + phases).mean(0) * torch.exp(-distance / rng.uniform(15, 40))
    banding = torch.cos(z / rng.uniform(1, 20))
    shadow = torch.sin(angle + phases[0]).square() * torch.exp(-distance / rng.uniform(15, 30))
    level = torch.exp(-((z[:, None, None] / 50) ** 2))
    return level * (rng.uniform(150, 550) * banding[:, None, None] * rays - rng.uniform(0, 220) * shadow)


def _centres(rng: np.random.Generator, host: Host, shapes: list[Spheres]) -> np.ndarray:
    """A few points in each shape, so that a small one is shown as often as a large one."""
    points = np.concatenate([NO_SPHERES, *(rng.choice(shape, 4) for shape in shapes)])[:, :3]
    return host.to_voxels(points[host.holds(points)])
