"""The default detector: probability maps, then the artery tree, then candidates that are scored by both."""

import numpy as np

from appliance.analysis.arteries.tracing import trace_tree
from appliance.analysis.emboli.candidates import Candidate, Detection, Search
from appliance.analysis.emboli.maps import map_probabilities
from appliance.analysis.emboli.proposals import hints, marked_components
from appliance.analysis.emboli.scoring import combine, detector_log_odds, score_by_size, tree_penalty
from appliance.analysis.emboli.specialist import consult
from engines.arrays import array_module
from engines.runner import Runner

#: The specialist judges all that the detector marks, and this many of its best hints.
MAX_HINTS = 16


def search_along_arteries(detector: Runner, specialist: Runner, search: Search) -> Detection:
    maps = map_probabilities(detector, search)
    grid = maps.grid
    with search.stages.run("arteries"):
        tree = trace_tree(maps.artery_zyx, maps.artery, grid, search.anatomy, array_module(search.hu))
    with search.stages.run("score"):
        marked = marked_components(maps)
        proposals = [*marked, *hints(maps)]
        first = np.array([detector_log_odds(proposal) for proposal in proposals])
        penalty = np.array([tree_penalty(tree, grid.to_lps(p.voxels_zyx)) for p in proposals])
        best_hints = len(marked) + np.argsort((penalty - first)[len(marked) :])[:MAX_HINTS]
        chosen = [*range(len(marked)), *best_hints.tolist()]
        second = consult(specialist, search, grid, [proposals[index] for index in chosen])
        scores = combine(first[chosen], second, penalty[chosen], search.lumen_hu)
    candidates = [
        Candidate(grid, proposals[index].voxels_zyx, proposals[index].point_zyx, float(score))
        for index, score in zip(chosen, scores, strict=True)
    ]
    return Detection(candidates, tree)


def search_with_detector_alone(detector: Runner, search: Search) -> Detection:
    """For a model of format 1, which has no specialist and whose operating point was set for this score."""
    maps = map_probabilities(detector, search)
    return Detection(
        [
            Candidate(maps.grid, clot.voxels_zyx, clot.point_zyx, score_by_size(clot, maps.grid.voxel_ml))
            for clot in marked_components(maps)
        ]
    )
