"""Runs the command as a user does, in a process of its own."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from typer.testing import CliRunner

from appliance.cli.main import app
from appliance.ledger.entries import read_entries
from tests.appliance.service.kit import eventually

ROOT = Path(__file__).parents[3]
INSTALLED = [Path(sys.executable).with_name("clotwatch")]
TINY = [sys.executable, "-m", "tests.appliance.cli.tiny"]


def run(program, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([*program, *arguments], cwd=ROOT, text=True, timeout=300, **options)


def command(*arguments, answer=""):
    """Runs it in this process, which saves a second of imports."""
    return CliRunner().invoke(app, list(map(str, arguments)), input=answer)


def lines(finished):
    return [json.loads(line) for line in finished.stdout.splitlines()]


@contextmanager
def serving(program, inbox, state, settings="", cwd=ROOT):
    state.mkdir(exist_ok=True)
    config = state.with_suffix(".toml")
    config.write_text(settings)
    command = [*program, "serve", "--inbox", inbox, "--state", state, "--config", config]
    with subprocess.Popen(command, cwd=cwd, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            yield daemon
        finally:
            daemon.kill()


def finished_rows(daemon, state, count):
    """The rows of `status --json`, once `count` series have finished."""

    def probe():
        assert daemon.poll() is None, daemon.stderr.read()
        return sum(entry.state in ("done", "failed") for entry in read_entries(state)) == count

    eventually(probe, patience_s=120)
    return lines(run(INSTALLED, "status", "--state", state, "--json", check=True))


def until_ready(daemon):
    assert any("Watching" in line for line in daemon.stderr)
