"""Sensitivity to synthetic clots, by size, occlusion and level, in scans that each model did not train on.

python benchmarks/synthetic_clots.py PACK MODEL...

The clots come from the generator that the models learnt from, so this flatters them. It is a finer signal
than a handful of real emboli for comparing recipes, and no measure of accuracy.
"""

import argparse
from pathlib import Path

import numpy as np
import rich
import torch

from appliance.domain.result import Finding
from appliance.pipeline import open_analyser
from export.evaluation.matching import MAIN_TOLERANCE_MM, match
from export.evaluation.pooling import pool
from export.evaluation.scoring import score_scan
from export.evaluation.tables import emboli_tables
from export.pack import SUFFIX, load_scan
from export.training.trials import with_synthetic_clots

THIN_MM = 1.5


def synthetic_scans(chest, count):
    return with_synthetic_clots(chest, count, torch.device("cpu"))


def matched(scan, points, scores):
    candidates = [
        Finding(point_mm=tuple(point), score=float(score), volume_ml=0, side="left", level="lobar")
        for point, score in zip(points, scores, strict=True)
    ]
    return match(scan.clot, scan.volume.grid, (), candidates)[MAIN_TOLERANCE_MM]


def wholly_synthetic(chest, scan):
    """For each embolus of a scene, whether it is clear of the chest's real emboli."""
    real_points = scan.volume.grid.to_lps(np.argwhere(chest.clot & scan.clot)[::20])
    return [not embolus.score for embolus in matched(scan, real_points, np.ones(len(real_points))).emboli]


def unseen_chests(pack, analyser):
    for file in sorted(pack.glob(f"*{SUFFIX}")):
        if file.stem not in analyser.model.manifest.training_cases and (chest := load_scan(file).chest):
            yield file.stem, chest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pack", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--scenes", type=int, default=3, help="for each scan")
    parser.add_argument("--thin-scenes", type=int, default=8, help=f"for each with slices up to {THIN_MM} mm")
    options = parser.parse_args()
    thin, thick = [], []
    for model in options.models:
        with open_analyser(model) as analyser:
            for name, chest in unseen_chests(options.pack, analyser):
                if not chest.clot.any():
                    scores, count = (
                        (thin, options.thin_scenes) if chest.slice_mm <= THIN_MM else (thick, options.scenes)
                    )
                    scans = synthetic_scans(chest, count)
                    scores += (score_scan(name, scan, analyser.examine(scan.volume)) for scan in scans)
    for kind, scores in (("thin-slice", thin), ("thick-slice", thick), ("in all", thin + thick)):
        if scores:
            rich.print(f"Synthetic clots, in {len(scores)} scenes {kind}", *emboli_tables(pool(scores)))


if __name__ == "__main__":
    main()
