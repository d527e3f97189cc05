import os
import sys
from importlib.metadata import version

import pytest

from appliance.terminal.exits import ExitCode
from tests.appliance.cli.commands import INSTALLED, ROOT, TINY, run
from tests.appliance.service.kit import write_tiny


@pytest.mark.parametrize(
    ("program", "command", "code", "named"),
    [
        (TINY, "scan {}/missing", 2, "missing"),
        (TINY, "scan {}/empty", 2, "DICOM"),
        (TINY, "scan {}/scan --out {}/file/out", 2, "--out"),
        (TINY, "serve", 2, "--inbox"),
        (TINY, "serve --config {}/missing", 2, "missing"),
        (INSTALLED, "status --state {}/missing", 2, "--state"),
        (INSTALLED, "dashboard --state {}/missing", 2, "--state"),
        (INSTALLED, "dashboard --state {}/empty", 2, "terminal"),
        (INSTALLED, "serve --inbox {0}/empty --state {0}/state --model {0}/missing", 3, "no model"),
        (INSTALLED, "build --model {}/missing", 3, "no model"),
    ],
)
def test_bad_input_gets_one_sentence(tmp_path, program, command, code, named):
    write_tiny(tmp_path / "scan")
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").touch()
    finished = run(program, *(word.format(tmp_path) for word in command.split()))
    (sentence,) = finished.stderr.splitlines()
    assert (finished.returncode, finished.stdout) == (code, "")
    assert named in sentence


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_closed_pipe_ends_quietly(tmp_path, form):
    write_tiny(tmp_path)
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONUNBUFFERED": "", "PYTHONWARNINGS": "ignore"}
    finished = run(TINY, "scan", tmp_path, *form, stdout=writer, env=environment)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (141, "")


@pytest.mark.parametrize("command", ["--help", "status --state {}"])
def test_quick_commands_import_no_numerics(tmp_path, command):
    words = [word.format(tmp_path) for word in command.split()]
    finished = run([sys.executable, "-X", "importtime", *INSTALLED], *words, check=True)
    imported = {line.split()[-1] for line in finished.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "pydicom", "openvino", "watchdog"}


def test_version():
    assert run(INSTALLED, "--version").stdout == f"clotwatch {version('clotwatch')}\n"


def test_every_exit_code_is_documented():
    page = (ROOT / "docs" / "commands.md").read_text()
    assert [code for code in ExitCode if f"| {code.value} |" not in page] == []
