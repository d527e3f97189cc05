"""Times Clotwatch on the CPU beside the first paper's network and a pipeline of the usual libraries.

python benchmarks/side_by_side.py DICOM_FOLDER...

Each folder holds one series. It is timed on an uncompressed copy, which is how scanners mostly send it.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pydicom
import torch
from measuring import median_seconds, run_clotwatch
from peers import PeerPipeline, paper_network

from appliance.imaging.series import find_series
from appliance.pipeline import open_analyser
from engines.openvino_runner import describe_cpu

REPEATS = 3


def uncompress(source, target):
    for index, file in enumerate(sorted(source.iterdir())):
        image = pydicom.dcmread(file)
        if image.file_meta.TransferSyntaxUID.is_compressed:
            image.decompress()
        image.save_as(target / f"{index}.dcm")


def compare(folder, analyser):
    paper, peer = paper_network(), PeerPipeline(analyser.model)
    seconds = median_seconds(
        {
            "process": lambda: run_clotwatch("scan", folder, "--json", "--backend=cpu"),
            # Every slice costs the same, and all of them would take minutes.
            "paper": torch.inference_mode()(lambda: paper(torch.rand(1, 5, 512, 512))),
            "warm": lambda: analyser.analyse(*find_series([folder])).result,
            "peer": lambda: peer(folder),
        },
        REPEATS,
    )
    result = analyser.analyse(*find_series([folder])).result
    print(f"  {result.slices} slices, {result.verdict}; ms {result.timings_ms}")
    for label, ours, other, theirs in (
        ("whole process", seconds["process"], "the paper's network alone", seconds["paper"] * result.slices),
        ("warm, from files", seconds["warm"], "SimpleITK, MONAI and SciPy", seconds["peer"]),
    ):
        print(f"  {label:<17}{ours:6.2f} s   {other:<27}{theirs:7.2f} s{theirs / ours:7.1f}x", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    options = parser.parse_args()
    print(f"{describe_cpu()}, {torch.get_num_threads()} threads; medians of {REPEATS}")
    with open_analyser(backend="cpu") as analyser:
        for folder in options.folders:
            print(folder.name)
            with TemporaryDirectory() as copy:
                uncompress(folder, Path(copy))
                compare(Path(copy), analyser)


if __name__ == "__main__":
    main()
