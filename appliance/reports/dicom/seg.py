"""The findings' outlines as a DICOM Segmentation on the source's grid, one segment each."""

from collections.abc import Sequence

import numpy as np
from highdicom.seg import Segmentation, SegmentDescription
from pydicom import Dataset
from pydicom.sr.codedict import codes

from appliance.analysis.emboli.candidates import Embolus
from appliance.imaging.grid import Grid
from appliance.reports.dicom.codes import EMBOLUS, artery_of
from appliance.reports.dicom.derived import DerivedObjects
from appliance.reports.dicom.sources import Sources
from appliance.reports.wording import describe_site
from engines.arrays import Array


def label_emboli(emboli: Sequence[Embolus], grid: Grid) -> Array:
    """Each finding's number in its voxels. Where two meet, the smaller has them, so that none vanishes."""
    labels = np.zeros(grid.shape_zyx, np.min_scalar_type(len(emboli)))
    for number, embolus in sorted(enumerate(emboli, 1), key=lambda each: -each[1].finding.volume_ml):
        region, inside = embolus.on(grid)
        labels[region][inside] = number
    return labels


def make_seg(derived: DerivedObjects, sources: Sources, labels: Array) -> Dataset:
    levels = np.flatnonzero(labels.any(axis=(1, 2))).tolist()
    segments = [
        SegmentDescription(
            segment_number=number,
            segment_label=f"Finding {number}: {describe_site(finding)}",
            segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
            segmented_property_type=EMBOLUS,
            algorithm_type="AUTOMATIC",
            algorithm_identification=derived.algorithm,
            tracking_uid=derived.uid("finding", number),
            tracking_id=f"Finding {number}",
            anatomic_regions=[artery_of(finding)],
        )
        for number, finding in enumerate(derived.result.findings, 1)
    ]
    images = sources.datasets(levels)
    if sources.multi_frame:
        # highdicom refers to the source's frames only if it is given every one of them, in their order.
        levels = sources.levels_of_frames() or levels
    seg = Segmentation(
        source_images=images,
        pixel_array=labels[levels],
        segmentation_type="BINARY",
        segment_descriptions=segments,
        content_label="EMBOLI",
        content_description=derived.result.notice,
        plane_orientation=sources.orientation,
        plane_positions=[sources.position(z) for z in levels],
        pixel_measures=sources.measures,
        **derived.arguments("seg"),
    )
    return derived.finish(seg)
