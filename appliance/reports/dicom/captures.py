"""Key images as Secondary Capture, which every PACS shows."""

import numpy as np
from highdicom.sc import SCImage
from PIL import Image
from pydicom import Dataset

from appliance.reports.dicom.filing import Filing


def make_capture(filing: Filing, page: Image.Image, number: int) -> Dataset:
    capture = SCImage(
        pixel_array=np.asarray(page),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=filing.study.StudyInstanceUID,
        **filing.arguments("key images", number),
    )
    capture.PatientOrientation = []  # A page holds several planes.
    capture.BurnedInAnnotation = "NO"
    capture.BodyPartExamined = "CHEST"
    capture.ImageComments = filing.result.notice
    return filing.finish(capture)
