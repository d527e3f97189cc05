"""Synthesises another examination of a whole body for the anatomy network, on its own coarse grid.

The scan gets another bolus, and may get central clot, masses, dense lungs, bowel gas and bedding.
"""

import numpy as np
import torch
from torch import Tensor

from appliance.analysis.anatomy.structures import ARTERIES, LUNGS, Chamber, Part, Structure
from appliance.analysis.quality.contrast import BLOOD_HU
from export.synthesis.fields import blur, grow, make_spheres, random_field, stamp

#: The share of scenes that hold each thing.
CLOT, MASSES, DIFFUSE, CONSOLIDATION, EFFUSION, GAS, BEDDING = 0.4, 0.45, 0.16, 0.2, 0.18, 0.3, 0.5
TRUNK_HU = (90, 750)
#: A greater gain would make the scan's noise look like anatomy.
MAX_GAIN = 3.0
#: A vessel that is dimmer than this shows only against air, and is lost once the lung around it is solid.
SEEN_IN_TISSUE_HU = 110
_GAS_HU = -1000
_RIGHT_SIDE = (Structure.RIGHT_HEART, Chamber.RIGHT_ATRIUM, Chamber.RIGHT_VENTRICLE)
_LEFT_SIDE = (Structure.VEIN, Chamber.LEFT_ATRIUM, Chamber.LEFT_VENTRICLE)


def synthesise_body(rng: np.random.Generator, hu: Tensor, parts: Tensor) -> tuple[Tensor, Tensor]:
    """Returns new attenuation and the parts that it shows. Sizes in this module are in voxels of 3 mm."""
    hu, parts = hu.clone(), parts.clone()
    lung = _mask(parts, *LUNGS)
    if rng.random() < BEDDING:
        hu = _with_bedding(rng, hu, lung)
    if rng.random() < GAS:
        hu = _with_bowel_gas(rng, hu, parts)
    if not lung.any():
        return hu, parts
    chest = tuple(slice(max(int(axis.min()) - 2, 0), int(axis.max()) + 3) for axis in _extents(lung))
    hu[chest] = _with_new_bolus(rng, hu[chest], parts[chest])
    if rng.random() < CLOT:
        hu[chest] = _with_clot(rng, hu[chest], parts[chest])
    hu[chest], parts[chest] = _with_dense_lung(rng, hu[chest], parts[chest])
    return hu, parts


def _with_new_bolus(rng: np.random.Generator, hu: Tensor, parts: Tensor) -> Tensor:
    """Scales the contrast in each side of the heart, the arteries and the aorta, and the density of bone."""
    trunk = np.exp(rng.uniform(*np.log(TRUNK_HU))) - BLOOD_HU if rng.random() > 0.06 else 0
    left = trunk * rng.uniform(0.03, 1.1) if rng.random() < 0.8 else trunk * rng.uniform(1, 2)
    wanted = {
        _RIGHT_SIDE: trunk * rng.uniform(0.75, 1.4),
        ARTERIES: trunk,
        _LEFT_SIDE: left,
        (Structure.AORTA,): left * rng.uniform(0.6, 1.1),
    }
    gains = torch.zeros(len(Structure) + len(Chamber), device=hu.device)
    as_scanned = rng.random() < 0.25
    for group, enhancement in wanted.items():
        values = hu[::2, ::2, ::2][_mask(parts[::2, ::2, ::2], *group)]
        present = float(values.quantile(0.65)) - BLOOD_HU if len(values) else 0
        gains[list(group)] = 1 if as_scanned or present < 50 else min(enhancement / present, MAX_GAIN)
    gain, blood = gains[parts.long()], parts >= Structure.TRUNK
    if rng.random() < 0.4:
        # Unopacified blood from below swirls into the right heart.
        swirl = torch.sigmoid(3 * random_field(hu, rng.uniform(3, 10)) - 1.5)
        gain = gain * (1 - rng.uniform(0.3, 1) * swirl * _mask(parts, *_RIGHT_SIDE))
    # The myocardium is fed from the aorta, so it dims with the left heart.
    wall = grow(parts == Chamber.LEFT_VENTRICLE, 4)
    tissue_gain = torch.where(wall, gains[Chamber.LEFT_VENTRICLE].clamp(max=1.2), rng.uniform(0.6, 1.4))
    nearby = blur(blood.float(), 0.6)
    at_rim = torch.lerp(tissue_gain, blur(gain, 0.6) / nearby.clamp(min=1e-3), (8 * nearby).clamp(max=1))
    return hu + (hu - BLOOD_HU).clamp(min=0) * (torch.where(blood, gain, at_rim) - 1)


