"""The default detector: a 3D U-Net over the tiles that hold lung."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from appliance.analysis.emboli.candidates import Candidate, Search
from appliance.analysis.emboli.components import Component, find_components
from engines.inference import segment
from engines.runner import Runner

#: The score of a component of this volume is 63% of its probability, and of one five times as large 99%.
SPECK_ML = 0.03


def search_tiles(runner: Runner, search: Search) -> Iterator[Candidate]:
    grid = search.anatomy.territory_grid(runner.spec.spacing_mm)
    clot = segment(
        runner,
        search.hu,
        grid.index_map(search.volume.grid),
        grid.shape_zyx,
        wanted=partial(search.anatomy.territory_within, grid),
        on_progress=search.on_progress,
    )
    for component in find_components(clot.mask[0], clot.probability[0]):
        yield Candidate(grid, component.voxels_zyx, component.point_zyx, _score(component, grid.voxel_ml))


def _score(component: Component, voxel_ml: float) -> float:
    """The paper takes the probability at the point alone, by which a speck could outrank a lobar clot."""
    confidence = np.quantile(component.probabilities, 0.75)
    return float(confidence * -np.expm1(-len(component.probabilities) * voxel_ml / SPECK_ML))
