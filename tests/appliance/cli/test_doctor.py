import json
import sys
from unittest.mock import patch

import msgspec
import pytest
from typer.testing import CliRunner

from appliance.cli.main import app
from appliance.doctor import analysis
from engines import backend
from engines.model import load_model, save_manifest
from engines.verification import Comparison
from tests.appliance.cli.commands import INSTALLED, run
from tests.appliance.peers import Orthanc
from tests.appliance.service.kit import free_port


def failed_checks(*arguments):
    with patch.object(analysis, "compare_runners", return_value=Comparison("slow, and tested apart", 0, 1)):
        result = CliRunner().invoke(app, ["doctor", "--json", *arguments])
    assert result.exit_code == 1, result.output
    checks = map(json.loads, result.stdout.splitlines())
    return {check["name"]: check["detail"] for check in checks if not check["passed"]}


def test_a_sound_machine_is_fit_for_service():
    printed = run(INSTALLED, "doctor", "--backend", "cpu", check=True).stdout
    checks, verdict = printed.split("\n\n")
    assert {line[:2] for line in checks.splitlines()} == {"ok"}
    assert all(name in checks for name in ("resample", "anatomy.onnx", "detector.onnx", "phantom with clots"))
    assert verdict.startswith("Fit for service.")


def test_a_model_that_reports_nothing_is_not(tmp_path):
    shipped = load_model("default")
    for spec in shipped.manifest.networks.values():
        (tmp_path / spec.file).symlink_to(shipped.folder / spec.file)
    networks = dict(shipped.manifest.networks)
    networks["detector"] = msgspec.structs.replace(
        networks["detector"], windows_hu=((2000, 3000),) * 2, spacing_mm=3
    )
    save_manifest(msgspec.structs.replace(shipped.manifest, networks=networks), tmp_path)
    assert "phantom with clots" in failed_checks("--model", str(tmp_path), "--backend", "cpu")


def test_a_gpu_that_is_present_but_unused_is_not(monkeypatch):
    monkeypatch.setattr(backend, "gpu_is_present", lambda: True)
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(analysis, "_phantom", lambda *_, **__: analysis.Check("phantom", True, ""))
    ((name, detail),) = failed_checks().items()
    assert (name, "has an NVIDIA GPU" in detail) == ("back end", True)


@pytest.mark.parametrize("option", ["--model", "--backend"])
def test_what_cannot_be_opened_is_named(option):
    assert "abacus" in failed_checks(option, "abacus")["back end"]


def test_the_config_s_model_is_loaded_and_each_pacs_is_called(tmp_path):
    orthanc, config = Orthanc(tmp_path), tmp_path / "clotwatch.toml"
    pacs = '[[pacs]]\nname = "{}"\nhost = "127.0.0.1"\nport = {}\nae_title = "ORTHANC"\n'
    archives = pacs.format("up", orthanc.port) + pacs.format("down", free_port())
    config.write_text(f'inbox = "in"\nmodel = "abacus"\n{archives}')
    with orthanc.running():
        failed = failed_checks("--config", str(config))
    assert list(failed) == ["settings", "down", "back end"]
    assert "cannot be reached at 127.0.0.1" in failed["down"]
