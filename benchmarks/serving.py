"""A daemon to time, and what its ledger says."""

import subprocess
import time
from contextlib import contextmanager

from measuring import CLOTWATCH

from appliance.service.health import read_health
from appliance.service.status import read_entries


@contextmanager
def serving(folder, settings=""):
    """Gives the process once it is ready, and kills it at the end."""
    (folder / "state").mkdir(exist_ok=True)
    (folder / "config.toml").write_text(settings)
    command = [CLOTWATCH, "serve", "--inbox=inbox", "--state=state", "--config=config.toml"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as daemon:
        try:
            started = time.time()
            wait_for(
                lambda: (
                    (beat := read_health(folder / "state").beat)
                    and beat.about
                    and beat.at.timestamp() > started
                )
            )
            yield daemon
        finally:
            daemon.kill()


def wait_for(probe):
    """The moment at which it held."""
    while not probe():
        time.sleep(0.05)
    return time.perf_counter()


def count(folder, condition):
    return sum(map(bool, map(condition, read_entries(folder / "state"))))


def finished(entry):
    return entry.state in ("done", "failed")
