"""Tells from coded tags what can be no angiogram. In doubt an image is kept: a skipped scan alerts nobody.

Free text never refuses an image. "Vue axiale" holds the letters of a virtual unenhanced series, and
diagnostic series bear names such as "PE Test Bolus".
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from pydicom import config, uid

from appliance.imaging.elements import Elements, MalformedError

MANUFACTURER = "Clotwatch"


@dataclass(frozen=True, slots=True)
class Refusal:
    #: What the image or the file is.
    what: str
    #: Whether it was made from a scan's slices, so that it shows which body part was scanned.
    is_rendering: bool = False


LOCALIZER = Refusal("a localizer")
PAGE = Refusal("a dose report, an exam summary or another screen capture")
BOLUS_TRACKING = Refusal("bolus tracking")
REFORMAT = Refusal("a coronal or sagittal reformat", is_rendering=True)
PROJECTION = Refusal("a MIP or another projection", is_rendering=True)
NON_CONTRAST = Refusal("a virtual non-contrast series", is_rendering=True)
MATERIAL_MAP = Refusal("an iodine map or another material map", is_rendering=True)

_CT_CLASSES = {uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage}
#: Converters and anonymisers put the others, which name no modality, on true CT slices.
_CT_MODALITIES = ("CT", "CTA", "", "OT", "SC")
#: Whole values of Image Type, so that "LOW DOSE" is no dose report.
_PAGE_VALUES = re.compile(r"SCREEN([ _]?(SAVE|SHOT|CAPTURE))?|DOSE([ _]?(INFO|REPORT))?|(CT_SOM\d )?PROT")
#: Words within a value, since Siemens writes such as "CT_SOM5 MIP".
_TERMS = {
    LOCALIZER: {"LOCALIZER", "SCOUT", "TOPOGRAM", "SURVIEW"},
    PROJECTION: {"MIP", "MINIP", "MAXIMUM", "MINIMUM", "MAX_IP", "MIN_IP", "VRT", "VOLUME_RENDER"},
    NON_CONTRAST: {"VNC", "VUE", "MAT_REMOVED"},
    MATERIAL_MAP: {"IODINE", "PBV", "MAT_SPECIFIC", "MAT_FRACTIONAL", "EFF_ATOMIC_NUM", "ELECTRON_DENSITY"},
}
#: Maximum and minimum intensity projection, in Derivation Code Sequence.
_PROJECTION_CODES = ("113078", "113079")
_MATERIAL_UNITS = re.compile(r"MGML|Z_EFF|EDW?|PCT|.*G/(ML|CM3|CC)", re.IGNORECASE)
_DESCRIPTIONS = {
    PROJECTION: re.compile(r"\b(MIP|MINIP|VRT)\b"),
    NON_CONTRAST: re.compile(r"\b(VNC|VUE(?! AX)|VIRTUAL NON)\b"),
    MATERIAL_MAP: re.compile(r"\b(IODINE (MAP|OVERLAY|DENSITY|WATER|NO WATER)|PBV)\b"),
    BOLUS_TRACKING: re.compile(r"MONITORING|LOCATOR|TRACKER|SMART ?PREP|SURE ?START"),
}
#: Those of GE, Siemens, Canon and Philips.
_SHARP_KERNEL = re.compile(r"LUNG|BONE|EDGE|[BI][A-Z]?[5-9]\d|FC[358]\d|Y[A-D]\b|L\b")
#: In Acquisition Type, Scan Options or Image Type.
_STILL_TABLE = re.compile(r"\b(STATIONARY|CINE|DYN|DYNAMIC|LOCATOR|TRACKER|SMART ?PREP|MONITORING)\b")


@dataclass(frozen=True, slots=True)
class Traits:
    """What a file says of its series that ranks it, or adds to other evidence, but refuses nothing alone."""

    #: Whether it was computed from other images.
    derived: bool = False
    #: Whether its kernel is one for lung or bone, under which noise drowns small clots.
    sharp: bool = False
    #: Whether coded tags say that the table stood still, as it does in bolus tracking.
    still_table: bool = False
    #: Whether its pixels are grey values with a rescale, as a slice's are and a screenshot's are not.
    rescaled: bool = False
    #: What its description calls it, if that is something other than an angiogram.
    described_as: Refusal | None = None

    @staticmethod
    def of(file: Elements) -> Traits:
        keywords = ("ImageType", "ConvolutionKernel", "SeriesDescription", "AcquisitionType", "ScanOptions")
        rescaled = file.word("BitsAllocated") == 16 and bool(file.raw("RescaleIntercept"))
        return _traits(rescaled, *(file.code(keyword).upper() for keyword in keywords))


@lru_cache(maxsize=64)
def _traits(rescaled: bool, image_type: str, kernel: str, description: str, *modes: str) -> Traits:
    words = " ".join(re.findall(r"[A-Z]+", description))
    return Traits(
        derived=is_derived(image_type),
        sharp=is_sharp(kernel),
        rescaled=rescaled,
        still_table=bool(_STILL_TABLE.search(" ".join((image_type, *modes)))),
        described_as=next((kind for kind, pattern in _DESCRIPTIONS.items() if pattern.search(words)), None),
    )


def is_derived(image_type: str) -> bool:
    return "DERIVED" in image_type or "SECONDARY" in image_type


def is_sharp(kernel: str) -> bool:
    return bool(_SHARP_KERNEL.match(kernel.upper()))


def sop_class(file: Elements) -> str:
    return file.code("SOPClassUID") or file.code("MediaStorageSOPClassUID")


def object_refusal(file: Elements) -> Refusal | None:
    """What the file is, if it is not one that holds CT slices."""
    kind, modality = sop_class(file), file.code("Modality").upper()
    if kind in _CT_CLASSES or (not kind and modality in _CT_MODALITIES):
        return None
    if file.code("Manufacturer").casefold().startswith(MANUFACTURER.casefold()):
        return Refusal(f"{MANUFACTURER}'s own output")
    if modality == "SR" or kind == uid.XRayRadiationDoseSRStorage:
        return Refusal("a dose report or another structured report")
    if modality not in _CT_MODALITIES:
        return Refusal(f"another modality ({modality[:16]})")
    # Converters file true slices under other classes. A file without an image's tags may be one cut short.
    name = uid.UID(kind, config.IGNORE).name
    if file.raw("Rows") or "Image Storage" in name:
        return None
    return Refusal(f"an object without images ({name[:64]})")


def image_refusal(image: Elements) -> Refusal | None:
    """What an image is, if it is not a plain slice in Hounsfield units."""
    image_type = (image.code("FrameType") or image.code("ImageType")).upper()
    if refusal := _coded_as(image_type, image.code("VolumeBasedCalculationTechnique")):
        return refusal
    if is_derived(image_type) and _is_coded_as_projection(image):
        return PROJECTION
    if _MATERIAL_UNITS.fullmatch(image.code("RescaleType")):
        return MATERIAL_MAP
    # A picture of a screen has no place in the patient. An original slice without one has lost it.
    is_secondary = "SECONDARY" in image_type or sop_class(image) not in (*_CT_CLASSES, "")
    return PAGE if is_secondary and not image.raw("ImagePositionPatient") else None


def _is_coded_as_projection(image: Elements) -> bool:
    try:
        return any(
            step.code("CodeValue") in _PROJECTION_CODES for step in image.sequence("DerivationCodeSequence")
        )
    except MalformedError:
        return False


@lru_cache(maxsize=64)
def _coded_as(image_type: str, technique: str) -> Refusal | None:
    if any(_PAGE_VALUES.fullmatch(value.strip()) for value in image_type.split("\\")):
        return PAGE
    words = set(re.findall(r"\w+", f"{image_type} {technique}"))
    return next((kind for kind, terms in _TERMS.items() if words & terms), None)
