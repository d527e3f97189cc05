"""Whose images these are: what a result must repeat to be filed with them."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache

from pydicom.datadict import keyword_dict

from appliance.domain.identity import Patient
from appliance.imaging.elements import Elements

KEYWORDS = (
    "SpecificCharacterSet",
    "PatientName",
    "PatientID",
    "IssuerOfPatientID",
    "PatientBirthDate",
    "PatientSex",
    "PatientAge",
    "AccessionNumber",
    "ReferringPhysicianName",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "StudyDescription",
    "FrameOfReferenceUID",
)
ADULT_YEARS = 18


@dataclass(frozen=True)
class Study:
    """The values of KEYWORDS as the file has them. They are decoded once a series, not once a slice."""

    values: tuple[bytes, ...] = (b"",) * len(KEYWORDS)

    @classmethod
    def of(cls, file: Elements) -> Study:
        return _shared(tuple(map(file.raw, KEYWORDS)))

    @cached_property
    def text(self) -> dict[str, str]:
        file = Elements(zip(map(keyword_dict.__getitem__, KEYWORDS), self.values, strict=True))
        return {keyword: file.text(keyword) for keyword in KEYWORDS}

    @property
    def patient(self) -> Patient:
        text = self.text
        return Patient(
            name=text["PatientName"],
            id=text["PatientID"],
            issuer=text["IssuerOfPatientID"],
            birth_date=text["PatientBirthDate"],
            sex=text["PatientSex"],
        )

    @property
    def patient_name(self) -> str:
        return self.patient.display_name

    @property
    def scanned_at(self) -> str:
        """By the scanner's clock, as YYYY-MM-DD HH:MM; empty if the date is not valid."""
        stated = self.text["StudyDate"] + self.text["StudyTime"].replace(":", "")[:4].ljust(4, "0")
        try:
            return f"{datetime.strptime(stated, '%Y%m%d%H%M'):%Y-%m-%d %H:%M}"  # noqa: DTZ007
        except ValueError:
            return ""

    @property
    def of_a_child(self) -> bool:
        """Anonymisers write an age of 0, or the scan's date for the birth's, which is not believed."""
        if not self.text["PatientAge"]:
            born, scanned = self.text["PatientBirthDate"], self.text["StudyDate"]
            dated = bool(re.fullmatch(r"\d{8} \d{8}", f"{born} {scanned}"))
            return dated and 0 < (int(scanned) - int(born)) // 10_000 < ADULT_YEARS
        count, unit = self.text["PatientAge"][:-1], self.text["PatientAge"][-1:]
        per_year = {"Y": 1, "M": 12, "W": 52, "D": 365}.get(unit, 0)
        return count.isdecimal() and 0 < int(count) < ADULT_YEARS * per_year


_shared = lru_cache(maxsize=64)(Study)