def _with_clot(rng: np.random.Generator, hu: Tensor, parts: Tensor) -> Tensor:
    """Fills part of the trunk and the large arteries, from a thin saddle to a cast of the whole lumen."""
    artery = _mask(parts, *ARTERIES)
    inside = blur(artery.float(), 1.0)
    fork = grow(parts == Structure.TRUNK, 1) & (parts == Structure.ARTERY)
    centres = np.concatenate([_points(rng, fork, rng.integers(2)), _points(rng, inside > 0.6, 3)])
    reach = stamp(make_spheres(centres, rng.uniform(3, 13, len(centres))), hu)
    depth = inside + rng.uniform(0.05, 0.3) * random_field(hu, rng.uniform(4, 9)) - rng.uniform(0.3, 0.95)
    clot = (5 * depth).clamp(0, 1) * reach * artery
    return hu - clot * (hu - rng.uniform(25, 80)).clamp(min=0)


def _with_dense_lung(rng: np.random.Generator, hu: Tensor, parts: Tensor) -> tuple[Tensor, Tensor]:
    """Replaces air with fluid or tissue. The lung stays lung, and only the vessels that still show stay."""
    vessel = _mask(parts, Structure.ARTERY, Structure.VEIN)
    pleura = grow(_mask(parts, *LUNGS), 1) | vessel
    masses = _masses(rng, hu, parts) if rng.random() < MASSES else torch.zeros_like(hu)
    solid = torch.maximum(_airless_share(rng, hu) * pleura, masses)
    if not solid.any():
        return hu, parts
    # Fluid is near 10 HU, tumour near 60, and collapsed lung takes up contrast.
    filling_hu = rng.uniform(5, 95) + rng.uniform(0, 25) * random_field(hu, rng.uniform(3, 12))
    air = (-hu / -_GAS_HU).clamp(0, 1)
    # A mass fills the mediastinum's fat too. Airless lung leaves it, and only takes the place of air.
    filled = hu + solid * air * (filling_hu - _GAS_HU) * ((hu < -130) | vessel)
    filled = torch.lerp(filled, filling_hu, masses * (filled < filling_hu) * ~(vessel & (hu > 0)))
    right, left = (blur((parts == lung).float(), 1.5) for lung in LUNGS)
    lost = vessel & (solid > 0.8) & (hu < SEEN_IN_TISSUE_HU) & (right + left > 0.4)
    return filled, torch.where(lost, torch.where(right > left, *LUNGS).to(parts.dtype), parts)


