"""Five tiny scans, each of which can come under any of five identities, and an analyser that knows them."""

from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from pydicom import dcmread

from appliance.domain.result import Quality, Verdict, result_for
from appliance.imaging.pixels import Decoder, SliceError
from appliance.intake.images import place_of
from appliance.service.jobs import Outcome
from tests.appliance.service.kit import FINDING, write_tiny

WHOLE = tuple(range(10))
#: The slice that shows the clot or the artefact, and one that lies off the axis and spoils its series.
TELLING, STRAY = 0, 10
#: Fewer slices do not cover the lungs. From here up to all but one, the stack merely ends inside lung.
ENOUGH = 7
IDENTITIES = ("first", "renamed", "other ID", "other accession", "other study")
_ROOT = "1.2.826.123456789"


@dataclass(frozen=True)
class Scan:
    number: int
    study: int
    series: int
    #: An artefact looks like a clot until the whole series is seen.
    shows: str

    def under(self, identity):
        """Its name, patient ID, accession number and study UID."""
        moved = identity == "other study"
        return (
            f"DOE^P{self.study}{'^J' * (identity == 'renamed')}{'^K' * moved}",
            f"ID{self.study}{'B' * (identity == 'other ID')}{'C' * moved}",
            f"A{self.study}{'B' * (identity == 'other accession')}{'C' * moved}",
            f"{_ROOT}.1.{self.study}{'.1' * moved}",
        )


CLOT, SIBLING = Scan(1, 1, 1, "clot"), Scan(2, 1, 2, "nothing")
#: Another patient's, who shares a series UID and every slice position with `CLOT`.
STRANGER, ARTEFACT = Scan(3, 2, 1, "nothing"), Scan(4, 2, 3, "artefact")
REFORMAT = Scan(5, 1, 4, "no angiogram")
SCANS = (CLOT, SIBLING, STRANGER, ARTEFACT, REFORMAT)


@cache
def _template():
    with TemporaryDirectory() as folder:
        return write_tiny(Path(folder))[0].read_bytes()


@cache
def content(scan, identity, index):
    image, encoded = dcmread(BytesIO(_template())), BytesIO()
    image.PatientName, image.PatientID, image.AccessionNumber, image.StudyInstanceUID = scan.under(identity)
    image.SeriesInstanceUID = f"{_ROOT}.2.{scan.series}"
    image.SeriesNumber = scan.series
    image.SOPInstanceUID = f"{_ROOT}.3.{scan.number}.{index}"
    image.InstanceNumber, image.StationName = index + 1, "CT1"
    image.ImagePositionPatient = [5 * (index == STRAY), 0, index]
    image.PixelData = bytes([scan.number, index]) * (len(image.PixelData) // 2)
    image.save_as(encoded)
    return encoded.getvalue()


def recognise(header):
    """The scan that a file belongs to, and which slice it is."""
    number, index = map(int, header.instance_uid.split(".")[-2:])
    return SCANS[number - 1], index


def analyse(series):
    """As the pipeline does, it reads the files as they are now, not as they were listed."""
    scan, _ = recognise(series.headers[0])
    read = {recognise(header)[1]: header.slices[0] for header in series.headers if _is_readable(header)}
    whole, made = read.keys() == set(WHOLE), {"model": "tiny", "backend": "cpu"}
    if not read or STRAY in read:
        unreadable = {"reason": "the slices cannot be read", "quality": Quality(incomplete=True)}
        return Outcome(result_for(series, Verdict.NOT_ASSESSABLE, **unreadable, **made))
    if scan is REFORMAT:
        return Outcome(result_for(series, Verdict.SKIPPED, quality=Quality(shows_chest=whole), **made))
    if TELLING in read and (scan.shows == "clot" or (scan.shows == "artefact" and not whole)):
        verdict, made["findings"] = Verdict.SUSPECTED, (FINDING,)
    elif len(read) >= ENOUGH:
        verdict = Verdict.NOT_DETECTED
    else:
        verdict, made["reason"] = Verdict.NOT_ASSESSABLE, "too little of the lungs is seen"
    limitations = () if whole else (f"it shows {len(read)} slices",)
    result = result_for(
        series, verdict, quality=Quality(incomplete=not whole), limitations=limitations, **made
    )
    return Outcome(result, b"outlines", frozenset(map(place_of, read.values())))


def _is_readable(header):
    try:
        Decoder().load(header.slices[0].pixels)
    except SliceError:
        return False
    return True
