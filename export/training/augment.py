"""Cuts patches at random poses, and makes them look as if from other scanners."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from appliance.imaging.volume import AIR_HU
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
    #: The share that are seen from further off, so that large arteries and their clots stand for small ones.
    shrunk: float = 0.0


def sampling_grid(
    rng: np.random.Generator,
    centres_zyx: np.ndarray,
    shape_zyx: tuple[int, ...],
    poses: Poses,
    like: Tensor,
    frames: np.ndarray | None = None,
) -> Tensor:
    """Where in `like` the voxels of one patch around each centre lie, for `cut`.

    The columns of a patch's frame are its steps along its own axes, before it is posed.
    """
    count = len(centres_zyx)
    turns = rng.normal(0, np.radians(poses.turn_degrees), (count, 3))
    turns[rng.random(count) < poses.tumbled] *= 10
    scales = np.exp(rng.normal(0, poses.scale, (count, 1)) + rng.normal(0, poses.scale / 2, (count, 3)))
    scales *= np.where(rng.random(count) < poses.shrunk, rng.uniform(1.2, 1.8, count), 1)[:, None]
    scales[rng.random(count) < poses.mirrored, 2] *= -1
    matrices = Rotation.from_rotvec(turns).as_matrix() * scales[:, None]
    matrices = matrices if frames is None else matrices @ frames
    # The pose and the warp are worked out at a few knots; linear interpolation keeps the pose exact.
    axes = [np.linspace(-(side - 1) / 2, (side - 1) / 2, side // 20 + 2) for side in shape_zyx]
    knots = np.einsum("nij,jzyx->nizyx", matrices, np.meshgrid(*axes, indexing="ij"))
    # The slices of a thin slab must not slide over one another.
    warp = rng.normal(0, poses.warp, knots.shape)[:, :, : 1 if shape_zyx[0] < 16 else None]
    knots += centres_zyx[:, :, None, None, None] + warp
    unit_xyz = ((2 * knots + 1) / np.reshape(like.shape, (3, 1, 1, 1)) - 1)[:, ::-1]
    grid = functional.interpolate(
        upload(unit_xyz, like.device), shape_zyx, mode="trilinear", align_corners=True
    )
    return grid.permute(0, 2, 3, 4, 1)


def cut(volume: Tensor, grid: Tensor, mode: str = "bilinear", padding: str = "zeros") -> Tensor:
    """(patches, Z, Y, X)."""
    stacked = functional.grid_sample(volume[None, None], grid.flatten(0, 1)[None], mode, padding, False)
    return stacked.view(grid.shape[:-1])


def cut_hu(hu: Tensor, grid: Tensor) -> Tensor:
    return cut(hu - AIR_HU, grid) + AIR_HU


def to_voxels(grid_points: np.ndarray, shape_zyx: tuple[int, ...]) -> np.ndarray:
    """The indices in a volume that points of a sampling grid stand for."""
    return np.asarray(((grid_points[..., ::-1] + 1) * shape_zyx - 1) / 2)


def other_scanner(rng: np.random.Generator, hu: Tensor, *, most_noise_hu: float, fine: bool) -> Tensor:
    """Another kernel, slice thickness, dose and calibration. Only `fine` patches show movement."""
    if fine and rng.random() < 0.15:
        ghost = hu.roll(rng.integers(-3, 4, 3).tolist(), (-3, -2, -1))
        hu = torch.lerp(hu, ghost, 0.5 * torch.sigmoid(2 * random_field(hu, 24)))
    if fine and rng.random() < 0.12:
        hu = _stair_steps(rng, hu)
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


def _stair_steps(rng: np.random.Generator, hu: Tensor) -> Tensor:
    """Movement during a helical scan shifts the slices to and fro, once in each turn of the tube."""
    turns = torch.arange(hu.shape[-3], device=hu.device)[:, None, None] / rng.uniform(4, 14)
    shifted = hu.roll(rng.integers(-2, 3, 2).tolist(), (-2, -1))
    return torch.lerp(hu, shifted, torch.sin(2 * np.pi * turns).mul(2).sigmoid())
