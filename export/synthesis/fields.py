"""Volumes to paint with, made on the training device: blurs, random fields and unions of spheres."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional

#: Rows of z, y, x, radius (all in voxels) and strength (0 to 1).
Spheres = NDArray[np.float32]
NO_SPHERES: Spheres = np.empty((0, 5), np.float32)
#: Spheres are stamped in batches of like size, each in the cube that holds its largest.
_RADIUS_CLASSES = (0, 2.5, 5.5, 10.5, 20.5, np.inf)


def make_spheres(centres: ArrayLike, radii: ArrayLike, strength: float = 1.0) -> Spheres:
    spheres = np.empty((len(np.atleast_2d(centres)), 5), np.float32)
    spheres[:, :3], spheres[:, 3], spheres[:, 4] = centres, radii, strength
    return spheres


def upload(values: ArrayLike, device: torch.device) -> Tensor:
    """Copy from page-locked memory, so that the host need not wait for the GPU."""
    tensor = torch.from_numpy(np.array(values, np.float32, order="C"))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def stamp(spheres: Spheres, like: Tensor) -> Tensor:
    """How much of each voxel the spheres cover, times their strength."""
    canvas = torch.zeros(like.numel(), device=like.device)
    size = upload(like.shape, like.device)
    for low, high in pairwise(_RADIUS_CLASSES):
        batch = spheres[(spheres[:, 3] > low) & (spheres[:, 3] <= high)]
        if len(batch):
            reach = ceil(batch[:, 3].max() + 0.5)
            on_device = upload(batch, like.device)
            axes = on_device[:, :3, None].round() + torch.arange(-reach, reach + 1, device=like.device)
            axes = axes.clamp(min=0).minimum(size[:, None] - 1)
            distance = _outer_sum((axes - on_device[:, :3, None]).square()).sqrt()
            radius, strength = on_device[:, 3:, None, None, None].unbind(1)
            z, y, x = axes.long().unbind(1)
            flat = _outer_sum(torch.stack([z * like.shape[1] * like.shape[2], y * like.shape[2], x], 1))
            cover = (radius + 0.5 - distance).clamp(0, 1) * strength
            canvas.scatter_reduce_(0, flat.flatten(), cover.flatten(), "amax")
    return canvas.view(like.shape)


def _outer_sum(axes: Tensor) -> Tensor:
    return axes[:, 0, :, None, None] + axes[:, 1, None, :, None] + axes[:, 2, None, None, :]


def blur(volume: Tensor, sigma: float | Sequence[float]) -> Tensor:
    """A Gaussian over the last three axes. Shifted sums outrun a one-channel convolution on any device."""
    for axis, width in zip((-3, -2, -1), np.broadcast_to(sigma, 3), strict=True):
        if width > 0.2:
            weights = np.exp(-0.5 * (np.arange(max(round(2 * width), 1) + 1) / width) ** 2)
            weights /= 2 * weights.sum() - weights[0]
            blurred = volume * weights[0]
            for shift, weight in enumerate(weights[1:], 1):
                rest = volume.shape[axis] - shift
                blurred.narrow(axis, shift, rest).add_(volume.narrow(axis, 0, rest), alpha=weight)
                blurred.narrow(axis, 0, rest).add_(volume.narrow(axis, shift, rest), alpha=weight)
            volume = blurred
    return volume


def blur_within(volume: Tensor, mask: Tensor, sigma: float) -> Tensor:
    """The local mean of the voxels in `mask`."""
    return blur(volume * mask, sigma) / blur(mask.float(), sigma).clamp(min=1e-4)


def grow(mask: Tensor, voxels: int) -> Tensor:
    """Dilate by steps to the six neighbours."""
    for _ in range(voxels):
        grown = mask.clone()
        for axis in (-3, -2, -1):
            rest = mask.shape[axis] - 1
            grown.narrow(axis, 1, rest).logical_or_(mask.narrow(axis, 0, rest))
            grown.narrow(axis, 0, rest).logical_or_(mask.narrow(axis, 1, rest))
        mask = grown
    return mask


def random_field(like: Tensor, scale: float) -> Tensor:
    """Smooth noise of about unit variance that varies over `scale` voxels along the last three axes."""
    *leading, z, y, x = like.shape
    knots = torch.randn(
        int(np.prod(leading)), 1, *(int(n / scale) + 2 for n in (z, y, x)), device=like.device
    )
    return functional.interpolate(1.8 * knots, (z, y, x), mode="trilinear", align_corners=True).view(
        like.shape
    )


def grain(like: Tensor, sigma: float | Sequence[float]) -> Tensor:
    """Correlated noise of unit variance."""
    noise = blur(torch.randn_like(like), sigma)
    return noise / noise.std()
