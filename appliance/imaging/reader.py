"""Turns a series into a volume, and says what of it was not seen."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain

import numpy as np

from appliance.domain.identity import is_unique
from appliance.errors import NotCandidateError, UnreadableSeriesError
from appliance.imaging import gaps
from appliance.imaging.header import Header
from appliance.imaging.passes import FEW_REPEATS, choose_pass
from appliance.imaging.pixels import Decoder, Hounsfield, SliceError
from appliance.imaging.series import Series
from appliance.imaging.slices import Slice
from appliance.imaging.stack import SAME_POSITION_MM, Stack, by_position, heights_mm, lay_out, main_plane
from appliance.imaging.volume import Volume

OnSlice = Callable[[int, int], None]

#: Bolus tracking watches one level, with the table still and a few slices at most.
MAX_TRACKING_POSITIONS = 4
#: It takes each about once a second until the bolus comes; a repeated slice is taken twice.
MIN_TRACKING_EXPOSURES = 3
#: Lossy compression moves a pixel by less; a second exposure or another patient moves it by more.
SAME_PICTURE_HU = 40

_MISSING = SliceError("missing")
_GARBLED = SliceError("garbled")


def read_volume(series: Series, on_progress: OnSlice | None = None, decoder: Decoder | None = None) -> Volume:
    """Read a series; `on_progress(done, total)` is called on the caller's thread after each slice."""
    slices, others = main_plane(_candidates(series.headers))
    _refuse_tracking(slices, series.headers)
    decoder = decoder or Decoder()
    chosen, notes = choose_pass(slices, decoder)
    stack = lay_out(chosen)
    if series.headers[0].anonymous and (len(chosen) < len(slices) or _in_separate_parts(stack)):
        raise UnreadableSeriesError(
            "the series holds several passes or parts and no unique UID, so they may be two patients'; "
            "send each scan as a series of its own"
        )
    hu, lost = _decode(stack, decoder, on_progress)
    notes += _compare_repeats(stack, hu, lost, decoder)
    gaps.fill(hu, lost)
    # On an uneven stack an empty slot need not be a slice, and the stack's own defect covers it.
    named = {z: error for z, error in lost.items() if stack.even or error is not _MISSING}
    defects = chain(
        gaps.describe(named, stack.grid.spacing_mm[0]),
        gaps.describe_breaks(hu, lost),
        stack.defects,
        _unused_files(series.headers),
        _unused_slices(others, chosen),
    )
    images = tuple(slot[0] if slot else None for slot in stack.slots)
    return Volume(hu, stack.grid, stack.slice_mm, tuple(defects), notes, images, series.study.of_a_child)


def _candidates(headers: Sequence[Header]) -> list[Slice]:
    if slices := [image for header in headers for image in header.slices]:
        return slices
    if headers[0].unopened:
        raise UnreadableSeriesError(headers[0].unopened)
    if defect := next(_unused_files(headers), None):
        raise UnreadableSeriesError(defect)
    ((refusal, _),) = Counter(header.refusal for header in headers).most_common(1)
    raise NotCandidateError(f"not an angiogram: {refusal}")


def _in_separate_parts(stack: Stack) -> bool:
    """Whether its files lie in several folders, and do not make one unbroken stack."""
    folders = {image.pixels.path.parent for slot in stack.slots for image in slot}
    return len(folders) > 1 and not (stack.even and all(stack.slots))


def _refuse_tracking(slices: Sequence[Slice], headers: Sequence[Header]) -> None:
    positions = len(by_position(slices))
    # A file that was merely sent again is no new exposure.
    exposures = len({(header.instance_uid, image.frame) for header in headers for image in header.slices})
    repeated = exposures >= MIN_TRACKING_EXPOSURES * positions
    if positions <= MAX_TRACKING_POSITIONS and (repeated or headers[0].mentions_tracking):
        raise NotCandidateError("not an angiogram: bolus tracking")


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
    seen = [z for z in range(len(hu)) if z not in lost]
    return hu, lost | dict.fromkeys(gaps.find_garbled(hu, seen), _GARBLED)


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


def _unused_files(headers: Sequence[Header]) -> Iterator[str]:
    arrived = {header.instance_uid for header in headers if header.whole and is_unique(header.instance_uid)}
    unused = Counter(h.denied for h in headers if not (h.key or h.refusal or h.instance_uid in arrived))
    for denial, count in unused.items():
        files = "1 file is" if count == 1 else f"{count} files are"
        if denial:
            yield f"{files} unreadable ({denial}), so slices may be missing; check their permissions"
        else:
            yield f"{files} truncated or damaged, so slices may be missing; send the series again"
    if unplaced := sum(header.unplaced for header in headers if not header.refusal):
        yield (
            f"the position, orientation or pixel spacing is missing from {unplaced} of the images; "
            "send the scanner's original images"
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
