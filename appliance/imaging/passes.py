"""Chooses one pass where a series goes over the same anatomy more than once."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from appliance.imaging.grid import Floats
from appliance.imaging.pixels import Decoder, SliceError
from appliance.imaging.slices import Slice
from appliance.imaging.stack import SAME_POSITION_MM, by_position, heights_mm, number_slices

#: Up to this many repeated positions are stray copies, not another pass.
FEW_REPEATS = 5
#: A pass must be about as long as the longest to compete with it, or as long as a short adult chest:
#: an angiogram is often followed by a venous pass that goes on to the pelvis.
MIN_RELATIVE_LENGTH = 0.8
CHEST_MM = 180
#: Opacified blood, as opposed to soft tissue and dense bone.
CONTRAST_HU = (200, 700)
SAMPLED_SLICES = 7


def choose_pass(slices: Sequence[Slice], decoder: Decoder) -> tuple[Sequence[Slice], tuple[str, ...]]:
    """The slices to stack and, if there was a choice, a note that says which they are."""
    passes = _split(slices)
    if len(passes) == 1:
        return slices, ()
    heights = [heights_mm(images, slices[0].plane) for images in passes]
    least_mm = min(MIN_RELATIVE_LENGTH * max(map(np.ptp, heights)), CHEST_MM)
    full = [images for images, mm in zip(passes, heights, strict=True) if np.ptp(mm) >= least_mm]
    shortest = min((mm for mm in heights if np.ptp(mm) >= least_mm), key=np.ptp)
    levels_mm = np.linspace(shortest.min(), shortest.max(), SAMPLED_SLICES + 2)[1:-1]
    # An unenhanced or a delayed pass may come first or last, so only the pixels can tell.
    chosen = max(full, key=lambda images: _enhancement(images, levels_mm, decoder))
    first, last = chosen[0].acquisition, chosen[-1].acquisition
    used = f"acquisition {first} was" if first == last else f"acquisitions {first} to {last} were"
    return chosen, (f"the series holds {len(passes)} passes over the same positions; {used} used",)


def _split(slices: Sequence[Slice]) -> list[list[Slice]]:
    """Chain acquisitions that continue one another; one that covers old ground starts another pass."""
    acquisitions = defaultdict(list)
    for image in slices:
        acquisitions[image.acquisition].append(image)
    if len(acquisitions) == 1 or _is_one_stack(slices):
        return [list(slices)]
    passes: list[list[Slice]] = []
    for _, images in sorted(acquisitions.items()):
        if passes and not _overlap(passes[-1], images):
            passes[-1] += images
        else:
            passes.append(images)
    return passes


def _is_one_stack(slices: Sequence[Slice]) -> bool:
    places = by_position(slices)
    repeats = sum(len({image.acquisition for image in place}) > 1 for place in places)
    if len(places) < 2 or repeats > min(FEW_REPEATS, len(places) // 2):
        return False
    indices, even = number_slices(heights_mm([place[0] for place in places], slices[0].plane))
    # Two passes that are offset by a third of a step also fit a grid, but leave a third of it empty.
    return even and len(indices) > 0.9 * indices[-1]


def _overlap(earlier: Sequence[Slice], later: Sequence[Slice]) -> bool:
    """Whether most of either lies within the other's range."""
    a, b = (heights_mm(images, earlier[0].plane) for images in (earlier, later))
    low, high = max(a.min(), b.min()) - SAME_POSITION_MM, min(a.max(), b.max()) + SAME_POSITION_MM
    return any(np.mean((low <= heights) & (heights <= high)) > 0.5 for heights in (a, b))


def _enhancement(images: Sequence[Slice], levels_mm: Floats, decoder: Decoder) -> float:
    """The share of pixels that are as bright as contrast. At equal levels, bone adds the same to each."""
    places, (low, high) = by_position(images), CONTRAST_HU
    heights = heights_mm([place[0] for place in places], images[0].plane)
    shares = []
    for index in np.abs(heights - levels_mm[:, None]).argmin(axis=1):
        with suppress(SliceError):
            hu = decoder.decode(places[index][0])
            shares.append(np.mean((low <= hu) & (hu <= high)))
    return float(np.mean(shares)) if shares else -1.0
