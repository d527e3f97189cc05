"""The default search: a quick scout draws the arteries and finds leads, and the detector follows those up."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import KDTree

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.arteries.tracing import trace_tree
from appliance.analysis.cells import nearest_in
from appliance.analysis.emboli.candidates import Candidate, Detection, Search
from appliance.analysis.emboli.components import Component
from appliance.analysis.emboli.maps import FAINTEST, ProbabilityMaps, lumen_of_both, map_probabilities
from appliance.analysis.emboli.proposals import HINT_LEVELS, hints, marked_components
from appliance.analysis.emboli.scoring import combine, log_odds, peak_log_odds, score_by_size, tree_penalty
from appliance.analysis.emboli.specialist import consult
from appliance.imaging.grid import Floats
from engines.arrays import array_module
from engines.runner import Runner

#: The detector follows up all that the scout marks, and this many of its best hints.
MAX_LEADS = 12
#: The specialist judges all that the detector marks, and this many of its best hints.
MAX_HINTS = 8
#: The scout's answer for a candidate is its highest within this distance of it.
_SAME_PLACE_VOXELS = 2


def search_along_arteries(scout: Runner, detector: Runner, specialist: Runner, search: Search) -> Detection:
    scouted = map_probabilities(scout, search, "scout")
    maps = map_probabilities(detector, search, around_lps=_leads(scouted, search.anatomy))
    grid = maps.grid
    with search.stages.run("arteries"):
        # The tree must take in what the detector marks, or it could not tell that a mass is too wide.
        tree = trace_tree(*lumen_of_both(scouted, maps), grid, search.anatomy, array_module(search.hu))
    with search.stages.run("score"):
        marked = marked_components(maps)
        proposals = [*marked, *hints(maps)]
        peak = np.array([peak_log_odds(proposal) for proposal in proposals])
        penalty = np.array([tree_penalty(tree, grid.to_lps(p.voxels_zyx)) for p in proposals])
        best_hints = len(marked) + np.argsort((penalty - peak)[len(marked) :])[:MAX_HINTS]
        chosen = [*range(len(marked)), *best_hints.tolist()]
        proposals = [proposals[index] for index in chosen]
        scores = combine(
            log_odds(np.array([_scout_peak(scouted, proposal) for proposal in proposals])),
            peak[chosen],
            consult(specialist, search, grid, proposals),
            penalty[chosen],
            search.lumen_hu,
        )
    candidates = [
        Candidate(grid, proposal.voxels_zyx, proposal.point_zyx, float(score))
        for proposal, score in zip(proposals, scores, strict=True)
    ]
    return Detection(candidates, tree)


def _leads(scouted: ProbabilityMaps, anatomy: Anatomy) -> Floats:
    """The points that the detector is to see: all that the scout marks, and its best hints."""

    def in_territory(parts: Iterable[Component]) -> list[Component]:
        return [part for part in parts if anatomy.in_territory(scouted.grid.to_lps(part.point_zyx))]

    hinted = sorted(in_territory(hints(scouted, HINT_LEVELS[:1])), key=peak_log_odds, reverse=True)
    leads = [*in_territory(marked_components(scouted)), *hinted[:MAX_LEADS]]
    return scouted.grid.to_lps(np.vstack([np.empty((0, 3)), *(lead.voxels_zyx for lead in leads)]))


def _scout_peak(scouted: ProbabilityMaps, proposal: Component) -> float:
    voxels, reach = proposal.voxels_zyx, _SAME_PLACE_VOXELS
    low, high = voxels.min(axis=0) - reach, voxels.max(axis=0) + reach
    # The scout's voxels are in the order of the volume, so those on the proposal's slices are one run.
    rows = slice(*scouted.clot_zyx[:, 0].searchsorted([low[0], high[0] + 1]))
    hinted, probability = scouted.clot_zyx[rows], scouted.clot[rows]
    boxed = ((hinted >= low) & (hinted <= high)).all(axis=1)
    distance, _ = nearest_in(KDTree(voxels), hinted[boxed].astype(float), reach + 1)
    return float(probability[boxed][distance <= reach].max(initial=FAINTEST))


def search_with_detector_alone(detector: Runner, search: Search) -> Detection:
    """For a model of format 1, which has no specialist and whose operating point was set for this score."""
    maps = map_probabilities(detector, search)
    return Detection(
        [
            Candidate(maps.grid, clot.voxels_zyx, clot.point_zyx, score_by_size(clot, maps.grid.voxel_ml))
            for clot in marked_components(maps)
        ]
    )
