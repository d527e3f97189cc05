"""The verdict, the heart and the findings as a TID 1500 Measurement Report."""

from collections.abc import Iterator, Sequence

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes as standard
from pydicom.uid import Comprehensive3DSRStorage, SegmentationStorage

from appliance.analysis.emboli.candidates import Embolus
from appliance.domain.result import Caliper, Extent, Heart
from appliance.imaging.kinds import MANUFACTURER
from appliance.reports import wording
from appliance.reports.dicom import codes
from appliance.reports.dicom.derived import DerivedObjects, without_character_set
from appliance.reports.dicom.sources import Sources

Group = sr.MeasurementsAndQualitativeEvaluations
FindingGroup = sr.VolumetricROIMeasurementsAndQualitativeEvaluations


def make_sr(
    derived: DerivedObjects, evidence: list[Dataset], sources: Sources | None, emboli: Sequence[Embolus]
) -> Dataset:
    """The first of the evidence names the patient and study. Without sources, nothing can be pointed at."""
    result = derived.result
    groups: list[Group | FindingGroup] = [_verdict(derived)]
    if result.extent:
        groups.append(_extent(derived, result.extent))
    if result.heart and result.heart.calipers:
        groups.append(_heart(derived, sources, result.heart))
    if sources:
        groups += [_finding(derived, sources, *each) for each in enumerate(emboli, 1)]
    device = sr.DeviceObserverIdentifyingAttributes(
        uid=derived.device_uid, manufacturer_name=MANUFACTURER, model_name=derived.model
    )
    report = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(standard.DCM.Device, device)
        ),
        procedure_reported=codes.CT_OF_THE_CHEST,
        imaging_measurements=groups,
    )
    document = sr.Comprehensive3DSR(
        evidence=[without_character_set(evidence[0]), *evidence[1:]],
        content=report,
        is_complete=True,
        previous_versions=list(_predecessor(derived)) or None,
        **derived.arguments("sr"),
    )
    return derived.finish(document)


def _verdict(derived: DerivedObjects) -> Group:
    result = derived.result
    verdict = codes.own_code(result.verdict, wording.HEADLINES[result.verdict])
    group = Group(
        tracking_identifier=sr.TrackingIdentifier(derived.uid("verdict"), "Verdict"),
        algorithm_id=_algorithm(derived),
        qualitative_evaluations=[sr.QualitativeEvaluation(codes.VERDICT, verdict)],
    )
    comments = [
        *([wording.describe_correction(result.replaces)] if result.replaces else []),
        result.summary,
        *wording.describe_severity(result),
        *(f"Limitation: {limitation}" for limitation in result.limitations),
        result.notice,
    ]
    for comment in comments:
        _comment(group, comment)
    return group


def _extent(derived: DerivedObjects, extent: Extent) -> Group:
    percent = extent.obstruction_percent
    return Group(
        tracking_identifier=sr.TrackingIdentifier(derived.uid("extent"), "Extent"),
        finding_type=codes.SADDLE_EMBOLUS if extent.saddle else codes.PULMONARY_EMBOLISM,
        finding_sites=[sr.FindingSite(codes.PULMONARY_ARTERY, codes.SIDES.get(extent.sides))],
        algorithm_id=_algorithm(derived),
        measurements=None if percent is None else [sr.Measurement(codes.OBSTRUCTION, percent, codes.PERCENT)],
        qualitative_evaluations=[_level(extent.level)],
    )


def _heart(derived: DerivedObjects, sources: Sources | None, heart: Heart) -> Group:
    measurements = [_diameter(derived, sources, caliper) for caliper in heart.calipers]
    if heart.rv_lv_ratio:
        measurements.append(sr.Measurement(codes.RV_LV_RATIO, heart.rv_lv_ratio, codes.RATIO))
    return Group(
        tracking_identifier=sr.TrackingIdentifier(derived.uid("heart"), "Heart"),
        algorithm_id=_algorithm(derived),
        measurements=measurements,
    )


def _diameter(derived: DerivedObjects, sources: Sources | None, caliper: Caliper) -> sr.Measurement:
    """More viewers draw a line on an image than one in space, so it is put on one where it fits."""
    ends_lps = np.array([caliper.start_mm, caliper.end_mm])
    line: sr.CoordinatesForMeasurement | sr.CoordinatesForMeasurement3D
    if sources and (pixels := sources.pixels_on_one_image(ends_lps)) is not None:
        image = sr.SourceImageForRegion(*sources.image_at(ends_lps.mean(axis=0)))
        line = sr.CoordinatesForMeasurement("POLYLINE", pixels, image)
    else:
        line = sr.CoordinatesForMeasurement3D("POLYLINE", ends_lps, derived.study.FrameOfReferenceUID)
    return sr.Measurement(
        codes.DIAMETER,
        round(caliper.length_mm, 1),
        codes.MILLIMETRE,
        finding_sites=[sr.FindingSite(codes.CALIPER_SITES[caliper.site])],
        referenced_coordinates=[line],
    )


def _finding(derived: DerivedObjects, sources: Sources, number: int, embolus: Embolus) -> FindingGroup:
    finding = embolus.finding
    image = sr.SourceImageForMeasurement(*sources.image_at(embolus.focus_mm))
    group = FindingGroup(
        tracking_identifier=sr.TrackingIdentifier(derived.uid("finding", number), f"Finding {number}"),
        referenced_segment=sr.ReferencedSegment(
            sop_class_uid=SegmentationStorage,
            sop_instance_uid=derived.uid("seg", 1),
            segment_number=number,
            source_series=sr.SourceSeriesForSegmentation(derived.series_uid),
        ),
        finding_type=codes.EMBOLUS,
        finding_sites=codes.sites_of(finding),
        algorithm_id=_algorithm(derived),
        measurements=[
            sr.Measurement(codes.VOLUME, finding.volume_ml, codes.MILLILITRE, referenced_images=[image]),
            sr.Measurement(codes.PROBABILITY, finding.score, standard.UCUM.NoUnits),
        ],
        qualitative_evaluations=[_level(finding.level)],
    )
    point = sr.Scoord3DContentItem(
        standard.DCM.Center,
        "POINT",
        np.array([finding.point_mm]),
        derived.study.FrameOfReferenceUID,
        relationship_type="CONTAINS",
    )
    group[0].ContentSequence.append(point)
    _comment(group, wording.describe_site(finding))
    return group


def _level(level: str) -> sr.QualitativeEvaluation:
    return sr.QualitativeEvaluation(codes.LEVEL, codes.own_code(level, level.capitalize()))


def _algorithm(derived: DerivedObjects) -> sr.AlgorithmIdentification:
    return sr.AlgorithmIdentification(MANUFACTURER, derived.algorithm_version)


def _comment(group: Group | FindingGroup, comment: str) -> None:
    text = comment.encode("ascii", "replace").decode()
    group[0].ContentSequence.append(sr.TextContentItem(standard.DCM.Comment, text, "CONTAINS"))


def _predecessor(derived: DerivedObjects) -> Iterator[Dataset]:
    if replaced := derived.result.replaces:
        earlier = Dataset()
        earlier.StudyInstanceUID = derived.study.StudyInstanceUID
        earlier.SeriesInstanceUID = derived.uid("sr", result_id=replaced.id)
        earlier.SOPInstanceUID = derived.uid("sr", 1, replaced.id)
        earlier.SOPClassUID = Comprehensive3DSRStorage
        yield earlier
