"""The verdict and its findings as a TID 1500 Measurement Report."""

from collections.abc import Iterator

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import Comprehensive3DSRStorage, SegmentationStorage

from appliance.domain.result import Finding
from appliance.imaging.kinds import MANUFACTURER
from appliance.reports import wording
from appliance.reports.dicom.filing import Filing, without_character_set
from appliance.reports.dicom.seg import EMBOLUS, PULMONARY_ARTERY

#: DICOM has no codes for our verdicts and levels.
SCHEME = "99CLOTWATCH"
PROBABILITY = Code("122157", "DCM", "Probability")
VOLUME = Code("118565006", "SCT", "Volume")
MILLILITRE = Code("mL", "UCUM", "milliliter")
CT_OF_THE_CHEST = Code("169069000", "SCT", "CT of chest")
_SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}


def make_sr(filing: Filing, evidence: list[Dataset]) -> Dataset:
    """The first of the evidence names the patient and study. Findings are listed if the last is their SEG."""
    outlined = filing.result.findings if evidence[-1].SOPClassUID == SegmentationStorage else ()
    device = sr.DeviceObserverIdentifyingAttributes(
        uid=filing.device_uid, manufacturer_name=MANUFACTURER, model_name=filing.model
    )
    report = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=CT_OF_THE_CHEST,
        imaging_measurements=[
            _verdict(filing),
            *(_finding(filing, *each) for each in enumerate(outlined, 1)),
        ],
    )
    document = sr.Comprehensive3DSR(
        evidence=[without_character_set(evidence[0]), *evidence[1:]],
        content=report,
        is_complete=True,
        previous_versions=list(_predecessor(filing)) or None,
        **filing.arguments("sr"),
    )
    return filing.finish(document)


def _verdict(filing: Filing) -> sr.MeasurementsAndQualitativeEvaluations:
    result = filing.result
    verdict = Code(result.verdict.upper(), SCHEME, wording.HEADLINES[result.verdict])
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(filing.uid("verdict"), "Verdict"),
        qualitative_evaluations=[sr.QualitativeEvaluation(Code("VERDICT", SCHEME, "Verdict"), verdict)],
    )
    comments = [
        *([wording.describe_correction(result.replaces)] if result.replaces else []),
        wording.describe_verdict(result),
        *(f"Limitation: {limitation}" for limitation in result.limitations),
        result.notice,
    ]
    for comment in comments:
        text = comment.encode("ascii", "replace").decode()
        group[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, text, "CONTAINS"))
    return group


def _finding(
    filing: Filing, number: int, finding: Finding
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    point = sr.Scoord3DContentItem(
        codes.DCM.Center,
        "POINT",
        np.array([finding.point_mm]),
        filing.study.FrameOfReferenceUID,
        relationship_type="CONTAINS",
    )
    level = Code(finding.level.upper(), SCHEME, finding.level.capitalize())
    group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(filing.uid("finding", number), f"Finding {number}"),
        referenced_segment=sr.ReferencedSegment(
            sop_class_uid=SegmentationStorage,
            sop_instance_uid=filing.uid("seg", 1),
            segment_number=number,
            source_series=sr.SourceSeriesForSegmentation(filing.series_uid),
        ),
        finding_type=EMBOLUS,
        finding_sites=[sr.FindingSite(PULMONARY_ARTERY, laterality=_SIDES.get(finding.side or ""))],
        algorithm_id=sr.AlgorithmIdentification(filing.model, filing.result.model_version or "none"),
        measurements=[
            sr.Measurement(VOLUME, finding.volume_ml, MILLILITRE),
            sr.Measurement(PROBABILITY, finding.score, codes.UCUM.NoUnits),
        ],
        qualitative_evaluations=[sr.QualitativeEvaluation(Code("LEVEL", SCHEME, "Arterial level"), level)],
    )
    group[0].ContentSequence.append(point)
    return group


def _predecessor(filing: Filing) -> Iterator[Dataset]:
    if replaced := filing.result.replaces:
        earlier = Dataset()
        earlier.StudyInstanceUID = filing.study.StudyInstanceUID
        earlier.SeriesInstanceUID = filing.uid("sr", result_id=replaced.id)
        earlier.SOPInstanceUID = filing.uid("sr", 1, replaced.id)
        earlier.SOPClassUID = Comprehensive3DSRStorage
        yield earlier
