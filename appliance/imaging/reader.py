"""Turns a series into a volume, and says what of it was not seen."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain

import numpy as np

from appliance.errors import UnreadableSeriesError
from appliance.imaging import gaps
from appliance.imaging.candidates import candidate_slices, unused_files
from appliance.imaging.kinds import Traits
from appliance.imaging.passes import FEW_REPEATS, choose_pass
from appliance.imaging.pixels import Decoder, Hounsfield, SliceError
from appliance.imaging.projections import projection_doubts
from appliance.imaging.series import Series
from appliance.imaging.slices import Slice
from appliance.imaging.stack import SAME_POSITION_MM, Stack, heights_mm, lay_out, main_plane
from appliance.imaging.volume import Volume

OnSlice = Callable[[int, int], None]

#: Lossy compression moves a pixel by less; a second exposure or another patient moves it by more.
SAME_PICTURE_HU = 40

_MISSING = SliceError("missing")
_GARBLED = SliceError("garbled")
_COPIED = SliceError("the same picture as another slice")


def read_volume(series: Series, on_progress: OnSlice | None = None, decoder: Decoder | None = None) -> Volume:
    """Reads a series. `on_progress(done, total)` is called on the caller's thread after each slice."""
    if series.image_file:
        return _read_image_file(series)
    decoder = decoder or Decoder()
    slices, others = main_plane(candidate_slices(series, decoder))
    decoder.expect(slices)
    chosen, notes = choose_pass(slices, decoder)
    stack = lay_out(chosen)
    has_passes = len(chosen) < len(slices) and len({image.pixels.source for image in slices}) > 1
    if series.headers[0].anonymous and (has_passes or _in_separate_parts(stack)):
        raise UnreadableSeriesError(
            "the series holds several passes or parts and no unique UID, so they may be two patients'; "
            "send each scan as a series of its own"
        )
    hu, lost = _decode(stack, decoder, on_progress)
    notes += _compare_repeats(stack, hu, lost, decoder)
    gaps.fill(hu, lost)
    # On an uneven stack an empty slot need not be a slice, and any defect of the stack's own covers it.
    named = {z: error for z, error in lost.items() if stack.even or error is not _MISSING}
    defects = chain(
        gaps.describe(named, stack.grid.spacing_mm[0]),
        gaps.describe_breaks(hu, lost),
        stack.defects,
        unused_files(series.headers),
        _unused_slices(others, chosen),
    )
    return Volume(
        hu,
        stack.grid,
        stack.slice_mm,
        tuple(defects),
        notes,
        images=tuple(slot[0] if slot else None for slot in stack.slots),
        of_a_child=series.study.of_a_child,
        doubts=projection_doubts(hu, lost, stack.slice_mm, series.headers[0].traits),
    )


def _read_image_file(series: Series) -> Volume:
    from appliance.imaging.image_files import read_scan  # nibabel is slow to load.

    hu, grid = read_scan(series.files[0])
    lost, slice_mm = _find_spoilt(hu, list(range(len(hu)))), round(float(grid.spacing_mm[0]), 3)
    gaps.fill(hu, lost)
    defects = (*gaps.describe(lost, slice_mm), *gaps.describe_breaks(hu, lost))
    return Volume(hu, grid, slice_mm, defects, doubts=projection_doubts(hu, lost, slice_mm, Traits()))


def _find_spoilt(hu: Hounsfield, seen: list[int]) -> dict[int, SliceError]:
    """The slices that decoded, and yet do not show their place."""
    garbled = gaps.find_garbled(hu, seen)
    copies = gaps.find_copies(hu, [z for z in seen if z not in garbled])
    return dict.fromkeys(garbled, _GARBLED) | dict.fromkeys(copies, _COPIED)


def _in_separate_parts(stack: Stack) -> bool:
    """Whether its files lie in several folders, and do not make one unbroken stack."""
    folders = {image.pixels.path.parent for slot in stack.slots for image in slot}
    return len(folders) > 1 and not (stack.even and all(stack.slots))


def _decode(
    stack: Stack, decoder: Decoder, on_progress: OnSlice | None
) -> tuple[Hounsfield, dict[int, SliceError]]:
    """The volume, and why each slice that holds nothing usable does not."""
    hu = np.empty(stack.grid.shape_zyx, np.int16)

    def decode_slot(z: int) -> SliceError | None:
        errors = []
        for image in stack.slots[z]:
            try:
                decoder.decode(image, out=hu[z])
            except SliceError as error:
                errors.append(SliceError(*error.args))  # The traceback would keep the file in memory.
            else:
                return None
        return errors[0] if errors else _MISSING

    lost = {}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0)), "decode") as pool:
        # The first goes alone, or every thread would load the same multi-frame file.
        for z, outcome in enumerate(chain([decode_slot(0)], pool.map(decode_slot, range(1, len(hu))))):
            if outcome:
                lost[z] = outcome
            if on_progress:
                on_progress(z + 1, len(hu))
    if len(lost) == len(hu):
        raise UnreadableSeriesError(f"the slices are {lost[0].state}; {lost[0].remedy}")
    return hu, lost | _find_spoilt(hu, [z for z in range(len(hu)) if z not in lost])


def _compare_repeats(
    stack: Stack, hu: Hounsfield, lost: dict[int, SliceError], decoder: Decoder
) -> tuple[str, ...]:
    """Make sure that keeping one image for each position has not shuffled two scans together."""
    differing = set()
    for z, slot in enumerate(stack.slots):
        for image in slot[1:] if z not in lost else ():
            with suppress(SliceError):
                if np.abs(decoder.decode(image) - hu[z]).max() > SAME_PICTURE_HU:
                    differing.add(z)
    if len(differing) > min(FEW_REPEATS, len(hu) // 2):
        raise UnreadableSeriesError(
            f"{len(differing)} positions hold different images that no header tells apart, as if from two "
            "passes or two patients; send each scan as a series of its own"
        )
    return (
        (f"differing images repeat {len(differing)} of the positions; one was used for each",)
        if differing
        else ()
    )


def _unused_slices(others: Sequence[Slice], chosen: Sequence[Slice]) -> Iterator[str]:
    """Slices of another size matter only beyond the stack's ends; within them they show as a gap."""
    heights, stacked = (heights_mm(images, chosen[0].plane) for images in (others, chosen))
    beyond = np.sum(
        (heights < stacked.min() - SAME_POSITION_MM) | (heights > stacked.max() + SAME_POSITION_MM)
    )
    if beyond:
        yield (
            f"another matrix, pixel spacing or orientation kept {beyond} of the slices out; "
            "send one reconstruction as a series of its own"
        )
