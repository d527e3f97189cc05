import json
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import nibabel
import numpy as np
import pydicom
import pytest
from matplotlib.image import imread
from msgspec.structs import replace
from typer import Typer
from typer.testing import CliRunner

from appliance.demo.dicom import write_series
from appliance.errors import InputError
from engines.model import Manifest, load_model, save_manifest
from export.commands.evaluate import evaluate
from export.evaluation.report import TRAINED_WARNING
from tests.export.evaluation.constructed import GRID, OPERATING_POINT, examination, finding, scan_with

CLOT = np.s_[5:8, 10:15, 10:15]
FOLDS = {"one": ("a", "c"), "two": ("b", "c")}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Case a has an embolus, and b and c have none. Both folds report the same two points in every scan."""
    monkeypatch.chdir(tmp_path)
    affine = (np.diag([-1, -1, 1, 1]) @ GRID.affine)[:, [2, 1, 0, 3]]
    images = {"scans/a": scan_with(CLOT).volume.hu, "masks/a": scan_with(CLOT).clot}
    for name, voxels in (images | dict.fromkeys(("scans/b", "scans/c"), scan_with().volume.hu)).items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(voxels.T.astype(np.int16), affine), f"data/{name}.nii")
    for name, cases in FOLDS.items():
        (tmp_path / name).mkdir()
        manifest = Manifest(
            name="fold", networks={}, operating_point=OPERATING_POINT, training_cases=cases, credit=()
        )
        save_manifest(manifest, tmp_path / name)
    result = examination(finding((6, 12, 12), 0.91), finding((15, 30, 40), 0.62), outline=[CLOT])
    analyser = SimpleNamespace(examine=lambda volume: result, warnings=())
    monkeypatch.setattr("export.evaluation.run.open_analyser", lambda *_: nullcontext(analyser))


def run(arguments):
    app = Typer()
    app.command()(evaluate)
    return CliRunner().invoke(app, arguments.split(), catch_exceptions=False).stdout


def scored(report):
    return [(scan["name"], scan["model"], scan["trained_on"]) for scan in report["scans"]]


def test_a_borrowed_network_that_saw_a_case_is_named(tmp_path, capsys):
    manifest, lent = load_model("one").manifest, {"anatomy": load_model("default").spec("anatomy")}
    save_manifest(replace(load_model("two").manifest, networks=lent), tmp_path / "two")
    save_manifest(replace(manifest, borrowed={"anatomy": "two"}), tmp_path / "one")
    evaluate([tmp_path / "data"], model=["one"], as_json=True)
    assert "anatomy network that fold borrows trained on 1 of the cases" in capsys.readouterr().err


def test_each_case_is_scored_by_a_fold_that_never_saw_it():
    report = json.loads(run("data --model one --model two --json"))
    assert scored(report) == [("a", "two", False), ("b", "one", False)]
    assert report["left_out"] == {"c": "used in training"}
    assert not report["includes_trained"]
    detection = report["summary"]["detection"]["2"]
    assert (detection["sensitivity"]["count"], detection["false_positives"]) == (1, 3)


def test_include_trained_is_a_last_resort_and_is_labelled():
    report = json.loads(run("data --model one --model two --json --include-trained"))
    assert scored(report) == [("a", "two", False), ("b", "one", False), ("c", "one", True)]
    assert report["includes_trained"]
    assert TRAINED_WARNING in " ".join(run("data --model one --include-trained").split())


def test_the_tables_give_counts_and_name_what_was_left_out():
    text = " ".join(run("data --model one --model two").split())
    assert "a suspected 380 1/1 1.00 0.62 b suspected 380 - - 0.91 0.62" in text
    assert "2 mm 1/1 100% 3% to 100% 1.50 (3/2)" in text
    assert "Left out (used in training): c" in text
    assert TRAINED_WARNING not in text


def test_out_holds_the_report_and_a_plot_even_without_emboli(tmp_path):
    printed = run("data --model one --case b --json --out results/new")
    assert json.loads((tmp_path / "results/new/evaluation.json").read_text()) == json.loads(printed)
    assert imread(tmp_path / "results/new/froc.png").std() > 0


def test_a_series_that_the_reader_refuses_is_left_out_with_its_reason(tmp_path):
    for path in write_series(scan_with().volume, tmp_path / "data/scans/d", seed=0):
        image = pydicom.dcmread(path)
        image.Modality, image.SOPClassUID = "MR", pydicom.uid.MRImageStorage
        image.save_as(path)
    report = json.loads(run("data --model one --case b --case d --json"))
    assert scored(report) == [("b", "one", False)]
    assert "not an angiogram" in report["left_out"]["d"]


def test_a_bad_mask_costs_one_case_and_a_second_run_scores_only_what_changed(tmp_path, monkeypatch):
    (tmp_path / "data/masks/b.nii").write_bytes(b"cut short")
    command = "data --model one --include-trained --json --out results"
    report = json.loads(run(command))
    assert ([name for name, *_ in scored(report)], list(report["left_out"])) == (["a", "c"], ["b"])
    (tmp_path / "data/masks/b.nii").unlink()
    analyser = SimpleNamespace(examine=lambda volume: examination(), warnings=())
    monkeypatch.setattr("export.evaluation.run.open_analyser", lambda *_: nullcontext(analyser))
    verdicts = [scan["verdict"] for scan in json.loads(run(command))["scans"]]
    assert verdicts == ["suspected", "not_detected", "suspected"]


def test_an_empty_masks_folder_is_refused(tmp_path):
    (tmp_path / "data/masks/a.nii").unlink()
    with pytest.raises(InputError, match="every scan would count as free"):
        run("data --model one")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("data --model one --case a", "every case was used in training"),
        ("data --model one --case z", "no case named z; choose from a, b, c"),
        ("data data --model one", "two cases are named a"),
        ("data --model one --out data/scans/a.nii", "cannot be written"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        run(arguments)


def test_the_command_imports_no_numerics_until_it_runs():
    script = "import sys, export.commands.evaluate; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
