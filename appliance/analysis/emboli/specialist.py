"""The specialist: a small network that takes a second look at a point, at the scan's own resolution."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from appliance.analysis.emboli.candidates import Search
from appliance.analysis.emboli.components import Component
from appliance.analysis.quality.contrast import BLOOD_HU
from appliance.imaging.grid import Floats, Grid
from engines.inference import classify
from engines.runner import Runner

#: The specialist sees a candidate of up to SMALL_ML at the first of these zooms. It sees a larger one from
#: further off, up to the second, so that the artery around the clot is in the cube too.
ZOOMS, SMALL_ML = (1.2, 2.0), 0.5
#: The specialist sees every scan as if its trunk measured this.
REFERENCE_TRUNK_HU = 350
#: Weaker contrast than this is not stretched further, since its noise would be too.
_WEAKEST_TRUNK_HU = 190


def standardise(hu: Any, trunk_hu: float) -> Any:
    """Stretch the enhancement to the reference bolus. It serves NumPy, CuPy and PyTorch alike."""
    gain = (REFERENCE_TRUNK_HU - BLOOD_HU) / (max(trunk_hu, _WEAKEST_TRUNK_HU) - BLOOD_HU)
    return hu + (gain - 1) * (hu - BLOOD_HU).clip(0, None)


def consult(runner: Runner, search: Search, grid: Grid, proposals: Sequence[Component]) -> Floats:
    """The probability that each proposal's point is clot."""
    spec, index_maps = runner.spec, []
    for proposal in proposals:
        zoom = np.clip(ZOOMS[0] * np.cbrt(len(proposal.voxels_zyx) * grid.voxel_ml / SMALL_ML), *ZOOMS)
        cube = Grid.cube(grid.to_lps(proposal.point_zyx), spec.tile_zyx[1], zoom * spec.spacing_mm)
        index_maps.append(cube.index_map(search.volume.grid))
    return classify(runner, search.hu, index_maps, partial(standardise, trunk_hu=search.lumen_hu))
