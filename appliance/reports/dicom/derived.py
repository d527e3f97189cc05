"""Where a result's objects are filed, and by whom they say they were made."""

import re
from importlib.metadata import version
from typing import Any

from highdicom import AlgorithmIdentificationSequence, ContributingEquipment
from pydicom import Dataset, config
from pydicom.charset import python_encoding
from pydicom.datadict import dictionary_VR
from pydicom.sr.codedict import codes
from pydicom.uid import UID, generate_uid
from pydicom.valuerep import DA, TM, validate_value

from appliance.domain.identity import is_unique
from appliance.domain.result import Result
from appliance.imaging.kinds import MANUFACTURER
from appliance.imaging.series import Series

#: After any series that a scanner makes.
SERIES_NUMBERS = {"key images": 9901, "seg": 9902, "sr": 9903}
UTF_8 = "ISO_IR 192"
_LONGEST = {"SH": 16, "LO": 64, "PN": 64}


def derive_uid(*parts: str) -> UID:
    return generate_uid(entropy_srcs=["/".join((MANUFACTURER, *parts))])


def is_usable(uid: str) -> bool:
    return is_unique(uid) and UID(uid, config.IGNORE).is_valid


def without_character_set(dataset: Dataset) -> Dataset:
    """highdicom refuses some valid ones. `DerivedObjects.finish` puts the source's back."""
    return Dataset({element.tag: element for element in dataset if element.keyword != "SpecificCharacterSet"})


class DerivedObjects:
    """What the key images, the SEG and the SR of one result share: the study, the UIDs and the equipment."""

    def __init__(self, series: Series, result: Result) -> None:
        self.series, self.result = series, result
        self.study = self._study()
        self.series_uid = self.kept(series.series_uid, "series")

    def kept(self, uid: str, *role: str) -> str:
        """The source's UID, or one of our own in place of one that cannot be used."""
        return uid if is_usable(uid) else derive_uid(self.series.key, *role)

    def uid(self, kind: str, number: int = 0, result_id: str | None = None) -> UID:
        """Of an object, or with no number of its series. It is the same however often it is written."""
        return derive_uid(result_id or self.result.id, kind, str(number))

    def arguments(self, kind: str, number: int = 1) -> dict[str, Any]:
        """Those that every highdicom constructor takes."""
        made = self.result.finished_at.astimezone()
        correction = "CORRECTED " * bool(self.result.replaces)
        verdict = self.result.verdict.replace("_", " ")
        return {
            "series_instance_uid": self.uid(kind),
            "series_number": SERIES_NUMBERS[kind],
            "sop_instance_uid": self.uid(kind, number),
            "instance_number": number,
            "series_description": f"{MANUFACTURER} {correction}{verdict}: {kind} (research)",
            "series_date": made.date(),
            "series_time": made.time(),
            "manufacturer": MANUFACTURER,
            "manufacturer_model_name": self.model,
            "software_versions": version("clotwatch"),
            "device_serial_number": self.result.model_version or "none",
            "contributing_equipment": [self._equipment()],
        }

    def finish(self, dataset: Dataset) -> Dataset:
        """Give it the patient and the study exactly, and the time of the result, not of its writing."""
        dataset.update(self.study)
        if dataset.Modality != "SEG":
            del dataset.FrameOfReferenceUID
        images = (image for header in self.series.headers for image in header.slices)
        if dataset.Modality != "SR" and any(image.pixels.lossy_ratio for image in images):
            dataset.LossyImageCompression = "01"  # What is derived from it says so too (PS3.3 C.8.20.2.2).
        made = self.result.finished_at.astimezone()
        dataset.ContentDate = dataset.InstanceCreationDate = DA(made.date())
        dataset.ContentTime = dataset.InstanceCreationTime = TM(made.time())
        return dataset

    @property
    def model(self) -> str:
        return re.sub(r"[^A-Za-z0-9 .-]", "_", self.result.model)[:64]

    @property
    def device_uid(self) -> UID:
        """IHE AI Results asks for one that changes with the weights."""
        return derive_uid("device", self.result.model_version)

    @property
    def algorithm(self) -> AlgorithmIdentificationSequence:
        family = codes.DCM.ArtificialIntelligence
        return AlgorithmIdentificationSequence(MANUFACTURER, family, self.algorithm_version)

    @property
    def algorithm_version(self) -> str:
        """The release, the model and its version, in the 64 characters that DICOM allows."""
        return f"{version('clotwatch')} {self.model[:32]} {self.result.model_version}"[:64].strip()

    def _equipment(self) -> ContributingEquipment:
        equipment = ContributingEquipment(
            manufacturer=MANUFACTURER,
            purpose_of_reference=codes.DCM.ProcessingEquipment,
            manufacturer_model_name=self.model,
            software_versions=[version("clotwatch"), self.result.model_version or "none"],
            contribution_description=self.result.notice,
        )
        equipment.DeviceUID = self.device_uid
        return equipment

    def _study(self) -> Dataset:
        text = self.series.study.text | {"AccessionNumber": self.result.accession}
        study = Dataset()
        character_sets = text.pop("SpecificCharacterSet").split("\\")
        if not "".join(text.values()).isascii():
            # A PACS may compare names byte by byte, so the source's encoding is kept where it is sound.
            sound = all(name in python_encoding for name in character_sets) and "\ufffd" not in str(text)
            study.SpecificCharacterSet = character_sets if sound and any(character_sets) else UTF_8
        study.FrameOfReferenceUID = self.kept(text.pop("FrameOfReferenceUID"), "frame of reference")
        # Even a malformed study UID is the only way into the study.
        unique = is_unique(self.series.study_uid)
        study.StudyInstanceUID = self.series.study_uid if unique else derive_uid(self.series.key, "study")
        for keyword, value in text.items():
            setattr(study, keyword, _valid(keyword, value))
        return study


def _valid(keyword: str, value: str) -> str:
    """The value, made to fit; or empty, if it is no date, time, age or sex."""
    kind = dictionary_VR(keyword)
    if kind in _LONGEST:
        # Identifiers stay whole, even too long: cut short, they could be someone else's.
        return value.replace("\\", "/")[
            : _LONGEST[kind] if keyword in ("StudyID", "StudyDescription") else None
        ]
    try:
        validate_value(kind, value, config.RAISE)
        {"DA": DA, "TM": TM}.get(kind, str)(value)
    except ValueError:
        return ""
    return "" if keyword == "PatientSex" and value not in ("M", "F", "O") else value
