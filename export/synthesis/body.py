"""Synthesises another examination of a whole body for the anatomy network. Sizes are in voxels of 3 mm.

The scan gets another bolus, and may get central clot, masses, dense lungs, bowel gas and bedding.
"""

import numpy as np
import torch
from torch import Tensor

from appliance.analysis.anatomy.structures import PARTS, Chamber, Structure
from appliance.analysis.quality.contrast import BLOOD_HU
from export.synthesis.body_scan import BLOOD_POOLS, BodyScan, Thorax
from export.synthesis.fields import NO_SPHERES, blur, make_spheres, random_field, stamp, upload

#: The share of scenes that hold each thing.
CLOT, MASSES, DIFFUSE, CONSOLIDATION, EFFUSION, GAS, BEDDING = 0.4, 0.45, 0.18, 0.2, 0.18, 0.3, 0.5
TRUNK_HU = (90, 750)
#: A greater gain would make the scan's noise look like anatomy.
MAX_GAIN = 3.0
#: A vessel that is dimmer than this shows only against air, and is lost once the lung around it is solid.
SEEN_IN_TISSUE_HU = 110
_GAS_HU = -1000


def synthesise_body(rng: np.random.Generator, scan: BodyScan) -> tuple[Tensor, Tensor]:
    """Returns new attenuation and the parts that it shows."""
    hu, parts = scan.hu.clone(), scan.parts.clone()
    if rng.random() < BEDDING:
        hu += _bedding_hu(rng, hu) * scan.room
    if rng.random() < GAS:
        hu += _bowel_gas(rng, scan) * (_GAS_HU - hu)
    if thorax := scan.thorax:
        chest_hu = _with_new_bolus(rng, hu[thorax.box], thorax)
        if rng.random() < CLOT:
            chest_hu = _with_clot(rng, chest_hu, thorax)
        hu[thorax.box], parts[thorax.box] = _with_dense_lung(rng, chest_hu, parts[thorax.box], thorax)
    return hu, parts


def _bolus_gains(rng: np.random.Generator, thorax: Thorax) -> np.ndarray:
    """For each part, how much brighter its contrast becomes."""
    trunk = np.exp(rng.uniform(*np.log(TRUNK_HU))) - BLOOD_HU if rng.random() > 0.06 else 0
    left = trunk * rng.uniform(0.03, 1.1) if rng.random() < 0.8 else trunk * rng.uniform(1, 2)
    wanted_hu = (trunk * rng.uniform(0.75, 1.4), trunk, left, left * rng.uniform(0.6, 1.1))
    gains, as_scanned = np.zeros(len(PARTS)), rng.random() < 0.25
    for pool, present, wanted in zip(BLOOD_POOLS, thorax.enhancement_hu, wanted_hu, strict=True):
        gains[list(pool)] = 1 if as_scanned or present < 50 else min(wanted / present, MAX_GAIN)
    return gains


def _with_new_bolus(rng: np.random.Generator, hu: Tensor, thorax: Thorax) -> Tensor:
    """Scales the contrast in each side of the heart, the arteries and the aorta, and the density of bone."""
    gains = _bolus_gains(rng, thorax)
    gain = upload(gains, hu.device)[thorax.part_index]
    if rng.random() < 0.4:
        # Unopacified blood from below swirls into the right heart.
        swirl = torch.sigmoid(3 * random_field(hu, rng.uniform(3, 10)) - 1.5)
        gain = gain * (1 - rng.uniform(0.3, 1) * swirl * thorax.right_heart)
    # The myocardium is fed from the aorta, so it dims with the left heart.
    wall_gain = min(float(gains[Chamber.LEFT_VENTRICLE]), 1.2)
    tissue_gain = torch.where(thorax.myocardium, wall_gain, rng.uniform(0.6, 1.4))
    nearby = thorax.blood_share
    at_rim = torch.lerp(tissue_gain, blur(gain, 0.6) / nearby.clamp(min=1e-3), (8 * nearby).clamp(max=1))
    return hu + (hu - BLOOD_HU).clamp(min=0) * (
        torch.where(thorax.part_index >= Structure.TRUNK, gain, at_rim) - 1
    )


