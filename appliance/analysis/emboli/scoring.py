"""A candidate's score: the log-odds of three networks, less penalties for what a clot cannot be."""

import numpy as np
from scipy.special import expit, logit

from appliance.analysis.arteries.tree import ArteryTree
from appliance.analysis.emboli.components import Component
from appliance.analysis.quality.gate import DIAGNOSTIC_HU
from appliance.imaging.grid import Floats

#: Half precision resolves no probability nearer to 0 or 1 than this.
RESOLVED = 5e-4
#: The specialist sees little of the artery, so it neither makes a finding alone nor overrules a sure one.
MOST_FROM_SPECIALIST = 3
#: The scout and the specialist each count for this much beside the detector.
SECOND_OPINION = 0.5
#: A clot lies in an artery that leads back to the trunk. The tree may miss one, so distance is no veto.
NEAR_TREE_MM, PENALTY_PER_MM_OFF_TREE = 3, 0.2
#: A clot is no wider than the artery that feeds it, though it may distend its own by half.
DISTENSION, WIDTH_SLACK_MM, PENALTY_PER_MM_TOO_WIDE = 1.5, 2, 2.0
#: A gap in the tree makes any clot beyond it seem too wide, so sure networks outweigh this penalty.
MOST_TOO_WIDE_MM = 2.5
#: Under a weak bolus a dull artery looks like clot, so it takes more to be believed.
PENALTY_PER_HU_WEAK = 0.1
#: The score of a component of this volume is 63% of its probability, and of one five times as large 99%.
SPECK_ML = 0.03


def log_odds(probability: Floats) -> Floats:
    return np.asarray(logit(np.clip(probability, RESOLVED, 1 - RESOLVED, dtype=float)))


def peak_log_odds(component: Component) -> float:
    return float(log_odds(np.asarray(component.probabilities.max())))


def tree_penalty(tree: ArteryTree | None, voxels_lps: Floats) -> float:
    """What a candidate loses for lying off the tree, as a vein does, or outgrowing it, as a mass does."""
    if tree is None:
        return 0.0
    distance_mm, nearest = tree.nearest(voxels_lps)
    # A mass is judged where it is widest, since its edge may touch an artery that could feed it.
    widest = nearest[tree.lumen_depth_mm[nearest].argmax()]
    fits_mm = DISTENSION * tree.lumen_supply_mm[widest] + WIDTH_SLACK_MM
    too_wide_mm = np.clip(tree.lumen_depth_mm[widest] - fits_mm, 0, MOST_TOO_WIDE_MM)
    off_tree_mm = max(distance_mm.min() - NEAR_TREE_MM, 0)
    return float(PENALTY_PER_MM_OFF_TREE * off_tree_mm + PENALTY_PER_MM_TOO_WIDE * too_wide_mm)


def bolus_penalty(trunk_hu: float) -> float:
    return PENALTY_PER_HU_WEAK * max(DIAGNOSTIC_HU - trunk_hu, 0)


def combine(scout: Floats, detector: Floats, specialist: Floats, penalty: Floats, trunk_hu: float) -> Floats:
    """The score, from 0 to 1, of the scout's and the detector's log-odds and the specialist's probability."""
    third = log_odds(specialist).clip(-MOST_FROM_SPECIALIST, MOST_FROM_SPECIALIST)
    evidence = detector + SECOND_OPINION * (scout + third)
    return np.asarray(expit((evidence - penalty - bolus_penalty(trunk_hu)) / 2))


def score_by_size(component: Component, voxel_ml: float) -> float:
    """The score of format 1: the upper quartile of the probabilities, scaled down for a speck."""
    confidence = np.quantile(component.probabilities, 0.75)
    return float(confidence * -np.expm1(-len(component.probabilities) * voxel_ml / SPECK_ML))
