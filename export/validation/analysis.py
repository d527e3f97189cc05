"""Analyses one study in a worker process, so that a crash or a hang costs that study alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO

import numpy as np
from PIL import Image

from appliance.analysis.emboli.candidates import Embolus
from appliance.analysis.evidence import Analysis
from appliance.domain.policy import best_result
from appliance.imaging.grid import Grid
from appliance.imaging.series import Series
from appliance.pipeline import open_analyser
from appliance.reports import views
from appliance.reports.pictures import draw_pictures
from appliance.service.jobs import AnalyserJobs
from export.validation.outcomes import DISAGREEMENTS, Outcome, agreement_of

_SIDE = 384
#: The fields of view of a key image's two panels: the chest, and the place from close by.
_FIELDS_MM = (300, 90)


class StudyJobs(AnalyserJobs):
    def judge(self, study: Sequence[Series], *, has_embolus: bool) -> tuple[Outcome, bytes | None]:
        """Gives the study's outcome by the service's policy, and a key image if it contradicts the label."""
        results, key_image = [], None
        for series in study:
            analysis = self._analyser.analyse(series)
            results.append(analysis.result)
            best = best_result(results)
            if best.id == analysis.result.id:
                disagrees = agreement_of(best.verdict, has_embolus=has_embolus) in DISAGREEMENTS
                key_image = _draw_key_image(analysis) if disagrees else None
                chosen, slice_mm = series, float(analysis.volume.slice_mm) if analysis.volume else None
            del analysis  # Or two volumes would be held at once.
        outcome = Outcome(
            verdict=best.verdict,
            summary=best.summary,
            reason=best.reason,
            score=max(result.score for result in results),
            series_uid=best.series_uid,
            scanner=chosen.headers[0].scanner,
            slice_mm=slice_mm,
            artery_hu=best.quality.artery_hu,
        )
        return outcome, key_image


@contextmanager
def open_study_jobs(model: str, backend: str, threshold: float | None) -> Iterator[StudyJobs]:
    with open_analyser(model, backend, threshold) as analyser:
        yield StudyJobs(analyser)


def _draw_key_image(analysis: Analysis) -> bytes:
    """A JPEG of the surest finding. For a miss it shows the best candidate, or else the overview."""
    result, volume = analysis.result, analysis.volume
    shown = max(analysis.emboli, key=lambda embolus: embolus.finding.score, default=None)
    if shown is None and result.candidates:
        candidate = max(result.candidates, key=lambda finding: finding.score)
        shown = Embolus(candidate, Grid.cube(np.array(candidate.point_mm), 5, 1), np.ones((5, 5, 5), bool))
    if shown and volume:
        point, window = np.array(shown.finding.point_mm), views.window_for(result.quality.artery_hu)
        middle = np.r_[np.mean(volume.grid.bounds_lps(), axis=0)[:2], point[2]]
        picture = Image.new("RGB", (2 * _SIDE, _SIDE))
        for panel, (centre, field_mm) in enumerate(zip((middle, point), _FIELDS_MM, strict=True)):
            view = views.View(views.AXIAL, centre, field_mm, _SIDE)
            picture.paste(views.draw_section(view, volume, window, [shown]), (panel * _SIDE, 0))
    elif overview := draw_pictures(analysis, None).overview:
        picture = overview[0].resize((_SIDE, _SIDE))
    else:
        return b""
    encoded = BytesIO()
    picture.save(encoded, "JPEG", quality=88)
    return encoded.getvalue()
