"""Whether a series' files prove that it is whole. Without proof, only silence ends a transfer."""

from collections.abc import Sequence

import numpy as np

from appliance.imaging.header import Header
from appliance.imaging.spacing import number_slices
from appliance.imaging.volume import CHEST_MM, FEW_SLICES


def is_proven_whole(headers: Sequence[Header]) -> bool:
    """The proof is a count that the images meet, one archive that holds them all, or one multi-frame file.

    A count that is not met overrules the other two, since an export may be split over several of either.
    """
    stack = [header for header in headers if header.slices]
    heights_mm = {round(image.position_lps[2], 2) for header in stack for image in header.slices}
    if len(heights_mm) < FEW_SLICES or not all(header.whole for header in headers):
        return False
    arrived = _count_files(headers)
    stated = {
        count for header in stack for count in (header.counts.in_series, header.counts.in_concatenation)
    }
    if max(stated) > arrived or min(stated) < 0:
        return False
    if {header.counts.in_series for header in stack} == {arrived}:
        return True
    if _is_one_archive(stack):
        # An export that is split over several archives need not be split by position.
        indices, even = number_slices(np.array(sorted(heights_mm)))
        return bool(even and indices[-1] + 1 == len(indices))
    # What remains proves one acquisition whole, and the widest scanners take a chest in two.
    if max(heights_mm) - min(heights_mm) < CHEST_MM:
        return False
    is_one_image = len(stack) == 1 or {header.counts.in_concatenation for header in stack} == {arrived}
    return is_one_image or _is_one_counted_acquisition(stack)


def _count_files(headers: Sequence[Header]) -> int:
    """A file that came twice counts once, even under a new UID."""
    return len(
        {
            tuple((image.position_lps, image.pass_tags) for image in header.slices) or header.instance_uid
            for header in headers
        }
    )


def _is_one_archive(stack: Sequence[Header]) -> bool:
    """An archive that is still being written has no index or end mark, and gives no slices."""
    sources = [header.slices[0].pixels.source for header in stack]
    return len({source.path for source in sources}) == 1 and sources[0].member is not None


def _is_one_counted_acquisition(stack: Sequence[Header]) -> bool:
    """Of several, nothing says how many more there are."""
    acquisitions = {(header.slices[0].acquisition, header.counts.in_acquisition) for header in stack}
    return [count for _, count in acquisitions] == [_count_files(stack)]
