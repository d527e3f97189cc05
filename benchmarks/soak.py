"""Sends small studies to a daemon that is killed again and again, and checks that each has one result.

python benchmarks/soak.py [--studies 500] [--kills 100]

The last fifth of the studies go to one daemon, whose memory is watched.
"""

import argparse
import random
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from serving import count, finished, serving, wait_for

from appliance.demo.dicom import write_series
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume
from appliance.ledger.entries import read_entries

SETTINGS = "timing = { quiet_s = 0.2, stall_s = 0.2 }\nretention = { move_after_s = 0.5 }"
SLICES = 8
VOLUME = Volume(np.zeros((SLICES, 32, 32), np.int16), Grid.upright((0, 0, 0), (31, 31, SLICES - 1), 1), 1)


def send(folder, seeds):
    for seed in seeds:
        write_series(VOLUME, folder / "scanner", seed=seed)[0].parent.rename(folder / "inbox" / str(seed))


def memory_mb(pid):
    """Of the daemon and its children."""
    children = [
        child
        for task in Path(f"/proc/{pid}/task").iterdir()
        for child in (task / "children").read_text().split()
    ]
    return (
        sum(int(Path(f"/proc/{each}/statm").read_text().split()[1]) for each in (pid, *children))
        * 4096
        // 10**6
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=500)
    parser.add_argument("--kills", type=int, default=100)
    options, rng = parser.parse_args(), random.Random(0)
    rough, calm = np.split(np.arange(options.studies), [options.studies * 4 // 5])
    with TemporaryDirectory() as name:
        folder, memory = Path(name), []
        for seeds in np.array_split(rough, options.kills):
            with serving(folder, SETTINGS):
                send(folder, seeds.tolist())
                time.sleep(rng.uniform(0, 1.2))
        with serving(folder, SETTINGS) as daemon:
            for seeds in np.array_split(calm, 5):
                send(folder, seeds.tolist())
                wait_for(lambda sent=seeds[-1] + 1: count(folder, finished) >= sent)
                memory.append(memory_mb(daemon.pid))
            wait_for(lambda: not any((folder / "inbox").rglob("*.dcm")))
        entries = read_entries(folder / "state")
        sound = sum(
            (e.state, e.revision, e.slices, "sr" in e.result.files) == ("done", 1, SLICES, True)
            for e in entries
        )
        kept = sum(1 for _ in (folder / "state" / "scans").rglob("*.dcm"))
    print(f"{options.studies} studies, {options.kills} kills: {len(entries)} rows, {sound} whole and single")
    print(f"{kept} of {options.studies * SLICES} files archived; memory, MB: {memory}")
    sys.exit((len(entries), sound, kept) != (options.studies, options.studies, options.studies * SLICES))


if __name__ == "__main__":
    main()
