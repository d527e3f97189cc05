"""Cuts patches at random poses, and makes them look as if from other scanners."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from appliance.imaging.volume import AIR_HU
from export.designs import WINDOWS_HU
from export.synthesis.fields import blur, grain, random_field, upload


@dataclass(frozen=True)
class Poses:
    #: Standard deviations: of the turn about each axis, the log of the scale, and the warp in voxels.
    turn_degrees: float
    scale: float
    warp: float
    #: The shares of patches that are mirrored, and turned any way at all.
    mirrored: float = 0.0
    tumbled: float = 0.0


def sampling_grid(
    rng: np.random.Generator, centres_zyx: np.ndarray, side: int, poses: Poses, like: Tensor
) -> Tensor:
    """Where in `like` the voxels of one patch around each centre lie, for `cut`."""
    count = len(centres_zyx)
    turns = rng.normal(0, np.radians(poses.turn_degrees), (count, 3))
    turns[rng.random(count) < poses.tumbled] *= 10
    scales = np.exp(rng.normal(0, poses.scale, (count, 1)) + rng.normal(0, poses.scale / 2, (count, 3)))
    scales[rng.random(count) < poses.mirrored, 2] *= -1
    matrices = Rotation.from_rotvec(turns).as_matrix() * scales[:, None]
    # The pose and the warp are worked out at a few knots; linear interpolation keeps the pose exact.
    axis = np.linspace(-(side - 1) / 2, (side - 1) / 2, side // 20 + 2)
    knots = np.einsum("nij,jzyx->nizyx", matrices, np.meshgrid(axis, axis, axis, indexing="ij"))
    knots += centres_zyx[:, :, None, None, None] + rng.normal(0, poses.warp, knots.shape)
    unit_xyz = ((2 * knots + 1) / np.reshape(like.shape, (3, 1, 1, 1)) - 1)[:, ::-1]
    grid = functional.interpolate(
        upload(unit_xyz, like.device), (side,) * 3, mode="trilinear", align_corners=True
    )
    return grid.permute(0, 2, 3, 4, 1)


def cut(volume: Tensor, grid: Tensor, mode: str = "bilinear") -> Tensor:
    """(patches, Z, Y, X), with zeros outside the volume."""
    stacked = functional.grid_sample(volume[None, None], grid.flatten(0, 1)[None], mode, align_corners=False)
    return stacked.view(grid.shape[:-1])


def cut_hu(hu: Tensor, grid: Tensor) -> Tensor:
    return cut(hu - AIR_HU, grid) + AIR_HU


def other_scanner(rng: np.random.Generator, hu: Tensor, *, most_noise_hu: float, fine: bool) -> Tensor:
    """Another kernel, slice thickness, dose and calibration. Only `fine` patches show movement."""
    if fine and rng.random() < 0.15:
        ghost = hu.roll(rng.integers(-3, 4, 3).tolist(), (-3, -2, -1))
        hu = torch.lerp(hu, ghost, 0.5 * torch.sigmoid(2 * random_field(hu, 24)))
    if rng.random() < 0.2:
        hu = blur(hu - AIR_HU, (rng.uniform(0.4, 1.3 if fine else 0.7), *[rng.uniform(0, 0.7)] * 2)) + AIR_HU
    elif rng.random() < 0.6:
        hu = torch.lerp(blur(hu - AIR_HU, (rng.uniform(0, 0.9), 0.7, 0.7)) + AIR_HU, hu, rng.uniform(1, 2.6))
    each = [
        rng.normal(1, 0.05, len(hu)),
        rng.normal(0, 12, len(hu)),
        most_noise_hu * rng.random(len(hu)) ** 2.5,
    ]
    gain, offset, noise = upload(each, hu.device)[:, :, None, None, None]
    speckle = grain(hu, (rng.uniform(0, 0.9), *[rng.uniform(0, 0.9)] * 2))
    return torch.addcmul(hu * gain + offset, noise, speckle)


def windows(hu: Tensor) -> Tensor:
    """The network's input, as the appliance makes it."""
    channels = [((hu - low) / (high - low)).clamp(0, 1) for low, high in WINDOWS_HU]
    return torch.stack(channels, dim=-1).permute(0, 4, 1, 2, 3)
