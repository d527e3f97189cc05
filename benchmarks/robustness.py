"""Whether the verdicts hold when left-out scans are made thicker, noisier, sharper, brighter or duller.

python benchmarks/robustness.py PACK MODEL...

Each cell gives the verdict, the emboli found of those that the scan has, and the false positives.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import rich
from rich.table import Table
from synthetic_clots import unseen_chests

from appliance.pipeline import open_analyser
from export.evaluation.matching import MAIN_TOLERANCE_MM
from export.evaluation.scoring import score_scan
from export.training.trials import ALTERATIONS, as_acquired


def outcome(analyser, scan):
    score = score_scan("", scan, analyser.examine(scan.volume))
    match = score.matches[MAIN_TOLERANCE_MM]
    found = sum(embolus.found for embolus in match.emboli)
    return f"{score.verdict}\n{found} of {len(match.emboli)}, {len(match.false_positives)} false"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pack", type=Path)
    parser.add_argument("models", nargs="+")
    options = parser.parse_args()
    table = Table("scan", "as acquired", *ALTERATIONS)
    for model in options.models:
        with open_analyser(model) as analyser:
            for name, chest in unseen_chests(options.pack, analyser):
                scan = as_acquired(chest)
                altered = (replace(scan, volume=alter(scan.volume)) for alter in ALTERATIONS.values())
                table.add_row(name, outcome(analyser, scan), *(outcome(analyser, each) for each in altered))
    rich.print(table)


if __name__ == "__main__":
    main()
