"""Tells thin vessels from the sheets that lie beside them: bronchial walls, fissures and scars."""

import numpy as np

from export.labelling.morphology import Image, Mask

#: Attenuation falls off in two directions across a tube, but in one across a sheet. In a tube, the lesser
#: curvature is at least this share of the greater.
ROUNDNESS = 0.3
_STEPS = np.eye(3, dtype=int)


def find_tubes(smooth_hu: Image, among: Mask) -> Mask:
    """The voxels of `among` that lie inside a bright tube, by the eigenvalues of the Hessian."""
    padded, voxels = np.pad(smooth_hu, 2, mode="edge"), np.argwhere(among) + 2

    def at(step: np.ndarray) -> Image:
        return np.asarray(padded[tuple((voxels + step).T)])

    hessian = np.empty((len(voxels), 3, 3), np.float32)
    for i, j in zip(*np.tril_indices(3), strict=True):
        a, b = _STEPS[i], _STEPS[j]
        hessian[:, i, j] = hessian[:, j, i] = at(a + b) + at(-a - b) - at(a - b) - at(b - a)
    greater, lesser, _ = -np.linalg.eigvalsh(hessian).T
    tubes = np.zeros_like(among)
    tubes[among] = (lesser > 0) & (lesser > ROUNDNESS * greater)
    return tubes
