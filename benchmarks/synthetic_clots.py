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

from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume
from appliance.pipeline import open_analyser
from export.datasets import LabelledScan
from export.evaluation.pooling import pool
from export.evaluation.scoring import score_scan
from export.evaluation.tables import emboli_tables
from export.pack import CHEST_SPACING_MM, SUFFIX, load_scan
from export.synthesis.scene import SynthesisSettings, synthesise_scene
from export.synthesis.source import SourceScan

SYNTHESIS = SynthesisSettings(clots=(8, 8), decoys=0, trunk_hu=(220, 500), collapse=0)


def synthetic_scans(chest, count):
    torch.manual_seed(0)
    rng, source = np.random.default_rng(0), SourceScan.of(chest, torch.device("cpu"))
    grid = Grid.upright((0, 0, 0), np.subtract(chest.labels.shape[::-1], 1), CHEST_SPACING_MM)
    for _ in range(count):
        scene = synthesise_scene(rng, source, SYNTHESIS)
        yield LabelledScan(
            Volume(scene.hu.numpy().astype(np.int16), grid, chest.slice_mm), scene.clot.numpy()
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pack", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--scenes", type=int, default=3, help="for each scan")
    options = parser.parse_args()
    scores = []
    for model in options.models:
        with open_analyser(model) as analyser:
            for packed in map(load_scan, sorted(options.pack.glob(f"*{SUFFIX}"))):
                unseen = packed.name not in analyser.model.manifest.training_cases
                if unseen and packed.chest and not packed.chest.clot.any():
                    scans = synthetic_scans(packed.chest, options.scenes)
                    scores += (score_scan(packed.name, scan, analyser.examine(scan.volume)) for scan in scans)
    rich.print(f"Synthetic clots, in {len(scores)} scenes", *emboli_tables(pool(scores)))


if __name__ == "__main__":
    main()