def _airless_share(rng: np.random.Generator, like: Tensor) -> Tensor:
    z, y, x = (torch.linspace(-1, 1, side, device=like.device) for side in like.shape)
    z, y = z[:, None, None], y[:, None]
    share = torch.zeros_like(like)
    if rng.random() < DIFFUSE:
        patches = rng.uniform(0, 0.25) * random_field(like, rng.uniform(3, 15)) + rng.uniform(0, 0.3) * y
        share = (rng.uniform(0.25, 0.8) + patches * (rng.random() < 0.7)).clamp(0, 1).expand_as(like)
    if rng.random() < CONSOLIDATION:
        across = rng.normal(size=3) * (0.7, 0.7, 1) + (-0.3, 0.3, 0)
        lobe = across[0] * z + across[1] * y + across[2] * x + 0.3 * random_field(like, rng.uniform(6, 25))
        edge = rng.uniform(0.2, 0.7) * float(np.linalg.norm(across))
        share = torch.maximum(share, (rng.uniform(3, 20) * (lobe - edge)).clamp(0, 1))
    if rng.random() < EFFUSION:
        depth = y - rng.uniform(0, 0.7) * z + rng.normal(0, 0.35) * x + rng.uniform(0, 0.5) * x**2
        share = torch.maximum(share, (30 * (depth - rng.uniform(0.2, 0.9))).clamp(0, 1))
    return share


def _masses(rng: np.random.Generator, like: Tensor, parts: Tensor) -> Tensor:
    """Lobed tumours and lymph nodes against the large arteries."""
    hilum = blur((parts == Structure.ARTERY).float(), 1.0) > 0.3
    lumps = [np.empty((0, 5), np.float32)]
    for centre in _points(rng, hilum, rng.integers(1, 5)):
        radius = np.exp(rng.uniform(np.log(2), np.log(8)))
        lobes = centre + rng.normal(0, 0.6 * radius, 3) + rng.normal(0, 0.4 * radius, (5, 3))
        lumps.append(make_spheres(lobes, radius * rng.uniform(0.6, 1, 5)))
    return stamp(np.concatenate(lumps), like)


def _with_bowel_gas(rng: np.random.Generator, hu: Tensor, parts: Tensor) -> Tensor:
    """Adds loops of gas deep in the abdomen, which is all that lies below the heart."""
    heart = _extents(parts >= min(Chamber))[0]
    below = slice(0, int(heart.min()) if len(heart) else len(hu))
    if below.stop < 4:
        return hu
    room = ~grow(parts[below] > 0, 2) & ~grow(hu[below] < -400, 5) & (hu[below] < 200)
    loops = np.cumsum(rng.normal(0, 3, (4, 6, 3)), axis=1)
    starts = _points(rng, room, 4)
    centres = (starts[:, None] + loops[: len(starts)]).reshape(-1, 3)
    gas = stamp(make_spheres(centres, rng.uniform(2, 8, len(centres))), hu[below]) * room
    return torch.cat([hu[below] + gas * (_GAS_HU - hu[below]), hu[below.stop :]])


def _with_bedding(rng: np.random.Generator, hu: Tensor, lung: Tensor) -> Tensor:
    """Adds what runs along the patient: foam as dense as lung, inside thin shells as a table has."""
    section = random_field(hu[:1], rng.uniform(10, 40))
    foam = (section > 0) * rng.uniform(30, 350) + (1 - section.abs() / 0.12).clamp(min=0) * rng.uniform(
        0, 1300
    )
    solid = hu > -500
    # Seen from behind or from the front, the room ends at the first tissue that is three voxels thick.
    thick = solid & solid.roll(1, 1) & solid.roll(-1, 1) | lung
    outside = (thick.cumsum(1) == 0) | (thick.flip(1).cumsum(1).flip(1) == 0)
    return hu + foam * (outside & ~solid)


def _mask(parts: Tensor, first: Part, *more: Part) -> Tensor:
    mask = parts == first
    for part in more:
        mask |= parts == part
    return mask


def _extents(mask: Tensor) -> list[Tensor]:
    """For each axis, the indices at which the mask has a voxel."""
    return [mask.any(others).nonzero()[:, 0] for others in ((1, 2), (0, 2), (0, 1))]


def _points(rng: np.random.Generator, mask: Tensor, count: int | np.integer) -> np.ndarray:
    """Random voxels of a mask, or none if it is empty."""
    voxels = mask.nonzero().cpu().numpy()
    return np.asarray(rng.choice(voxels, count) if len(voxels) else voxels)
