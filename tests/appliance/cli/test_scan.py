import json
import os
import pty
from pathlib import Path

from appliance.domain.result import NOTICE
from tests.appliance.cli.commands import TINY, lines, run
from tests.appliance.service.kit import write_tiny


def test_json_is_alone_on_standard_output_and_out_holds_the_same(tmp_path):
    write_tiny(tmp_path / "in" / "a", "CLOT", 1)
    write_tiny(tmp_path / "in" / "b", "CLEAR", 2)
    environment = os.environ | {"TINY_WARNINGS": "The GPU cannot be used."}
    finished = run(TINY, "scan", tmp_path / "in", "--json", "--out", tmp_path / "out", env=environment)
    results = lines(finished)
    assert finished.returncode == 0
    assert {result["verdict"] for result in results} == {"suspected", "not_detected"}
    assert [json.loads(Path(result["files"]["json"]).read_text()) for result in results] == results
    assert "WARNING: The GPU cannot be used." in finished.stderr
    assert "\x1b" not in finished.stderr


def test_no_library_prints_the_patient_s_name(tmp_path):
    write_tiny(tmp_path / "in", "CLOT", PatientName="Jane Doe")
    finished = run(TINY, "scan", tmp_path / "in", "--json", "--out", tmp_path / "out")
    assert (finished.returncode, finished.stderr) == (0, "")


def test_one_failure_does_not_stop_the_others(tmp_path):
    for seed, accession in enumerate(["CLEAR", "BREAKS", "CLOT"]):
        write_tiny(tmp_path, accession, seed)
    finished = run(TINY, "scan", tmp_path, "--json")
    verdicts = {result["accession"]: result["verdict"] for result in lines(finished)}
    assert verdicts == {"CLEAR": "not_detected", "BREAKS": "not_assessable", "CLOT": "suspected"}
    assert finished.returncode == 1
    assert "Traceback" not in finished.stderr


def test_terminal_gets_the_progress_bar_and_the_pipe_the_table(tmp_path):
    write_tiny(tmp_path, "CLOT")
    screen, terminal = pty.openpty()
    finished = run(TINY, "scan", tmp_path, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    progress = b"".join(iter(lambda: _read(screen), b""))
    os.close(screen)
    assert b"Series 1 of 1: anatomy" in progress
    assert "SUSPECTED" in finished.stdout
    assert "anatomy" not in finished.stdout
    assert finished.stdout.count(NOTICE) == 1


def _read(screen):
    try:
        return os.read(screen, 4096)
    except OSError:  # How a terminal says that its other end has closed.
        return b""


def test_ctrl_c_keeps_the_verdicts_so_far(tmp_path):
    write_tiny(tmp_path / "a", "CLOT", 1)
    write_tiny(tmp_path / "b", "CTRL-C", 2)
    finished = run(TINY, "scan", tmp_path)
    assert finished.returncode == 130
    assert "SUSPECTED" in finished.stdout
    assert finished.stderr.endswith("clotwatch: Interrupted.\n")
