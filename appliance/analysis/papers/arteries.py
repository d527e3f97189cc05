"""The artery tree, which the papers' methods borrow from the default model to keep out of other tissue."""

from dataclasses import dataclass, replace

from appliance.analysis.arteries.tracing import trace_tree
from appliance.analysis.arteries.tree import ArteryTree
from appliance.analysis.cells import Indices
from appliance.analysis.emboli.candidates import Search
from appliance.analysis.emboli.maps import map_probabilities
from appliance.analysis.stages import Stages
from appliance.imaging.grid import Grid
from engines.runner import Runner


@dataclass(frozen=True, eq=False)
class Arteries:
    #: None where the scan shows no trunk.
    tree: ArteryTree | None
    grid: Grid
    #: Those of the tree, clot included. Without a tree, all that the network takes for artery.
    voxels_zyx: Indices


def find_arteries(runner: Runner, search: Search) -> Arteries:
    """`runner` is that of the default model's detector. It is not asked where the clots are."""
    with search.stages.run("arteries"):
        maps = map_probabilities(runner, replace(search, stages=Stages()))
        tree = trace_tree(maps.artery_zyx, maps.artery, maps.grid, search.anatomy)
    return Arteries(tree, maps.grid, tree.voxels_zyx if tree else maps.artery_zyx)
