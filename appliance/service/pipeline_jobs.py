"""The worker's jobs, done by the pipeline."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from appliance.analysis.evidence import Analysis, Evidence
from appliance.domain.result import Files, Result
from appliance.imaging.preload import Preloader
from appliance.imaging.reader import read_volume
from appliance.imaging.series import Series
from appliance.imaging.slices import Slice
from appliance.intake.images import place_of
from appliance.pipeline import Analyser, open_analyser
from appliance.reports.outputs import write_outputs
from appliance.service.jobs import AnalyserJobs, Jobs, Outcome
from appliance.service.logs import locate

log = logging.getLogger(__name__)


class PipelineJobs(AnalyserJobs):
    def __init__(self, analyser: Analyser, *, nifti: bool) -> None:
        super().__init__(analyser)
        self._nifti = nifti
        self._preloader = Preloader()
        self._latest: Analysis | None = None

    @property
    def needs_new_process(self) -> bool:
        return super().needs_new_process and self._latest is None

    def preload(self, images: list[Slice]) -> None:
        self._preloader.preload(images)

    def analyse(self, series: Series) -> Outcome:
        self._latest = None
        self._latest = analysis = self._analyser.analyse(series, None, self._preloader.decoder())
        if analysis.volume is None or analysis.evidence is None:
            return Outcome(analysis.result)
        places = frozenset(place_of(image) for image in analysis.volume.images if image)
        return Outcome(analysis.result, analysis.evidence.encode(), places)

    def report(self, series: Series, result: Result, evidence: bytes | None, folder: Path) -> Files:
        """Writes the result's files. The series is read again unless its analysis was the latest."""
        latest, self._latest = self._latest, None
        volume = latest.volume if latest and latest.result.id == result.id else None
        del latest
        # Whatever spoils the pictures, the summary page must still say what was found.
        try:
            if evidence:
                analysis = Analysis(result, volume or read_volume(series), Evidence.decode(evidence))
                return write_outputs(series, analysis, folder, nifti=self._nifti)
        except OSError:
            raise
        except Exception as error:
            log.error("A result gets its summary page alone: %s.", locate(error))
        return write_outputs(series, Analysis(result), folder)


@contextmanager
def open_pipeline_jobs(model: str, backend: str, threshold: float | None, *, nifti: bool) -> Iterator[Jobs]:
    with open_analyser(model, backend, threshold) as analyser:
        yield PipelineJobs(analyser, nifti=nifti)
