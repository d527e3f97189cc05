"""The heart's diameters against reference calipers, and the anatomy's Dice, on scans that a model left out.

python benchmarks/heart.py DATA... --models MODEL... [--pack PACK]

The calipers in heart_calipers.toml and the pack's labels are model-labelled; no radiologist has checked them.
"""

import argparse
import tomllib
from pathlib import Path

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy, find_anatomy
from appliance.analysis.anatomy.structures import PARTS
from appliance.analysis.heart.measurement import measure_heart
from appliance.domain.result import Caliper, Heart
from appliance.imaging.grid import Grid
from engines.backend import open_backend
from engines.model import load_model
from export.datasets import select_cases
from export.pack import BODY_SPACING_MM, SUFFIX, load_scan

TOLERANCES = {"rv_lv_ratio": 0.15, "trunk_mm": 3}


def read_references():
    tables = tomllib.loads(Path(__file__).with_name("heart_calipers.toml").read_text("utf-8"))
    return {
        name: Heart.of(Caliper(site, *ends) for site, ends in table.items()) for name, table in tables.items()
    }


def dice_by_part(anatomy, volume, packed):
    truth = Anatomy(Grid.upright(*volume.grid.bounds_lps(), BODY_SPACING_MM), packed.labels, packed.chambers)
    index_map = truth.grid.index_map(anatomy.grid)
    for name, part in list(PARTS.items())[1:]:
        true = truth.mask(part)
        found = ndimage.affine_transform(anatomy.mask(part), index_map, 0, true.shape, order=0)
        yield f"{name} {2 * np.sum(found & true) / (found.sum() + true.sum()):.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--models", nargs="+", default=["default"])
    parser.add_argument("--pack", type=Path, help="with the labels to take Dice against")
    parser.add_argument("--trained-too", action="store_true", help="also scans that a model trained on")
    options = parser.parse_args()
    references, pairs = read_references(), []
    cases = [case for case in select_cases(options.data, ()) if case.name in references]
    for model in map(load_model, options.models):
        with open_backend() as backend:
            runner = backend.load(model, "anatomy")
            seen = () if options.trained_too else model.manifest.training_cases
            for case in (case for case in cases if case.name not in seen):
                volume, reference = case.load().volume, references[case.name]
                anatomy = find_anatomy(runner, backend.upload(volume.hu), volume.grid)
                heart = measure_heart(volume, anatomy)
                pairs.append((heart, reference))
                fields = ("rv_mm", "lv_mm", *TOLERANCES)
                figures = (
                    f"{field} {getattr(heart, field)} ({getattr(reference, field)})" for field in fields
                )
                print(case.name, *figures, heart.reason or "", sep="  ")
                if options.pack:
                    packed = load_scan(options.pack / f"{case.name}{SUFFIX}")
                    print("  Dice", *dice_by_part(anatomy, volume, packed), sep="  ")
    for field, tolerance in TOLERANCES.items():
        given = [(getattr(heart, field), getattr(reference, field)) for heart, reference in pairs]
        errors = [round(abs(found - true), 2) for found, true in given if found and true]
        within = sum(error <= tolerance for error in errors)
        print(f"{field}: within {tolerance} in {within} of {len(errors)} compared, of {len(pairs)} scans")


if __name__ == "__main__":
    main()
