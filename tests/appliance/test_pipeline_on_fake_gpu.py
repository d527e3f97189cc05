"""The code that a GPU takes, on a CPU: see `tests/fake_gpu`."""

import json
import os
from pathlib import Path
from unittest.mock import Mock

import msgspec
import numpy as np
import pytest
from typer.testing import CliRunner

from appliance.analysis.anatomy import segmentation
from appliance.cli.main import app
from appliance.demo.dicom import write_series
from appliance.doctor.agreement import disagreements
from appliance.domain.result import Result
from appliance.imaging.series import find_series
from appliance.pipeline import Analyser
from engines import tensorrt_runner
from engines.backend import open_backend
from engines.gpu import Gpu
from tests.appliance.analysis.cuts import slices


@pytest.fixture(autouse=True)
def without_the_trial_tiles(monkeypatch):
    """Loading runs three whole tiles of each network. `tests/engines` covers that with tiny ones."""
    monkeypatch.setattr(tensorrt_runner, "verified", lambda name, runner, reference: runner)
    monkeypatch.setattr(tensorrt_runner, "OpenVinoRunner", Mock())
    monkeypatch.setattr(tensorrt_runner.Engine, "warm_up", lambda engine: None)


def test_a_scan_gives_the_cpu_s_findings(card, analyser, clotted_phantom, tmp_path):
    """A real scan where there is one, and otherwise a phantom."""
    if "CLOTWATCH_DATA" in os.environ:
        folder = Path(os.environ["CLOTWATCH_DATA"]) / "scans" / "fumpe-029"
    else:
        write_series(clotted_phantom.volume, folder := tmp_path / "scan", seed=3)
    ran = CliRunner().invoke(app, ["scan", str(folder), "--backend", "tensorrt-rtx", "--json"])
    assert ran.exit_code == 0, ran.output
    result = msgspec.convert(json.loads(ran.stdout), Result)
    expected = analyser.analyse(*find_series([folder])).result

    assert (result.backend, result.warnings) == ("tensorrt-rtx", ())
    assert card.kernels_launched >= {"resample_windows", "merge", "relax"}
    assert result.verdict == expected.verdict == "suspected"
    assert result.limitations == expected.limitations
    assert result.quality.artery_hu == pytest.approx(expected.quality.artery_hu, abs=3)
    assert (
        list(disagreements(result.findings, expected.findings, analyser.model.manifest.operating_point)) == []
    )


@pytest.fixture
def on_card(card, analyser):
    with open_backend("tensorrt-rtx") as backend:
        yield Analyser(analyser.model, backend)


def test_a_numpy_call_planted_on_a_device_array_fails_as_a_bug(on_card, clotted_phantom, monkeypatch):
    monkeypatch.setattr(segmentation, "to_host", np.asarray)
    with pytest.raises(TypeError, match="A device array was given to NumPy"):
        on_card.examine(clotted_phantom.volume)


@pytest.mark.parametrize("sticky", [False, True], ids=["out of memory", "sticky error"])
def test_a_scan_that_the_gpu_fails_on_is_finished_on_the_cpu(
    on_card, card, clotted_phantom, tmp_path, monkeypatch, sticky
):
    write_series(slices(clotted_phantom.volume, 60, 120), tmp_path / "scan", seed=3)
    if sticky:
        card.lost = True
    else:
        monkeypatch.setattr(Gpu, "upload", Mock(side_effect=MemoryError("out of memory")))
    result = on_card.analyse(*find_series([tmp_path / "scan"])).result

    assert (result.verdict, result.backend) == ("suspected", "cpu")
    (warning,) = result.warnings
    assert f"The GPU failed ({'cudaErrorIllegalAddress' if sticky else 'out of memory'}" in warning
    assert (on_card.needs_new_process, on_card.about.backend) == (sticky, "cpu" if sticky else "tensorrt-rtx")
