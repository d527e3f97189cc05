"""The jobs that the worker process does."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from appliance.errors import ClotwatchError
from appliance.imaging.preload import Preloader
from appliance.imaging.reader import read_volume
from appliance.imaging.series import Series
from appliance.imaging.slices import Slice
from appliance.pipeline import Analyser, open_analyser
from appliance.results.outputs import write_outputs
from appliance.results.reading import Evidence, Reading
from appliance.results.result import Files, Result


class Station:
    def __init__(self, analyser: Analyser, *, nifti: bool) -> None:
        self.about = analyser.about
        self._analyser, self._nifti = analyser, nifti
        self._preloader = Preloader()
        self._latest: Reading | None = None

    def preload(self, images: list[Slice]) -> None:
        self._preloader.preload(images)

    def analyse(self, series: Series) -> tuple[Result, bytes | None]:
        self._latest = None
        self._latest = reading = self._analyser.read(series, None, self._preloader.decoder())
        return reading.result, reading.evidence.encode() if reading.evidence else None

    def report(self, series: Series, result: Result, evidence: bytes | None, folder: Path) -> Files:
        """The series is read again unless its analysis was the latest."""
        latest, self._latest = self._latest, None
        if latest and latest.result.id == result.id:
            reading = replace(latest, result=result)
        else:
            del latest
            reading = Reading(result)
            # If its files have been spoilt since, the summary page still says what was found.
            with suppress(ClotwatchError):
                if evidence:
                    reading = Reading(result, read_volume(series), Evidence.decode(evidence))
        return write_outputs(series, reading, folder, nifti=self._nifti)


@contextmanager
def open_station(model: str, backend: str, *, nifti: bool) -> Iterator[Station]:
    with open_analyser(model, backend) as analyser:
        yield Station(analyser, nifti=nifti)
