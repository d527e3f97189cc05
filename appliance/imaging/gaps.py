"""Finds, fills and names the slices of a volume that were not seen."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from hashlib import blake2b

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from appliance.imaging.grid import Floats
from appliance.imaging.pixels import Hounsfield, SliceError

#: How far a slice may lie from its neighbours' median, on average, beyond three times what is usual for its
#: series. In 14 real series of 0.8 to 5 mm no slice passed 5 HU; a slice that is half zeros passes 100.
#: The same limit holds for the step from one slice to the next, which there never passed twice the usual.
MAX_DEPARTURE_HU = 50
MAX_NAMED_RUNS = 4
#: Noise alone gives a slice more shades than this.
_LEAST_NOISY_SHADES = 32


def find_garbled(hu: Hounsfield, seen: list[int]) -> list[int]:
    """The slices that look nothing like those around them.

    Raw pixels and most JPEG streams carry no checksum, so a block of zeros in a file decodes without error.
    """
    if len(seen) < 5:
        return []
    samples = _sample(hu)[seen]
    windows = sliding_window_view(np.pad(samples, [(2, 2), (0, 0), (0, 0)], "reflect"), 5, axis=0)
    departures = np.abs(samples - np.sort(windows)[..., 2]).mean(axis=(1, 2))
    return [seen[index] for index in _outliers(departures)]


def find_copies(hu: Hounsfield, seen: list[int]) -> list[int]:
    """The slices whose picture is that of another slice, pixel for pixel, which noise never allows.

    A picture without noise is no copy: exporters add blank ones beyond the patient.
    """
    alike: dict[bytes, list[int]] = defaultdict(list)
    samples = _sample(hu)
    for z in seen:
        alike[samples[z].tobytes()].append(z)
    copies, originals = [], set()
    for z in sorted(z for group in alike.values() if len(group) > 1 for z in group):
        if (checksum := blake2b(hu[z].data).digest()) not in originals:
            originals.add(checksum)
        elif len(np.unique(samples[z])) >= _LEAST_NOISY_SHADES:
            copies.append(z)
    return copies


def describe_breaks(hu: Hounsfield, lost: Collection[int]) -> list[str]:
    """One sentence if the picture changes abruptly between two neighbouring slices.

    Three or more garbled slices in a row vouch for one another in `find_garbled`; only their edges show.
    """
    below = np.array([z for z in range(len(hu) - 1) if z not in lost and z + 1 not in lost], int)
    samples = _sample(hu)
    breaks = below[_outliers(np.abs(samples[below + 1] - samples[below]).mean(axis=(1, 2)))]
    return [
        f"slice {z + 2} does not continue slice {z + 1}, so some slices are blank, garbled or another "
        "scan's; send the series again"
        for z in breaks[:1]
    ]


def _sample(hu: Hounsfield) -> Hounsfield:
    stride = max(min(hu.shape[1:]) // 32, 1)
    return hu[:, ::stride, ::stride]


def _outliers(departures_hu: Floats) -> list[int]:
    usual_hu = np.median(departures_hu) if len(departures_hu) else 0
    return [int(index) for index in np.flatnonzero(departures_hu > MAX_DEPARTURE_HU + 3 * usual_hu)]


def fill(hu: Hounsfield, lost: Collection[int]) -> None:
    """Repeat the nearest slice into each lost one. A blend of artery and lung would be as grey as clot."""
    seen = np.setdiff1d(np.arange(len(hu)), list(lost))
    for z in lost:
        hu[z] = hu[seen[np.abs(seen - z).argmin()]]


def describe(lost: Mapping[int, SliceError], step_mm: float) -> list[str]:
    """One sentence for each cause, with slices counted from 1 at the foot end."""
    causes = defaultdict(list)
    for z, error in sorted(lost.items()):
        causes[error.state, error.remedy].append(z + 1)
    return [
        f"{_name(numbers)} {state} ({len(numbers) * step_mm:.4g} mm); {remedy}"
        for (state, remedy), numbers in causes.items()
    ]


def _name(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"slice {numbers[0]} is"
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    if len(runs) > MAX_NAMED_RUNS:
        return f"{len(numbers)} slices from {numbers[0]} to {numbers[-1]} are"
    return (
        f"slices {', '.join(f'{run[0]} to {run[-1]}' if len(run) > 1 else str(run[0]) for run in runs)} are"
    )