def _with_clot(rng: np.random.Generator, hu: Tensor, thorax: Thorax) -> Tensor:
    """Fills part of the trunk and the large arteries, from a thin saddle to a cast of the whole lumen."""
    centres = np.concatenate(
        [_any_of(rng, thorax.fork_zyx, rng.integers(2)), _any_of(rng, thorax.lumen_zyx, 3)]
    )
    reach = stamp(make_spheres(centres, rng.uniform(3, 13, len(centres))), hu)
    depth = thorax.artery_share + rng.uniform(0.05, 0.3) * random_field(hu, rng.uniform(4, 9))
    clot = (5 * (depth - rng.uniform(0.3, 0.95))).clamp(0, 1) * reach * thorax.artery
    return hu - clot * (hu - rng.uniform(25, 80)).clamp(min=0)


def _with_dense_lung(
    rng: np.random.Generator, hu: Tensor, parts: Tensor, thorax: Thorax
) -> tuple[Tensor, Tensor]:
    """Replaces air with fluid or tissue. The lung stays lung, and only the vessels that still show stay."""
    masses = _masses(rng, hu, thorax) if rng.random() < MASSES else torch.zeros_like(hu)
    solid = torch.maximum(_airless_share(rng, hu) * thorax.within_pleura, masses)
    # Fluid is near 10 HU, tumour near 60, and collapsed lung takes up contrast.
    filling_hu = rng.uniform(5, 95) + rng.uniform(0, 25) * random_field(hu, rng.uniform(3, 12))
    air = (hu / _GAS_HU).clamp(0, 1)
    # A mass fills the mediastinum's fat too. Airless lung leaves it, and only takes the place of air.
    filled = hu + solid * air * (filling_hu - _GAS_HU) * ((hu < -130) | thorax.vessel)
    filled = torch.lerp(filled, filling_hu, masses * (filled < filling_hu) * ~(thorax.vessel & (hu > 0)))
    return filled, torch.where((solid > 0.8) & (hu < SEEN_IN_TISSUE_HU), thorax.without_vessels, parts)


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


def _masses(rng: np.random.Generator, like: Tensor, thorax: Thorax) -> Tensor:
    """Lobed tumours and lymph nodes against the large arteries."""
    lumps = [NO_SPHERES]
    for centre in _any_of(rng, thorax.hilum_zyx, rng.integers(1, 5)):
        radius = np.exp(rng.uniform(np.log(2), np.log(8)))
        lobes = centre + rng.normal(0, 0.6 * radius, 3) + rng.normal(0, 0.4 * radius, (5, 3))
        lumps.append(make_spheres(lobes, radius * rng.uniform(0.6, 1, 5)))
    return stamp(np.concatenate(lumps), like)


def _bowel_gas(rng: np.random.Generator, scan: BodyScan) -> Tensor:
    starts = _any_of(rng, scan.bowel_zyx, 4)
    loops = starts[:, None] + np.cumsum(rng.normal(0, 3, (len(starts), 6, 3)), axis=1)
    centres = loops.reshape(-1, 3)
    return stamp(make_spheres(centres, rng.uniform(2, 8, len(centres))), scan.hu) * scan.bowel


def _bedding_hu(rng: np.random.Generator, like: Tensor) -> Tensor:
    """One section of what runs along the patient: foam as dense as lung, in thin shells as a table has."""
    section = random_field(like[:1], rng.uniform(10, 40))
    shells = (1 - section.abs() / 0.12).clamp(min=0)
    return (section > 0) * rng.uniform(30, 350) + shells * rng.uniform(0, 1300)


def _any_of(rng: np.random.Generator, points_zyx: np.ndarray, count: int | np.integer) -> np.ndarray:
    return np.asarray(rng.choice(points_zyx, count) if len(points_zyx) else points_zyx)
