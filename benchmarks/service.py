"""Times the daemon from a series' last file to its verdict and to its images, by each route. Needs dcmtk.

python benchmarks/service.py DICOM_FOLDER

The folder's one series is resampled to 270 slices, and sent under new UIDs each time.
"""

import argparse
import shutil
import socket
import subprocess
import time
from itertools import count as counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pydicom
from scaling import resized, to_jpeg_2000
from serving import count, finished, serving, wait_for

from appliance.demo.dicom import write_series
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series
from appliance.ledger.entries import read_entries

#: As a scanner reconstructs them.
SLICES_A_SECOND = 30
SEEDS = counter()


def by_folder(files, folder, _port):
    for file in files:
        file.rename(folder / "inbox" / file.name)
        time.sleep(1 / SLICES_A_SECOND)


def by_storescu(files, _folder, port):
    subprocess.check_call(
        ["/usr/bin/storescu", "-aet", "CT", "-aec", "CLOTWATCH", "127.0.0.1", str(port), *files]
    )


def by_zip(files, folder, _port):
    Path(shutil.make_archive(folder / "study", "zip", files[0].parent)).rename(folder / "inbox" / "study.zip")


def new_series(volume, folder):
    seed = next(SEEDS)
    return write_series(volume, folder / str(seed), seed=seed, accession=str(seed))


def time_route(label, send, files, folder, port):
    before, start = count(folder, finished), time.perf_counter()
    send(files, folder, port)
    sent = time.perf_counter()
    verdict = wait_for(lambda: count(folder, lambda entry: entry.result) > before)
    images = wait_for(lambda: count(folder, finished) > before)
    result = read_entries(folder / "state")[-1].result
    print(
        f"{label:<22} sent in {sent - start:4.1f} s, verdict {verdict - sent:4.1f} s later, "
        f"images {images - verdict:4.1f} s after that; "
        f"{result.verdict}, {len(result.findings)} findings, ms {result.timings_ms}",
        flush=True,
    )


def time_batch(label, batch, folder):
    before, start = count(folder, finished), time.perf_counter()
    for files in batch:
        files[0].parent.rename(folder / "inbox" / files[0].parent.name)
    first = wait_for(lambda: count(folder, lambda entry: entry.result) > before) - start
    seconds = wait_for(lambda: count(folder, finished) == before + len(batch)) - start
    order = [
        entry.accession
        for entry in sorted(read_entries(folder / "state")[before:], key=lambda e: e.result.finished_at)
    ]
    print(
        f"{label:<22} first verdict {first:.1f} s, "
        f"{60 * len(batch) / seconds:.1f} a minute, in the order {' '.join(order)}"
    )


def study_of_eight(volume, folder):
    """The thin series comes last."""
    batch = [new_series(resized(volume, (54, 512, 512)), folder) for _ in range(7)] + [
        new_series(volume, folder)
    ]
    for file in (file for files in batch for file in files):
        image = pydicom.dcmread(file)
        image.StudyInstanceUID, image.PatientID = "1.2.826.123456789", "8"
        image.SliceThickness = 1 if file in batch[-1] else 5
        image.save_as(file)
    return batch


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    volume = resized(read_volume(*find_series([parser.parse_args().folder])), (270, 512, 512))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = f'receiver = {{ host = "127.0.0.1", port = {port}, callers = {{ CT = "127.0.0.1" }} }}'
    with TemporaryDirectory() as name, serving(folder := Path(name), settings):
        for label, send in (("hot folder", by_folder), ("C-STORE", by_storescu), ("zip", by_zip)):
            time_route(label, send, new_series(volume, folder), folder, port)
        for file in (files := new_series(volume, folder)):
            to_jpeg_2000(file)
        time_route("hot folder, JPEG 2000", by_folder, files, folder, port)
        time_batch("ten studies", [new_series(volume, folder) for _ in range(10)], folder)
        time_batch("eight series of one", study_of_eight(volume, folder), folder)


if __name__ == "__main__":
    main()
