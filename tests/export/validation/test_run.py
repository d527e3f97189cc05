"""`evaluate --labels` on an export as a PACS makes it."""

import csv
import json
import shutil
import stat
from types import SimpleNamespace

import pytest
from pydicom.uid import generate_uid
from typer.testing import CliRunner

from export.cli import app
from tests.appliance.service.kit import write_tiny
from tests.export.validation import tiny

SCANNER = "=<script>CT"
LABELS = """CTPA audit;;

Accession;Folder;PE
42;;yes
MISSED;;YES
;pat-3;no
CLEAR;;no
POOR;;yes
CRASH;;no
ABSENT;;no
"""


def evaluate(root, *options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("export.validation.analysis.open_study_jobs", tiny.open_jobs)
        paths = [root / "export", "--labels", root / "export/labels.csv", "--out", root / "export/out"]
        return CliRunner().invoke(app, ["evaluate", *map(str, paths), *options])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")

    def write(folder, accession, seed, shows, **attributes):
        files = write_tiny(root / "draft", accession, seed, StudyID=shows, StationName=SCANNER, **attributes)
        (root / folder).mkdir(parents=True, exist_ok=True)
        return [file.replace(root / folder / f"{shows}-{file.name}") for file in files]

    for shows in ("SCOUT", "CLEAR", "CLOT"):
        write(f"export/2024/a/{shows}", "00042", 1, shows, SeriesInstanceUID=generate_uid())
    for seed, (accession, shows) in enumerate(
        [("MISSED", "CLEAR"), ("CRASH", "CRASHES"), ("POOR", "POOR")], 4
    ):
        write("export/flat", accession, seed, shows)
    write("zipped/pat-3/ct", "", 2, "CLOT")
    write("zipped/pat-4/ct", "CLEAR", 3, "CLEAR")
    write("export/extra", "UNLABELLED", 9, "CLEAR")
    shutil.make_archive(root / "export/batch", "zip", root / "zipped")
    (root / "export/cut.zip").write_bytes((root / "export/batch.zip").read_bytes()[:5000])
    (root / "export/labels.csv").write_text(LABELS)
    ran = evaluate(root, "--json")
    assert ran.exit_code == 0, ran.output
    files = {path.name: path.read_bytes() for path in (root / "export/out").glob("*.*")}
    return SimpleNamespace(root=root, report=json.loads(ran.stdout), stderr=ran.stderr, files=files)


def test_each_study_gets_the_verdict_of_its_best_series(site):
    assert {
        study["folder"]: study["agreement"] for study in site.report["results"] if study["score"] > 0.5
    } == {
        "export/2024/a/CLEAR": "true_positive",
        "export/batch.zip/pat-3/ct": "false_positive",
    }
    counts = ("true_positive", "false_negative", "true_negative", "false_positive", "auc", "total")
    assert [site.report["studies"][count] for count in counts] == [1, 1, 1, 1, 0.5, 5]
    assert site.report["not_assessable"] == [{"reason": "only N slices", "studies": 1, "with_embolus": 1}]


def test_what_does_not_fit_is_named_before_the_run_and_a_crash_costs_one_study(site):
    said = ["cut.zip", "Row 10 (ABSENT) matches no study", "UNLABELLED", "with a label: 6", "CRASH in"]
    assert sorted(said, key=site.stderr.index) == said
    assert len(site.report["left_out"]) == 4


def test_the_files_hold_each_disagreement_and_keep_a_scans_text_as_text(site):
    page = site.files["report.html"].decode()
    assert page.count("data:image/jpeg") == 2
    assert "<script>" not in page
    assert "=&lt;script&gt;CT" in page
    rows = list(csv.DictReader(site.files["studies.csv"].decode("utf-8-sig").splitlines()))
    assert [row["scanner"] for row in rows] == [f"'{SCANNER}"] * 5
    assert json.loads(site.files["evaluation.json"]) == site.report
    assert not [path for path in (site.root / "export/out").rglob("*") if path.stat().st_mode & stat.S_IRWXO]


def test_a_second_run_analyses_nothing_again_and_takes_corrected_labels(site, monkeypatch):
    monkeypatch.setattr("export.validation.run.open_worker", None)
    corrected = LABELS.replace("MISSED;;YES", "MISSED;;no").replace("CRASH;;no\n", "")
    (site.root / "export/labels.csv").write_text(corrected)
    assert "Sensitivity 1/1 100% 3% to 100%" in " ".join(evaluate(site.root).stdout.split())
    assert evaluate(site.root, "--threshold", "0.3", "--check").exit_code == 0
    assert evaluate(site.root, "--threshold", "0.3").exit_code == 1  # Another threshold needs the worker.
