"""`clotwatch qualify` on the stand-in for a GPU, with tiny networks and a dictated analysis."""

import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from appliance.cli.main import app
from appliance.demo.dicom import write_series
from appliance.doctor import qualification
from appliance.domain.result import Finding, Verdict
from tests.appliance.analysis.cuts import slices
from tests.engines.conftest import make_model  # noqa: F401
from tests.fake_gpu.faults import spoil_fused_upsampling

CLOT = Finding(point_mm=(10, 20, 30), score=0.99, volume_ml=2, side="left", level="lobar")


@pytest.fixture
def qualify(card, make_model, clear_phantom, tmp_path, monkeypatch):  # noqa: F811
    write_series(slices(clear_phantom.volume, 60, 90), tmp_path / "scan", seed=3)

    def run(backend="tensorrt-rtx", on_gpu=lambda: (CLOT,), on_cpu=lambda: (CLOT,), **changes):
        def analyser(model, opened):
            findings = on_gpu() if opened.gpu else on_cpu()
            verdict = Verdict.SUSPECTED if findings else Verdict.NOT_DETECTED
            return SimpleNamespace(
                examine=lambda *_: SimpleNamespace(verdict=verdict, findings=findings, gpu_fault=None)
            )

        monkeypatch.setattr(qualification, "Analyser", analyser)
        options = [
            "--backend",
            backend,
            "--model",
            make_model(**changes).folder,
            "--out",
            tmp_path / "out.json",
        ]
        ran = CliRunner().invoke(app, ["qualify", *map(str, (tmp_path / "scan", *options))])
        report = json.loads((tmp_path / "out.json").read_text())
        failed = {check["name"]: check["detail"] for check in report["checks"] if not check["passed"]}
        assert ran.exit_code == bool(failed), ran.output
        return report, failed

    return run


def test_a_sound_gpu_qualifies_though_it_would_spoil_the_files_of_0_1_0(qualify, card):
    card.miscompile = spoil_fused_upsampling
    report, failed = qualify()
    assert (report["qualified"], failed, report["transposed_upsampling"]["passed"]) == (True, {}, False)
    assert {check["name"] for check in report["checks"]} >= {"merge", "detector.onnx", "Relu (skip)", "scan"}
    assert set(report["tile_ms"]) == {"anatomy", "detector"}
    assert set(report["scan_ms"]) == {"first", "total"}
    assert report["gpu_memory_gb"] is not None


def test_a_wrong_engine_is_narrowed_to_its_layers_and_analyses_no_scan(qualify, card):
    card.miscompile = spoil_fused_upsampling
    report, failed = qualify(transposed=True)
    assert (report["qualified"], report["scan_ms"], list(failed)) == (
        False,
        {},
        ["engines", "layers of detector"],
    )
    assert failed["layers of detector"].startswith("ConvTranspose (c) + Add (d)")


@pytest.mark.parametrize(
    ("analyses", "said"),
    [
        ({"on_gpu": tuple}, "not_detected, where the CPU says suspected; missing: left lobar"),
        ({"on_gpu": tuple, "on_cpu": tuple}, "give one with emboli"),
        ({"on_gpu": lambda: 1 / 0}, "Traceback"),
    ],
    ids=["another verdict", "nothing to find", "a bug"],
)
def test_a_scan_that_does_not_prove_the_gpu_fails(qualify, monkeypatch, analyses, said):
    monkeypatch.setattr(qualification, "distinct_operators", lambda model: ())
    report, failed = qualify(**analyses)
    assert (report["qualified"], list(failed), said in failed["scan"]) == (False, ["scan"], True)


def test_a_rehearsal_on_the_cpu_qualifies_nothing(qualify):
    report, failed = qualify("cpu")
    assert (report["qualified"], report["gpu_memory_gb"], failed) == (False, None, {})


def test_a_gpu_that_does_not_open_still_gets_its_report(qualify, card):
    card.lost = True
    _, failed = qualify()
    assert "The GPU cannot be opened" in failed["back end"]
