"""The places that may be clot: all that the detector marks, and those at which it only hints."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from appliance.analysis.cells import Cells, rows_of
from appliance.analysis.emboli.components import Component, join_voxels
from appliance.analysis.emboli.maps import FAINTEST, ProbabilityMaps
from engines.kernels.graphs import label_pieces

#: A hint is a patch of voxels above one of these probabilities that touches nothing above the one before.
HINT_LEVELS = (0.1, 0.015, FAINTEST)
#: A hint is outlined where its probability reaches this share of its peak.
_OUTLINE_SHARE = 0.3


def marked_components(maps: ProbabilityMaps) -> list[Component]:
    marked = maps.clot >= maps.threshold
    return join_voxels(rows_of(maps.clot_zyx, marked), maps.clot[marked])


def hints(maps: ProbabilityMaps, levels: Sequence[float] = HINT_LEVELS) -> Iterator[Component]:
    """The detector answers a small clot faintly, so a peak below its threshold may still be one."""
    ceiling = maps.threshold
    for level in levels:
        above = maps.clot >= level
        voxels, values = rows_of(maps.clot_zyx, above), maps.clot[above]
        if not len(values):
            continue
        cells = Cells.of(voxels)
        pieces = label_pieces(len(cells.counts), cells.neighbours)[cells.of_voxel]
        for (members,) in ndimage.value_indices(pieces).values():
            peak = members[values[members].argmax()]
            if values[peak] < ceiling:
                outlined = members[values[members] >= _OUTLINE_SHARE * values[peak]]
                yield Component(voxels[outlined], voxels[peak], np.asarray(values[outlined]))
        ceiling = min(ceiling, level)
