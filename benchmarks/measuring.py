"""Clocks for the benchmarks."""

import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import NamedTemporaryFile
from time import perf_counter

CLOTWATCH = Path(sys.executable).with_name("clotwatch")


def median_seconds(steps, repeats):
    """The steps take turns, so that a busy moment slows them alike. The first round only warms up."""
    seconds = {name: [] for name in steps}
    for _ in range(repeats + 1):
        for name, step in steps.items():
            start = perf_counter()
            step()
            seconds[name].append(perf_counter() - start)
    return {name: median(times[1:]) for name, times in seconds.items()}


def run_clotwatch(*arguments):
    """What the command printed, and its peak memory in GB.

    GNU time stands between, as a direct child would inherit this process's own peak.
    """
    with NamedTemporaryFile("r") as peak_kb:
        command = ["/usr/bin/time", "--format=%M", f"--output={peak_kb.name}", CLOTWATCH, *arguments]
        return subprocess.check_output(command, text=True), int(peak_kb.read()) * 1024 / 1e9
