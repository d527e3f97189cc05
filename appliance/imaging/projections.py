"""Notices maximum-intensity projections that no coded tag gives away. A bright artery hides clot in them."""

from collections.abc import Collection

import numpy as np

from appliance.imaging import kinds
from appliance.imaging.pixels import Hounsfield
from appliance.imaging.volume import AIR_HU, MAX_HU

#: Thinner slices are no slab, even if their description mentions the MIPs that are made from them.
MIN_SLAB_MM = 4.0
#: Slabs that overlap by half have the same brightest voxel at a third of their pixels. At the edges in a
#: picture, neighbouring slices of 17 real scans agreed at under 4% of them.
MAX_SHARED_EDGES = 0.2
EDGE_HU = 100
_SAMPLED_PAIRS = 9
_LEAST_EDGE_PIXELS = 200

_REMEDY = "send the thin axial slices that they were made from"


def projection_doubts(
    hu: Hounsfield, lost: Collection[int], slice_mm: float, traits: kinds.Traits
) -> tuple[str, ...]:
    if share_of_shared_edges(hu, lost) > MAX_SHARED_EDGES:
        return (f"each picture shares many pixels with the next, as overlapping MIPs do; {_REMEDY}",)
    if slice_mm >= MIN_SLAB_MM and traits.described_as == kinds.PROJECTION:
        return (f"the pictures are slabs of {slice_mm:g} mm, and described as MIPs; {_REMEDY}",)
    return ()


def share_of_shared_edges(hu: Hounsfield, lost: Collection[int]) -> float:
    """Of the pixels on a steep edge, those that are equal in the next picture. Flat ones may be by chance."""
    below = [z for z in range(len(hu) - 1) if z not in lost and z + 1 not in lost]
    shares = []
    for z in below[:: max(len(below) // _SAMPLED_PAIRS, 1)]:
        lower, upper = hu[z, ::2], hu[z + 1, ::2]
        edges = (np.abs(np.diff(lower)) > EDGE_HU) & (lower[:, 1:] > AIR_HU) & (lower[:, 1:] < MAX_HU)
        if edges.sum() >= _LEAST_EDGE_PIXELS:
            shares.append(np.mean((lower == upper)[:, 1:][edges]))
    return float(np.median(shares)) if shares else 0.0
