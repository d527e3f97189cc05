"""Fits a mixture of Gaussians to each of many histograms at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from appliance.imaging.grid import Floats

ITERATIONS = 25


@dataclass(frozen=True, eq=False)
class Mixtures:
    """Each field is (histograms, classes), from the darkest class to the brightest."""

    prior: Floats
    mean_hu: Floats
    variance: Floats

    def log_joint(self, levels_hu: Floats) -> Floats:
        """(histograms, classes, levels), up to a constant."""
        prior, mean_hu, variance = (field[..., None] for field in (self.prior, self.mean_hu, self.variance))
        return np.asarray(np.log(prior / np.sqrt(variance)) - (levels_hu - mean_hu) ** 2 / (2 * variance))

    def classify(self, levels_hu: Floats) -> NDArray[np.intp]:
        """The likeliest class of each level, of the two whose means lie to either side of it.

        Left free, a wide class would also claim the far side of a narrow one.
        """
        brighter = (levels_hu > self.mean_hu[..., None]).sum(axis=1, keepdims=True)
        classes = np.arange(self.mean_hu.shape[1])[:, None]
        beside = (classes == brighter) | (classes == brighter - 1)
        return np.asarray(np.where(beside, self.log_joint(levels_hu), -np.inf).argmax(axis=1))


def fit_mixtures(histograms: Floats, levels_hu: Floats, classes: int) -> Mixtures:
    """As in the paper, the Gaussians start with equal variances, evenly spread over each histogram."""
    step_hu = levels_hu[1] - levels_hu[0]
    shares = (histograms + 1e-9) / (histograms + 1e-9).sum(axis=1, keepdims=True)
    # A few stray voxels of metal or bone must not stretch the histogram.
    low, high = (levels_hu[(shares.cumsum(axis=1) >= end).argmax(axis=1), None] for end in (0.002, 0.998))
    width_hu = (high - low + step_hu) / classes
    ones = np.ones((len(shares), classes))
    mixtures = Mixtures(
        ones / classes, low + width_hu * (np.arange(classes) + 0.5), ones * (width_hu / 3) ** 2
    )
    for _ in range(ITERATIONS):
        log_joint = mixtures.log_joint(levels_hu)
        owned = np.exp(log_joint - log_joint.max(axis=1, keepdims=True))
        owned *= shares[:, None] / owned.sum(axis=1, keepdims=True)
        prior = owned.sum(axis=2) + 1e-12
        mean_hu = owned @ levels_hu / prior
        variance = (owned @ levels_hu**2 / prior - mean_hu**2).clip(step_hu**2)
        mixtures = Mixtures(prior, mean_hu, variance)
    order = mixtures.mean_hu.argsort(axis=1)
    return Mixtures(*(np.take_along_axis(field, order, axis=1) for field in vars(mixtures).values()))


def to_levels(hu: NDArray[np.float32], levels_hu: Floats) -> NDArray[np.uint8]:
    """The index of each value's nearest level."""
    first, step = float(levels_hu[0]), float(levels_hu[1] - levels_hu[0])
    return np.asarray(((hu - (first - step / 2)) / step).clip(0, len(levels_hu) - 1), np.uint8)


def histograms_by(group: NDArray[np.integer], levels: NDArray[np.uint8], groups: int, size: int) -> Floats:
    counts = np.bincount(group.astype(np.intp) * size + levels, minlength=groups * size)
    return counts.reshape(groups, size).astype(float)
