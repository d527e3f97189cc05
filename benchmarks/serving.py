"""A daemon to time, and what its ledger says."""

import subprocess
import time
from contextlib import contextmanager

from measuring import CLOTWATCH

from appliance.ledger.entries import read_entries
from appliance.service.monitoring.health import read_health

PATIENCE_S = 900


@contextmanager
def serving(folder, settings=""):
    """Gives the process once it is ready, and kills it at the end."""
    (folder / "state").mkdir(exist_ok=True)
    (folder / "config.toml").write_text(settings)
    command = [CLOTWATCH, "serve", "--inbox=inbox", "--state=state", "--config=config.toml"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as daemon:
        try:
            started = time.time()
            wait_for(lambda: _ready_since(started, read_health(folder / "state").beat))
            yield daemon
        finally:
            daemon.kill()


def _ready_since(started, beat):
    return beat and beat.about and beat.at.timestamp() > started


def wait_for(probe):
    """The moment at which it held."""
    deadline = time.monotonic() + PATIENCE_S
    while not probe():
        if time.monotonic() > deadline:
            raise SystemExit(f"The daemon did not get there in {PATIENCE_S} s.")
        time.sleep(0.05)
    return time.perf_counter()


def count(folder, condition):
    return sum(map(bool, map(condition, read_entries(folder / "state"))))


def finished(entry):
    return entry.state in ("done", "failed")
