"""Sends phantoms to a daemon that is killed again and again, and checks what a PACS and a pager end up with.

python benchmarks/soak.py [--studies 100] [--kills 30]

Every other phantom has clots. Both destinations refuse one message in ten. The last fifth of the studies go
to one daemon, whose memory is watched.
"""

import argparse
import json
import random
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np
from pynetdicom import AE, StoragePresentationContexts, evt
from serving import count, finished, serving, wait_for

from appliance.demo.dicom import write_series
from appliance.demo.phantom import make_phantom
from appliance.ledger.entries import read_entries

REFUSED = 0.1
OUT_OF_RESOURCES = 0xA700
SETTINGS = """
    retention = {{ move_after_s = 0.5 }}
    pacs = [{{ name = "pacs", host = "127.0.0.1", port = {pacs}, ae_title = "PACS" }}]
    webhook = [{{ name = "pager", url = "http://127.0.0.1:{pager}", identifiers = true }}]"""


@contextmanager
def pacs(rng):
    """Its port, and by accession number the modality of each object that it holds."""
    held, entity = defaultdict(dict), AE("PACS")
    entity.supported_contexts = StoragePresentationContexts

    def store(event):
        if rng.random() < REFUSED:
            return OUT_OF_RESOURCES
        held[event.dataset.AccessionNumber][event.dataset.SOPInstanceUID] = event.dataset.Modality
        return 0

    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_STORE, store)])
    try:
        yield server.server_address[1], held
    finally:
        server.shutdown()


@contextmanager
def pager(rng):
    """Its port, and by accession number the ids of the pages that it took."""
    taken = defaultdict(list)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            page = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not (refused := rng.random() < REFUSED):
                taken[page["accession"]].append(page["id"])
            self.send_response_only(503 if refused else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, taken
        server.shutdown()


def send(folder, volumes, seeds):
    for seed in seeds.tolist():
        files = write_series(volumes[seed % 2], folder / "scanner", seed=seed, accession=str(seed))
        files[0].parent.rename(folder / "inbox" / str(seed))


def memory_mb(pid):
    """Of the daemon and its children."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    children = [child for task in tasks for child in (task / "children").read_text().split()]
    pages = sum(int(Path(f"/proc/{each}/statm").read_text().split()[1]) for each in (pid, *children))
    return pages * 4096 // 10**6


def run(folder, settings, volumes, studies, kills):
    """Returns the memory in use as the last daemon works through its studies."""
    rough, calm = np.split(np.arange(studies), [studies * 4 // 5])
    rng, memory = random.Random(0), []
    with serving(folder, settings):
        send(folder, volumes, rough[:1])
        began = time.perf_counter()
        study_s = wait_for(lambda: count(folder, finished)) - began
    # The kills fall anywhere in the time that the studies take, however quick the machine is.
    for seeds in np.array_split(rough[1:], kills - 1):
        with serving(folder, settings):
            send(folder, volumes, seeds)
            time.sleep(rng.uniform(0, 1.5 * study_s * len(seeds)))
    with serving(folder, settings) as daemon:
        for seeds in np.array_split(calm, min(len(calm), 5)):
            send(folder, volumes, seeds)
            wait_for(lambda sent=seeds[-1] + 1: count(folder, finished) >= sent)
            memory.append(memory_mb(daemon.pid))
        wait_for(lambda: not count(folder, lambda entry: entry.delivery == "pending"))
        wait_for(lambda: not any((folder / "inbox").rglob("*.dcm")))
    return memory


def is_sound(entry, slices, held, taken):
    """Whether the study has one result, of all its slices, and each destination has that one alone."""
    clots, modalities = int(entry.accession) % 2, sorted(held[entry.accession].values())
    return (
        (entry.state, entry.revision, entry.result.slices) == ("done", 1, slices)
        and entry.result.verdict == ("suspected" if clots else "not_detected")
        and modalities == ["OT"] * len(entry.result.files["key_images"]) + ["SEG"] * clots + ["SR"]
        and set(taken[entry.accession]) == ({entry.result.id} if clots else set())
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--kills", type=int, default=30)
    options, rng = parser.parse_args(), random.Random(1)
    volumes = [make_phantom(3, clots=clots).volume for clots in (False, True)]
    studies, slices = options.studies, len(volumes[0].hu)
    with TemporaryDirectory() as name, pacs(rng) as (pacs_port, held), pager(rng) as (pager_port, taken):
        folder, settings = Path(name), SETTINGS.format(pacs=pacs_port, pager=pager_port)
        memory = run(folder, settings, volumes, studies, options.kills)
        entries = read_entries(folder / "state")
        archived = sum(1 for _ in (folder / "state" / "scans").rglob("*.dcm"))
    unsound = [entry for entry in entries if not is_sound(entry, slices, held, taken)]
    for entry in unsound:
        print(entry, held[entry.accession], taken[entry.accession], file=sys.stderr)
    repeats = sum(len(ids) - len(set(ids)) for ids in taken.values())
    print(
        f"{studies} studies, {options.kills} kills: {len(entries)} rows, of which {len(unsound)} are unsound"
    )
    print(
        f"{repeats} pages came again under the same id; {archived} of {studies * slices} files are archived"
    )
    print(f"memory, MB: {memory}")
    sys.exit((len(entries), unsound, archived) != (studies, [], studies * slices))


if __name__ == "__main__":
    main()
