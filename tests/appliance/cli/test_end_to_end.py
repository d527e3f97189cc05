"""The installed command with the shipped model."""

import os
import shutil

import pydicom
import pytest

from appliance.demo.dicom import write_series
from appliance.demo.phantom import make_phantom
from tests.appliance.cli.commands import INSTALLED, finished_rows, lines, run, serving, until_ready


@pytest.fixture(scope="module")
def phantom(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantom")
    write_series(make_phantom(0, clots=True).volume, folder, seed=0)
    return folder


@pytest.fixture(scope="module")
def scanned(phantom):
    (result,) = lines(run(INSTALLED, "scan", phantom, "--json", check=True))
    return result


def test_scan_suspects_the_phantom_with_clots(scanned):
    assert (scanned["verdict"], scanned["phantom"], scanned["files"]) == ("suspected", True, {})
    assert scanned["findings"]


def test_daemon_gives_the_same_result_as_scan(phantom, scanned, tmp_path):
    inbox, state = tmp_path / "inbox", tmp_path / "state"
    with serving(INSTALLED, inbox, state) as daemon:
        until_ready(daemon)
        shutil.copytree(phantom, inbox / "study")
        (row,) = finished_rows(daemon, state, 1)
    stable = scanned.keys() - {"timings_ms", "finished_at", "files", "id"}
    assert {field: row[field] for field in stable} == {field: scanned[field] for field in stable}
    assert len(pydicom.dcmread(row["files"]["seg"]).SegmentSequence) == len(row["findings"])


def test_demo_tells_its_phantoms_apart_and_leaves_nothing(tmp_path):
    rows = lines(run(INSTALLED, "demo", "--json", check=True, env=os.environ | {"TMPDIR": str(tmp_path)}))
    assert [(row["verdict"], row["phantom"]) for row in rows] == [("suspected", True), ("not_detected", True)]
    assert list(tmp_path.glob("clotwatch*")) == []


def test_build_proves_the_model_on_a_cpu():
    assert "loads on the CPU" in run(INSTALLED, "build", "--backend", "cpu", check=True).stdout
