"""What grouping and stacking need to know about one file."""

from dataclasses import dataclass
from pathlib import Path

import pydicom
from pydicom.errors import InvalidDicomError

PHANTOM_MODEL = "Clotwatch phantom"


@dataclass(frozen=True)
class Header:
    path: Path
    whole: bool
    study_uid: str
    series_uid: str
    frame_of_reference: str
    accession: str
    phantom: bool


def read_header(path: Path) -> Header | None:
    if not path.is_file():
        return None
    try:
        ds = pydicom.dcmread(path, stop_before_pixels=True)
    except InvalidDicomError:
        return None
    keywords = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "AccessionNumber")
    study, series, frame, accession = (str(ds.get(keyword, "")) for keyword in keywords)
    return Header(
        path, True, study, series, frame, accession, ds.get("ManufacturerModelName") == PHANTOM_MODEL
    )
