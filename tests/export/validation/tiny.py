"""Stands in for the model, in the worker's process. A series' StudyID says what it shows."""

import os
import signal
from contextlib import nullcontext

from msgspec.structs import replace

from appliance.analysis.evidence import Analysis
from appliance.domain.result import Verdict, result_for
from appliance.imaging.reader import read_volume
from export.validation.analysis import StudyJobs
from tests.appliance.service.kit import FINDING, TinyAnalyser

SHOWS = {
    "CLOT": (Verdict.SUSPECTED, 0.9),
    "CLEAR": (Verdict.NOT_DETECTED, 0.2),
    "POOR": (Verdict.NOT_ASSESSABLE, 0),
    "SCOUT": (Verdict.SKIPPED, 0),
}


class Described(TinyAnalyser):
    def analyse(self, series):
        shows = series.study.text["StudyID"]
        if shows == "CRASHES":
            os.kill(os.getpid(), signal.SIGKILL)
        verdict, score = SHOWS[shows]
        candidate = replace(FINDING, point_mm=(16, 16, 4), score=score)
        fields = {"reason": f"only {series.slices} slices" if shows == "POOR" else None, "score": score}
        result = result_for(series, verdict, candidates=(candidate,), model="tiny", backend="cpu", **fields)
        return Analysis(result, read_volume(series))


def open_jobs(*_):
    return nullcontext(StudyJobs(Described()))
