"""Tells from a header what can be no angiogram. In doubt an image is kept: a skipped scan alerts nobody.

Protocol names are never read, because a diagnostic series often bears one such as "PE Test Bolus".
"""

import re

from pydicom import uid

from appliance.imaging.elements import Elements

MANUFACTURER = "Clotwatch"
#: Thinner slices are no slab, even if their description mentions the MIPs that are made from them.
MIN_SLAB_MM = 4.0

_SCREEN_CAPTURE = "a dose report or another screen capture"
_CT_CLASSES = {uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage}
_LOCALIZER = {"LOCALIZER", "SCOUT", "TOPOGRAM", "SURVIEW"}
_SCREEN = {"SCREEN", "DOSE", "PROT"}
_PROJECTION = {"MIP", "MINIP", "MAXIMUM", "MINIMUM", "MAX_IP", "MIN_IP", "VRT", "VOLUME_RENDER"}
_NO_CONTRAST = {"VNC", "VUE", "MAT_REMOVED"}
_MATERIAL = {"IODINE", "PBV", "MAT_SPECIFIC", "MAT_FRACTIONAL", "EFF_ATOMIC_NUM", "ELECTRON_DENSITY"}
_MATERIAL_UNITS = re.compile(r"MGML|Z_EFF|EDW?|PCT|.*G/(ML|CM3|CC)", re.IGNORECASE)
_SAYS_MATERIAL = re.compile(r"IODINE (MAP|OVERLAY|DENSITY|WATER|NO WATER)")
#: Those of GE, Siemens, Canon and Philips.
_SHARP_KERNEL = re.compile(r"LUNG|BONE|EDGE|[BI][A-Z]?[5-9]\d|FC[358]\d|Y[A-D]\b|L\b")
_SAYS_TRACKING = re.compile(r"MONITOR|TRACK|LOCATOR|SMART ?PREP|SURE ?START|BOLUS")


def sop_class(file: Elements) -> str:
    return file.code("SOPClassUID") or file.code("MediaStorageSOPClassUID")


def object_refusal(file: Elements) -> str | None:
    """What the file is, if it is not one that holds CT slices."""
    kind, modality = sop_class(file), file.code("Modality")
    if modality in ("CT", "") and (kind in _CT_CLASSES or not kind):
        return None
    if file.code("Manufacturer").casefold().startswith(MANUFACTURER.casefold()) and kind not in _CT_CLASSES:
        return f"{MANUFACTURER}'s own output"
    if modality == "SR" or kind == uid.XRayRadiationDoseSRStorage:
        return "a dose report or another structured report"
    if modality not in ("CT", ""):
        return f"another modality ({modality[:16]})"
    # Converters file true slices under other classes; a picture of a screen has no place in the patient.
    return None if file.raw("ImagePositionPatient") else _SCREEN_CAPTURE


def image_refusal(image: Elements) -> str | None:
    """What a CT image is, if it is not a plain slice in Hounsfield units."""
    image_type = image.code("FrameType") or image.code("ImageType")
    terms = set(re.findall(r"\w+", f"{image_type} {image.code('VolumeBasedCalculationTechnique')}".upper()))
    description = _description(image)
    words = set(description.split())
    if "DERIVED" in terms:
        terms |= words & (_PROJECTION | _MATERIAL)
    if terms & _LOCALIZER:
        return "a localizer"
    if terms & _SCREEN or ("SECONDARY" in terms and not image.raw("ImagePositionPatient")):
        return _SCREEN_CAPTURE
    if terms & _PROJECTION or ("MIP" in words and (image.number("SliceThickness") or 0) >= MIN_SLAB_MM):
        return "a MIP or another projection"
    if (terms | words) & _NO_CONTRAST or "VIRTUAL NON" in description:
        return "a virtual non-contrast series"
    if terms & _MATERIAL or _SAYS_MATERIAL.search(description) or _in_material_units(image):
        return "an iodine map or another material map"
    # Some scanners make their primary axial series by MPR, and send no other.
    if "REFORMATTED" in terms or {"MPR", "SECONDARY"} <= terms:
        return "a reformat"
    return None


def mentions_tracking(file: Elements) -> bool:
    return bool(_SAYS_TRACKING.search(_description(file)))


def is_sharp(file: Elements) -> bool:
    return bool(_SHARP_KERNEL.match(file.code("ConvolutionKernel").upper()))


def _in_material_units(image: Elements) -> bool:
    return bool(_MATERIAL_UNITS.fullmatch(image.code("RescaleType")))


def _description(file: Elements) -> str:
    return " ".join(re.findall(r"[A-Z]+", file.code("SeriesDescription").upper()))
