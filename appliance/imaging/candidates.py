"""Decides whether a series may be an angiogram, from all its headers and a few of its pictures."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from appliance.domain.identity import is_unique
from appliance.errors import NotCandidateError, UnreadableSeriesError
from appliance.imaging import kinds
from appliance.imaging.header import Header
from appliance.imaging.pixels import Decoder, Hounsfield, SliceError
from appliance.imaging.sections import may_show_lung
from appliance.imaging.series import Series
from appliance.imaging.slices import Slice
from appliance.imaging.stack import by_position
from appliance.imaging.volume import FEW_SLICES, MAX_SLICE_MM

#: Bolus tracking watches one level, with the table still and a few slices at most.
MAX_TRACKING_POSITIONS = 4
#: It takes each about once a second until the bolus comes; a repeated slice is taken twice.
MIN_TRACKING_EXPOSURES = 3
#: Text on a plain ground leaves most of a page at one value, in few shades. A slice has hundreds.
MIN_PAGE_GROUND_SHARE, MAX_PAGE_SHADES = 0.6, 64
SAMPLED_PICTURES = 5


def candidate_slices(series: Series, decoder: Decoder) -> list[Slice]:
    """The slices that may be an angiogram's. If there are none, it raises an error that says why."""
    headers = series.headers
    if series.unusable:
        raise UnreadableSeriesError(series.unusable)
    if slices := [image for header in headers for image in header.slices]:
        if headers[0].traits.derived and _are_pages(slices, decoder):
            raise _skipped(kinds.PAGE.what)
        if _is_bolus_tracking(slices, headers[0].traits):
            raise _skipped(kinds.BOLUS_TRACKING.what)
        if len(slices) == 1 and headers[0].traits.described_as == kinds.BOLUS_TRACKING:
            # One slice cannot be analysed. A description proves nothing, so its study is not left in silence.
            raise _skipped(kinds.BOLUS_TRACKING.what, shows_chest=True)
        return slices
    if defect := next(unused_files(headers), None):
        raise UnreadableSeriesError(defect)
    ((refusal, count),) = Counter(header.refusal for header in headers if header.refusal).most_common(1)
    if refusal == kinds.PAGE and count >= FEW_SLICES and headers[0].traits.rescaled:
        raise UnreadableSeriesError(
            f"{count} images are marked as screen captures or do not say where they lie, but may be slices; "
            "send the scanner's original images"
        )
    if refusal in (kinds.PAGE, kinds.LOCALIZER) and count >= FEW_SLICES:
        # So many may be pictures of an angiogram's slices, or the slices under a wrong tag.
        raise _skipped(refusal.what, shows_chest=True)
    renderings = [image for header in headers for image in header.renderings]
    raise _skipped(refusal.what, shows_chest=refusal.is_rendering and _may_show_chest(renderings, decoder))


def unused_files(headers: Sequence[Header]) -> Iterator[str]:
    """One sentence for each cause that kept files of a series, or images in them, out of its stack."""
    yield from dict.fromkeys(header.unopened for header in headers if header.unopened)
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


def _skipped(what: str, *, shows_chest: bool = False) -> NotCandidateError:
    return NotCandidateError(f"not an angiogram: {what}", shows_chest=shows_chest)


def _is_bolus_tracking(slices: Sequence[Slice], traits: kinds.Traits) -> bool:
    positions = len(by_position(slices))
    if positions > MAX_TRACKING_POSITIONS:
        return False
    # A file that was merely sent again is no new exposure.
    exposures = len({(image.pixels.instance_uid, image.frame) for image in slices})
    is_locator = positions == 1 and (slices[0].thickness_mm or 0) > MAX_SLICE_MM
    return exposures >= MIN_TRACKING_EXPOSURES * positions or is_locator or traits.still_table


def _are_pages(slices: Sequence[Slice], decoder: Decoder) -> bool:
    """Some scanners give their summary pages a position, and an Image Type that slices have too."""
    if len(slices) >= FEW_SLICES:
        return False
    if all(image.pixels.bits_allocated in (0, 8) for image in slices):
        return len(by_position(slices)) <= MAX_TRACKING_POSITIONS
    try:
        return all(
            _is_page(decoder.decode(replace(image, rescale=(1, 0)))) for image in _sample(slices, decoder)
        )
    except SliceError:
        return False


def _is_page(picture: Hounsfield) -> bool:
    _, counts = np.unique(picture, return_counts=True)
    return bool(1 < len(counts) <= MAX_PAGE_SHADES and counts.max() >= MIN_PAGE_GROUND_SHARE * picture.size)


def _may_show_chest(renderings: Sequence[Slice], decoder: Decoder) -> bool:
    """True unless the pictures show that it is another body part."""
    with suppress(SliceError):
        sample = _sample(renderings, decoder)
        return not sample or any(may_show_lung(decoder.decode(s), s.plane.spacing_yx_mm) for s in sample)
    return True


def _sample(images: Sequence[Slice], decoder: Decoder) -> list[Slice]:
    """A few of the images, spread evenly in space."""
    if not images:
        return []
    places = by_position(images)
    middles = (np.arange(SAMPLED_PICTURES) + 0.5) * len(places) / SAMPLED_PICTURES
    sample = [places[index][0] for index in np.unique(middles.astype(int))]
    decoder.expect(sample)
    return sample
