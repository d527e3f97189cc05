"""Key images as Secondary Capture, which every PACS shows."""

import numpy as np
from highdicom.sc import SCImage
from PIL import Image
from pydicom import Dataset

from appliance.reports.dicom.derived import DerivedObjects


def make_capture(derived: DerivedObjects, page: Image.Image, number: int) -> Dataset:
    capture = SCImage(
        pixel_array=np.asarray(page),
        photometric_interpretation="RGB",
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=derived.study.StudyInstanceUID,
        **derived.arguments("key images", number),
    )
    capture.PatientOrientation = []  # A page holds several planes.
    capture.BurnedInAnnotation = "NO"
    capture.BodyPartExamined = "CHEST"
    capture.ImageComments = derived.result.notice
    return derived.finish(capture)
