"""Tells what a file is that is not DICOM, from its name and from the signatures that puremagic knows."""

import re
from enum import Enum, auto
from pathlib import PurePath

from appliance.imaging.outline import MAGIC

#: Enough to reach the signature of a disc image.
SIGNATURE_BYTES = 36_864
#: A file of no known format may hold a whole scan from this size on. One slice is seldom so large.
LEAST_SCAN_BYTES = 4 << 20
IMAGE_FILE_SUFFIXES = (".nii.gz", ".nii", ".nrrd")

#: In the order in which they are tried, each with the suffix that names it.
_OPENED = {".zip": ".zip", ".tar": ".tar", ".gz": ".gz", ".tgz": ".gz", ".bz2": ".bz2", ".xz": ".xz"}
_PACKED = (".7z", ".rar", ".iso", ".zst", ".lz4", ".cab", ".dmg", ".arj", ".lzh", ".zipx", ".z01", ".gpg")
_OTHER_VOLUMES = {".mha", ".mhd", ".nhdr", ".img", ".mnc", ".mgz", ".npy", ".npz", ".mat", ".h5", ".raw"}
#: A saved message may have a scan attached, though it is all text.
_MAIL = {".eml", ".msg", ".mbox"}
_DICOM_SUFFIXES = {".dcm", ".dicom", ".dic", ".ima"}
#: Documents and the parts of a disc's viewer, some of which are zips inside.
_CLUTTER = {".docx", ".xlsx", ".pptx", ".odt", ".ods", ".pdf", ".jar", ".exe", ".dll", ".msi", ".pak", ".db"}
_MEDIA = ("image/", "video/", "audio/", "font/", "application/pdf")
#: That of a signature of three bytes. Shorter ones match by chance.
_LEAST_CONFIDENCE = 0.3


class Format(Enum):
    #: It plainly holds no scan.
    CLUTTER = auto()
    #: An archive or a compressed file of a kind that is opened.
    CONTAINER = auto()
    #: One of a kind that is not.
    PACKED = auto()
    #: NIfTI or NRRD.
    IMAGE_FILE = auto()
    OTHER_VOLUME = auto()
    #: A slice that has lost its signature, or has yet to get it.
    DAMAGED_SLICE = auto()
    UNKNOWN = auto()


def identify(name: str, head: bytes, size: int) -> tuple[Format, str]:
    """The format of a file that starts with `head`, and the usual suffix of that format if it has one."""
    path = PurePath(name.lower())
    if path.suffix in _CLUTTER or path.name.startswith("._"):
        return Format.CLUTTER, ""
    if path.suffix in _MAIL:
        return Format.PACKED, path.suffix
    if path.name.endswith(IMAGE_FILE_SUFFIXES):
        return Format.IMAGE_FILE, ""
    is_text = bool(head) and b"\0" not in head and not MAGIC.startswith(head)
    signatures = {} if is_text else _signatures(head)
    # What the content says goes before what the name says.
    for opened, packed in ((signatures, signatures), ([path.suffix], path.suffixes[-2:])):
        if suffix := next((_OPENED[suffix] for suffix in _OPENED if suffix in opened), None):
            return Format.CONTAINER, suffix
        if suffix := next((suffix for suffix in _PACKED if suffix in packed), None):
            return Format.PACKED, suffix
    if path.suffix in _OTHER_VOLUMES:
        return Format.OTHER_VOLUME, path.suffix
    if is_text or any(media.startswith(_MEDIA) for media in signatures.values()):
        return Format.CLUTTER, ""
    # Slices are numbered; the empty files that mark or lock a folder are not.
    numbered = re.search(r"\d", path.name) and not path.suffix[1:].isalpha()
    if path.suffix in _DICOM_SUFFIXES or (numbered and size < LEAST_SCAN_BYTES):
        return Format.DAMAGED_SLICE, ""
    return Format.UNKNOWN if size >= LEAST_SCAN_BYTES else Format.CLUTTER, ""


def _signatures(head: bytes) -> dict[str, str]:
    """The media type of each format that matches, by its suffix."""
    import puremagic  # It loads its table at once, and a folder of slices needs none of it.

    try:
        matches = puremagic.magic_string(head)
    except puremagic.PureError, ValueError:
        return {}
    return {match.extension: match.mime_type for match in matches if match.confidence >= _LEAST_CONFIDENCE}
