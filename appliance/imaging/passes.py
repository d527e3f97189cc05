"""Chooses one pass where a series goes over the same anatomy more than once.

A pass may be an acquisition, a cardiac phase, a point in time, an energy or a reconstruction.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from appliance.imaging import kinds
from appliance.imaging.grid import Floats
from appliance.imaging.pixels import Decoder, Hounsfield, SliceError
from appliance.imaging.slices import PassTags, Slice
from appliance.imaging.spacing import number_slices
from appliance.imaging.stack import SAME_POSITION_MM, by_position, heights_mm
from appliance.imaging.volume import CHEST_MM, MAX_SLICE_MM

#: Up to this many repeated positions are stray copies, not another pass.
FEW_REPEATS = 5
#: A pass must be about as long as the longest to compete with it, or as long as a short adult chest:
#: an angiogram is often followed by a venous pass that goes on to the pelvis.
MIN_RELATIVE_LENGTH = 0.8
#: Opacified blood, as opposed to soft tissue and dense bone.
CONTRAST_HU = (200, 700)
SAMPLED_SLICES = 7

#: What a result calls each of the tags, and its unit.
_WORDS = {
    "cardiac_phase": ("cardiac phase", "%"),
    "temporal_position": ("temporal position", ""),
    "stack": ("stack", ""),
    "energy_kev": ("energy", " keV"),
    "tube_voltage_kv": ("tube voltage", " kV"),
    "acquisition": ("acquisition", ""),
    "kernel": ("kernel", ""),
    "image_type": ("image type", ""),
    "thickness_mm": ("slice thickness", " mm"),
    "scan_options": ("scan option", ""),
    "acquisition_time": ("acquisition time", ""),
    "trigger_delay_ms": ("trigger delay", " ms"),
}


@dataclass(frozen=True)
class _Pass:
    slices: Sequence[Slice]
    #: What tells it from the others, such as "cardiac phase 75%".
    names: tuple[str, ...] = ()


def choose_pass(slices: Sequence[Slice], decoder: Decoder) -> tuple[Sequence[Slice], tuple[str, ...]]:
    """The slices to stack and, if there was a choice, a note that says which they are."""
    passes = [_Pass(slices)]
    for tag in PassTags._fields:
        passes = [part for whole in passes for part in _split(whole, tag)]
    if len(passes) == 1:
        return slices, ()
    heights = [heights_mm(each.slices, slices[0].plane) for each in passes]
    least_mm = min(MIN_RELATIVE_LENGTH * max(map(np.ptp, heights)), CHEST_MM)
    full = [each for each, mm in zip(passes, heights, strict=True) if np.ptp(mm) >= least_mm]
    shortest = min((mm for mm in heights if np.ptp(mm) >= least_mm), key=np.ptp)
    levels_mm = np.linspace(shortest.min(), shortest.max(), SAMPLED_SLICES + 2)[1:-1]
    # An unenhanced or a delayed pass may come first or last, so only the pixels can tell.
    chosen = max(full, key=lambda each: _merit(each.slices, levels_mm, decoder))
    used = ", ".join(chosen.names)
    return chosen.slices, (f"the series holds {len(passes)} passes over the same positions; {used} was used",)


def _split(whole: _Pass, tag: str) -> list[_Pass]:
    """Chains the tag's values while they continue one another. One that covers old ground starts a pass."""
    groups = defaultdict(list)
    for image in whole.slices:
        groups[getattr(image.pass_tags, tag)].append(image)
    if len(groups) == 1 or _is_one_stack(whole.slices, tag):
        return [whole]
    chains: list[list[Slice]] = []
    chained_mm = np.empty(0)
    for value in sorted(groups):
        heights = heights_mm(groups[value], whole.slices[0].plane)
        if chains and not _overlap(chained_mm, heights):
            chains[-1] += groups[value]
            chained_mm = np.concatenate([chained_mm, heights])
        else:
            chains.append(groups[value])
            chained_mm = heights
    if len(chains) == 1:
        return [whole]
    return [_Pass(images, (*whole.names, _name(images, tag))) for images in chains]


def _name(images: Sequence[Slice], tag: str) -> str:
    noun, unit = _WORDS[tag]
    ends = dict.fromkeys(getattr(image.pass_tags, tag) for image in (images[0], images[-1]))
    values = ((end[:48] or "unstated") if isinstance(end, str) else f"{end:g}" for end in ends)
    return f"{noun} {' to '.join(values)}{unit}"


def _is_one_stack(slices: Sequence[Slice], tag: str) -> bool:
    places = by_position(slices)
    values = [{getattr(image.pass_tags, tag) for image in place} for place in places]
    few = min(FEW_REPEATS, len(places) // 2)
    if len(places) < 2 or sum(len(at_place) > 1 for at_place in values) > few:
        return False
    if sum(below != above for below, above in pairwise(values)) <= few:
        return True
    indices, even = number_slices(heights_mm([place[0] for place in places], slices[0].plane))
    # Two passes that are offset by a third of a step also fit a grid, but leave a third of it empty.
    return even and len(indices) > 0.9 * indices[-1]


def _overlap(earlier_mm: Floats, later_mm: Floats) -> bool:
    """Whether most of either lies within the other's range."""
    low = max(earlier_mm.min(), later_mm.min()) - SAME_POSITION_MM
    high = min(earlier_mm.max(), later_mm.max()) + SAME_POSITION_MM
    return any(np.mean((low <= heights) & (heights <= high)) > 0.5 for heights in (earlier_mm, later_mm))


def _merit(images: Sequence[Slice], levels_mm: Floats, decoder: Decoder) -> tuple[float, ...]:
    """Thin, original slices with a soft kernel go first. The noise of a sharp one would count as contrast."""
    tags = images[len(images) // 2].pass_tags
    is_thin, is_soft = tags.thickness_mm <= MAX_SLICE_MM, not kinds.is_sharp(tags.kernel)
    return is_thin, not kinds.is_derived(tags.image_type), is_soft, _enhancement(images, levels_mm, decoder)


def _enhancement(images: Sequence[Slice], levels_mm: Floats, decoder: Decoder) -> float:
    """The share of pixels that are as bright as contrast. At equal levels, bone adds the same to each."""
    places, (low, high) = by_position(images), CONTRAST_HU
    heights = heights_mm([place[0] for place in places], images[0].plane)
    shares = []
    for index in np.abs(heights - levels_mm[:, None]).argmin(axis=1):
        with suppress(SliceError):
            hu = _without_noise(decoder.decode(places[index][0]))
            shares.append(np.mean((low <= hu) & (hu <= high)))
    return float(np.mean(shares)) if shares else -1.0


def _without_noise(hu: Hounsfield) -> Floats:
    """The means of 4 x 4 pixels, or the noise of an unenhanced low-dose pass would count as contrast."""
    side = min(4, *hu.shape)
    rows, columns = (size // side for size in hu.shape)
    return np.asarray(
        hu[: rows * side, : columns * side].reshape(rows, side, columns, side).mean(axis=(1, 3))
    )
