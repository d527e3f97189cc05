"""Whether the model finds the same in 8-bit integers as in FP32: in real scans, and of synthetic clots.

python benchmarks/int8_agreement.py PACK FOLDER...
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from synthetic_clots import synthetic_scans

from appliance.errors import ClotwatchError
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series
from appliance.pipeline import Analyser
from engines.backend import Backend
from engines.model import load_model
from engines.openvino_runner import OpenVinoRunner
from export.pack import SUFFIX, load_scan

#: The innermost point of a long clot may move along it. Further apart, two candidates are not the same one.
SAME_MM = 10


def analyser_in(model, precision):
    def load(model, network):
        return OpenVinoRunner(model, network, precision if model.spec(network).int8_ranges else "fp32")

    return Analyser(model, Backend("cpu", load))


def real_volumes(folders):
    for series in find_series(folders):
        try:
            yield read_volume(series)
        except ClotwatchError as error:
            print(f"Left out: {error}")


def synthetic_volumes(pack, scenes):
    for packed in map(load_scan, sorted(pack.glob(f"*{SUFFIX}"))):
        if packed.chest and not packed.chest.clot.any() and not packed.phantom:
            yield from (scan.volume for scan in synthetic_scans(packed.chest, scenes))


def score_near(finding, candidates):
    distances = [np.linalg.norm(np.subtract(finding.point_mm, other.point_mm)) for other in candidates]
    return candidates[np.argmin(distances)].score if distances and min(distances) <= SAME_MM else 0


def compare(title, volumes, model):
    analysers = [analyser_in(model, precision) for precision in ("fp32", "int8")]
    counts, shifts, least = Counter(), [], model.manifest.operating_point
    for volume in volumes:
        exact, rounded = (analyser.examine(volume) for analyser in analysers)
        counts["scans"] += 1
        counts["verdicts that differ"] += exact.verdict != rounded.verdict
        counts["findings in FP32"] += len(exact.findings)
        counts["of those, lost"] += sum(score_near(f, rounded.candidates) < least for f in exact.findings)
        counts["gained"] += sum(score_near(f, exact.candidates) < least for f in rounded.findings)
        shifts += (score_near(f, rounded.candidates) - f.score for f in exact.candidates if f.score > 0.8)
    print(title, dict(counts))
    median, most = np.quantile(np.abs(shifts), [0.5, 0.95])
    print(f"  {len(shifts)} scores over 0.8 moved by a median of {median:.3f}; 95% by {most:.3f} at most")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pack", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--scenes", type=int, default=3, help="for each scan")
    options, model = parser.parse_args(), load_model("default")
    compare("Real", real_volumes(options.folders), model)
    compare("Synthetic", synthetic_volumes(options.pack, options.scenes), model)


if __name__ == "__main__":
    main()
