"""The quality gate: what a scan allows us to say about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from appliance.analysis.quality.contrast import BLOOD_HU, OPACIFIED_HU, Contrast
from appliance.analysis.quality.coverage import Coverage
from appliance.domain.result import Verdict
from appliance.imaging.volume import MAX_SLICE_MM, Volume

#: The least trunk attenuation that the literature calls diagnostic is 200 to 211 HU.
DIAGNOSTIC_HU = 200
#: Enhancement over noise below which a small clot drowns.
CLEAR_CONTRAST_TO_NOISE = 5
#: And below which a large one may: with noise added to real scans, emboli are lost under 1.7.
MIN_CONTRAST_TO_NOISE = 2
#: Of the trunk. More of it dark is a broken bolus or a saddle embolus. The training scans have none.
MAX_DARK_SHARE = 0.4
#: A step in the chest wall. In scans without visible breathing it measures up to 2 mm.
BREATHING_MM = 4
#: Thicker slices blur subsegmental arteries.
THIN_SLICE_MM = 1.5
#: Shares of the widest lung section. Real angiograms often end at 30%, inside the lung bases.
CUT_OFF_SHARE = 0.1
MAX_CUT_OFF_SHARE = 0.5
#: Of all lung, on either side of the trunk. The training scans have at least twice this.
MIN_SIDE_SHARE = 0.15
#: Ratios of lossy compression. `docs/quality.md` has the measurements that they rest on.
HEAVY_COMPRESSION, MAX_COMPRESSION = 15, 60


class Severity(IntEnum):
    LIMITS = 0
    BARS_NOT_DETECTED = 1
    #: Nothing that the detector might find could be trusted.
    BARS_SUSPECTED = 2
    NOT_A_CHEST = 3


@dataclass(frozen=True)
class Flaw:
    severity: Severity
    cause: str
    remedy: str = ""
    #: Whether more slices could mend it.
    incomplete: bool = False

    @property
    def reason(self) -> str:
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause


def scale_flaws(symptom: str | None) -> Iterator[Flaw]:
    if symptom:
        cause = f"the pixels contradict their rescale tags, or are no Hounsfield units ({symptom})"
        remedy = "send the scanner's original images, with their Rescale Slope and Intercept"
        yield Flaw(Severity.BARS_SUSPECTED, cause, remedy)


def orientation_flaw(symptom: str) -> Flaw:
    cause = f"the picture contradicts the stated orientation ({symptom}), so left and right are unknown"
    remedy = "check the patient position that was entered at the scanner, and read this scan unaided"
    return Flaw(Severity.BARS_NOT_DETECTED, cause, remedy)


def compression_flaws(ratio: float) -> Iterator[Flaw]:
    if ratio > HEAVY_COMPRESSION:
        severity = Severity.BARS_NOT_DETECTED if ratio > MAX_COMPRESSION else Severity.LIMITS
        remedy = "send the series uncompressed or losslessly compressed, from the scanner"
        yield Flaw(severity, f"heavy lossy compression (about {ratio:.0f}:1)", remedy)


def contrast_flaws(contrast: Contrast | None) -> Iterator[Flaw]:
    if contrast is None or not contrast.in_trunk:
        severity = Severity.BARS_NOT_DETECTED if contrast else Severity.BARS_SUSPECTED
        cause = "the pulmonary trunk was not found, so its contrast is unknown"
        yield Flaw(severity, cause, "send a series of the whole chest, or read this one unaided")
    if contrast is None:
        return
    measured = f"{contrast.lumen_hu} HU in the pulmonary {'trunk' if contrast.in_trunk else 'arteries'}"
    remedy = f"an angiogram needs at least {DIAGNOSTIC_HU} HU, so check the bolus and its timing"
    if contrast.lumen_hu < OPACIFIED_HU:
        yield Flaw(Severity.BARS_SUSPECTED, f"too little or no contrast ({measured})", remedy)
    elif contrast.lumen_hu < DIAGNOSTIC_HU:
        yield Flaw(Severity.BARS_NOT_DETECTED, f"weak contrast ({measured})", remedy)
    if contrast.lumen_hu >= OPACIFIED_HU:
        yield from _lumen_flaws(contrast)


def _lumen_flaws(contrast: Contrast) -> Iterator[Flaw]:
    if contrast.in_trunk and contrast.dark_share > MAX_DARK_SHARE:
        cause = f"{contrast.dark_share:.0%} of the pulmonary trunk is not opacified"
        yield Flaw(Severity.BARS_NOT_DETECTED, cause, "look there for a broken bolus or a saddle embolus")
    enhancement_hu, noisy = contrast.lumen_hu - BLOOD_HU, f"heavy noise ({contrast.noise_hu:.0f} HU)"
    if enhancement_hu < MIN_CONTRAST_TO_NOISE * contrast.noise_hu:
        yield Flaw(Severity.BARS_NOT_DETECTED, noisy, "send a reconstruction with a softer kernel")
    elif enhancement_hu < CLEAR_CONTRAST_TO_NOISE * contrast.noise_hu:
        yield Flaw(Severity.LIMITS, noisy)


def coverage_flaws(coverage: Coverage) -> Iterator[Flaw]:
    remedy = "send a series that covers both lungs"
    for end, share in (("bases", coverage.bases), ("apices", coverage.apices)):
        if share > MAX_CUT_OFF_SHARE:
            cause = f"lung {end} cut off at {share:.0%} of the widest section"
            yield Flaw(Severity.BARS_NOT_DETECTED, cause, remedy, incomplete=True)
        elif share > CUT_OFF_SHARE:
            yield Flaw(Severity.LIMITS, f"lung {end} cut off", incomplete=True)
    if coverage.sides > CUT_OFF_SHARE:
        severity = Severity.BARS_NOT_DETECTED if coverage.sides > MAX_CUT_OFF_SHARE else Severity.LIMITS
        yield Flaw(severity, "lung sides cut off by the field of view", remedy)
    if coverage.lesser_side is not None and coverage.lesser_side < MIN_SIDE_SHARE:
        cause = "one lung is missing from the images or holds no air"
        yield Flaw(Severity.BARS_NOT_DETECTED, cause, f"{remedy}, or read this one unaided")


def motion_flaws(motion_mm: float) -> Iterator[Flaw]:
    if motion_mm >= BREATHING_MM:
        yield Flaw(Severity.LIMITS, f"breathing motion ({motion_mm:.0f} mm)")


def thickness_flaws(slice_mm: float) -> Iterator[Flaw]:
    slice_mm = round(slice_mm, 2)  # Positions are stored with few decimals.
    if slice_mm > MAX_SLICE_MM:
        remedy = f"send a reconstruction of {MAX_SLICE_MM:g} mm or thinner"
        yield Flaw(Severity.BARS_NOT_DETECTED, f"slices are {slice_mm:g} mm thick", remedy)
    elif slice_mm > THIN_SLICE_MM:
        yield Flaw(Severity.LIMITS, f"slices are {slice_mm:g} mm thick: small arteries not assessed")


def volume_flaws(volume: Volume) -> Iterator[Flaw]:
    """Those that the reader has found."""
    yield from (Flaw(Severity.BARS_SUSPECTED, doubt) for doubt in volume.doubts)
    yield from thickness_flaws(volume.slice_mm)
    yield from (Flaw(Severity.BARS_NOT_DETECTED, defect, incomplete=True) for defect in volume.defects)
    if volume.of_a_child:
        cause = "the patient is a child, and the model knows only adults"
        yield Flaw(Severity.BARS_NOT_DETECTED, cause, "read this scan unaided")


def worst(flaws: list[Flaw]) -> Severity:
    return max((flaw.severity for flaw in flaws), default=Severity.LIMITS)


def judge(flaws: list[Flaw], *, found: bool) -> tuple[Verdict, str | None]:
    """The verdict, and its reason where it needs one."""
    severity = worst(flaws)
    if found and severity < Severity.BARS_SUSPECTED:
        return Verdict.SUSPECTED, None
    if severity == Severity.LIMITS:
        return Verdict.NOT_DETECTED, None
    if severity == Severity.NOT_A_CHEST:
        return Verdict.SKIPPED, next(flaw.reason for flaw in flaws if flaw.severity == severity)
    first, *more = (flaw.reason for flaw in flaws if flaw.severity > Severity.LIMITS)
    return Verdict.NOT_ASSESSABLE, ". ".join([first, *(reason[0].upper() + reason[1:] for reason in more)])


def limitations(flaws: list[Flaw], verdict: Verdict) -> list[str]:
    """The flaws that the verdict's reason does not name, on a series that is a candidate at all."""
    if verdict == Verdict.SKIPPED:
        return []
    return [flaw.cause for flaw in flaws if verdict == Verdict.SUSPECTED or flaw.severity == Severity.LIMITS]
