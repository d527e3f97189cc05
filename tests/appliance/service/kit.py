"""Tiny series, and an analyser that needs no model, for tests of everything around the pipeline."""

import os
import signal
import socket
import time
from contextlib import nullcontext
from datetime import UTC, datetime

import numpy as np

from appliance.analysis.evidence import Analysis
from appliance.demo.dicom import write_series
from appliance.domain.about import About
from appliance.domain.result import Finding, Quality, Result, Verdict
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume
from tests.appliance.imaging.scans import edit

SLICES = 8
GRID = Grid.upright((0, 0, 0), (31, 31, SLICES - 1), spacing_mm=1.0)
FINDING = Finding(point_mm=(-41.2, -8.0, -702.5), score=0.97, volume_ml=5.4, side="right", level="central")


def write_tiny(folder, accession="CLEAR", seed=1, **attributes):
    volume = Volume(np.full(GRID.shape_zyx, seed, np.int16), GRID, slice_mm=1.0)
    files = write_series(volume, folder, seed=seed, accession=accession)
    return edit(files, **attributes) if attributes else files


def make_result(**fields):
    defaults = {"study_uid": "1.2", "series_uid": "1.2.3", "accession": "A1", "slices": SLICES}
    defaults |= {"verdict": Verdict.NOT_DETECTED, "model": "tiny", "backend": "cpu"}
    return Result(**defaults | fields, finished_at=datetime.now(UTC))


def analyse(series, on_progress=None):
    """The accession number says what the series shows. One with slices missing is incomplete."""
    if series.accession == "CRASHES":
        os.kill(os.getpid(), signal.SIGKILL)
    if series.accession == "HANGS":
        time.sleep(3600)
    if series.accession == "BREAKS":
        raise RuntimeError(f"cannot decode {series.files[0]} of {series.series_uid}")
    verdict = {"CLOT": Verdict.SUSPECTED, "SCOUT": Verdict.SKIPPED, "POOR": Verdict.NOT_ASSESSABLE}.get(
        series.accession, Verdict.NOT_DETECTED
    )
    return make_result(
        **{
            name: getattr(series, name)
            for name in ("study_uid", "series_uid", "accession", "slices", "phantom")
        },
        verdict=verdict,
        findings=(FINDING,) * (verdict is Verdict.SUSPECTED),
        quality=Quality(artery_hu=400, incomplete=series.slices < SLICES),
    )


class TinyAnalyser:
    needs_new_process = False

    def __init__(self, analyse=analyse, warnings=()):
        self._result_of = analyse
        self.warnings = warnings
        self.about = About("tiny", "cpu", warnings)

    def analyse(self, series, on_progress=None, decoder=None):
        return Analysis(self._result_of(series, on_progress))

    def open(self, *_):
        return nullcontext(self)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(probe, patience_s=60):
    """What `probe` returns, once that is true. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + patience_s
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
