"""The model folder that 0.1.0 shipped, which is of format 1, read from the project's history."""

import subprocess
from pathlib import Path

import pytest

from appliance.domain.result import Verdict
from appliance.pipeline import open_analyser

RELEASE = "33c47ca"


@pytest.fixture
def released(tmp_path):
    for name in ("manifest.json", "anatomy.onnx", "detector.onnx"):
        command = ["git", "-C", Path(__file__).parent, "show", f"{RELEASE}:engines/models/default/{name}"]
        shown = subprocess.run(command, capture_output=True)
        if shown.returncode:
            pytest.skip("needs a clone with the history of 0.1.0")
        (tmp_path / name).write_bytes(shown.stdout)
    return tmp_path


def test_it_finds_the_clots_at_its_own_operating_point(released, clotted_phantom):
    with open_analyser(released, "cpu") as analyser:
        manifest, seen = analyser.model.manifest, analyser.examine(clotted_phantom.volume)
    assert (manifest.format_version, manifest.operating_point) == (1, 0.93)
    assert seen.verdict is Verdict.SUSPECTED
    grid = clotted_phantom.volume.grid
    assert all(clotted_phantom.clot[grid.nearest_voxels(finding.point_mm)] for finding in seen.findings)
    assert seen.heart.rv_lv_ratio is None
