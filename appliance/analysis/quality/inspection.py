"""Takes every measurement that the quality gate judges a scan by."""

from dataclasses import dataclass, replace

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.quality import gate
from appliance.analysis.quality.body_part import body_part_flaws, with_dense_lungs
from appliance.analysis.quality.compression import measure_compression
from appliance.analysis.quality.contrast import Contrast, measure_contrast
from appliance.analysis.quality.coverage import measure_coverage
from appliance.analysis.quality.gate import Flaw, Severity
from appliance.analysis.quality.motion import measure_motion_mm
from appliance.analysis.quality.orientation import Segmenter, turn_upright
from appliance.analysis.quality.survey import Survey
from appliance.imaging.grid import Floats
from appliance.imaging.volume import Volume


@dataclass(frozen=True, eq=False)
class Inspection:
    #: The scan as it is to be searched: upright, even if its header is wrong about that.
    volume: Volume
    #: The network's, with any dense lung that it missed.
    anatomy: Anatomy
    flaws: list[Flaw]
    #: None if the scan shows no large pulmonary artery, or was too flawed to look for one.
    contrast: Contrast | None = None
    #: What takes the header's coordinates to the upright ones, if they differ.
    turn: Floats | None = None


def inspect_scan(volume: Volume, anatomy: Anatomy, segment: Segmenter) -> Inspection:
    """A flaw that makes later measurements meaningless ends it, so that only the true cause is named."""
    survey, turn = Survey.of(volume), None
    if flaws := list(gate.scale_flaws(survey.wrong_scale())):
        return Inspection(volume, anatomy, [*flaws, *gate.volume_flaws(volume)])
    anatomy, contradiction = turn_upright(with_dense_lungs(anatomy, survey), survey, volume.grid, segment)
    if contradiction:
        turn = contradiction.turn
        volume, survey = replace(volume, grid=volume.grid.turned(turn)), survey.turned(turn)
        flaws.append(gate.orientation_flaw(contradiction.what))
        anatomy = with_dense_lungs(anatomy, survey)
    flaws += body_part_flaws(anatomy, survey, volume)
    if gate.worst(flaws) >= Severity.BARS_SUSPECTED or volume.doubts:
        return Inspection(volume, anatomy, [*flaws, *gate.volume_flaws(volume)], turn=turn)
    contrast = measure_contrast(volume, anatomy)
    flaws += gate.coverage_flaws(measure_coverage(anatomy, volume))
    flaws += gate.contrast_flaws(contrast)
    flaws += gate.motion_flaws(measure_motion_mm(volume, anatomy))
    flaws += gate.compression_flaws(measure_compression(volume))
    return Inspection(volume, anatomy, [*flaws, *gate.volume_flaws(volume)], contrast, turn)
