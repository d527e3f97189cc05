"""The specialist: a small network that takes a second look at a point, at the scan's own resolution."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from appliance.analysis.emboli.candidates import Search
from appliance.analysis.quality.contrast import BLOOD_HU
from appliance.imaging.grid import Floats, Grid
from engines.inference import classify
from engines.runner import Runner

#: Each point is seen close up, and from further off, where a lobar artery fits in the cube.
ZOOMS = (1.0, 1.8)
#: The specialist sees every scan as if its trunk measured this.
REFERENCE_TRUNK_HU = 350
#: Weaker contrast than this is not stretched further, since its noise would be too.
_WEAKEST_TRUNK_HU = 190


def standardise(hu: Any, trunk_hu: float) -> Any:
    """Stretch the enhancement to the reference bolus. It serves NumPy, CuPy and PyTorch alike."""
    gain = (REFERENCE_TRUNK_HU - BLOOD_HU) / (max(trunk_hu, _WEAKEST_TRUNK_HU) - BLOOD_HU)
    return hu + (gain - 1) * (hu - BLOOD_HU).clip(0, None)


def consult(runner: Runner, search: Search, points_lps: Sequence[Floats]) -> Floats:
    """The probabilities (points, zooms) that each point is clot."""
    side = runner.spec.tile_zyx[1]
    cubes = [
        Grid.cube(point_lps, side, zoom * runner.spec.spacing_mm)
        for point_lps in points_lps
        for zoom in ZOOMS
    ]
    index_maps = [cube.index_map(search.volume.grid) for cube in cubes]
    probabilities = classify(runner, search.hu, index_maps, partial(standardise, trunk_hu=search.lumen_hu))
    return probabilities.reshape(-1, len(ZOOMS))
