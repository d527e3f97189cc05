"""Scores the default model and the papers' four on the same scans, and draws their FROC curves together.

python benchmarks/methods.py DATA... --pack PACK [--picture docs/froc.png]

Only the scans that none of the models trained on are scored. Their few real emboli cannot rank the methods,
so synthetic scenes of the same patients are scored too. Real emboli in those count neither way.
"""

import argparse
from itertools import compress
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import ScaledTranslation
from msgspec.structs import replace
from synthetic_clots import THIN_MM, synthetic_scans, wholly_synthetic

from appliance.pipeline import open_analyser
from engines.model import load_model
from export.datasets import select_cases
from export.evaluation.matching import MAIN_TOLERANCE_MM
from export.evaluation.plot import plot_curve
from export.evaluation.pooling import pool
from export.evaluation.run import evaluate_cases
from export.evaluation.scoring import score_scan
from export.pack import SUFFIX, load_scan

STYLES = {
    "default": ("#000000", "-", "o"),
    "unet-2d": ("#E69F00", ":", "s"),
    "unet-2.5d": ("#009E73", "--", "^"),
    "unet-3axis": ("#0072B2", "-", "D"),
    "em": ("#D55E00", "-.", "v"),
}
#: Of false positives a scan.
BUDGETS = (0, 0.5, 1, 2)
#: The curves of a few emboli coincide, so each is drawn this many inches below the last.
NUDGE = 0.035


def synthetic_scenes(pack, cases, count):
    """Each scene, with the emboli of it that count."""
    for case in cases:
        chest = load_scan(pack / f"{case.name}{SUFFIX}").chest
        for scan in synthetic_scans(chest, count * (2 if chest.slice_mm <= THIN_MM else 1)):
            yield scan, wholly_synthetic(chest, scan)


def score_scenes(model, scenes):
    scores = []
    with open_analyser(model) as analyser:
        for scan, counted in scenes:
            score = score_scan("", scan, analyser.examine(scan.volume))
            match = score.matches[MAIN_TOLERANCE_MM]
            match = replace(match, emboli=tuple(compress(match.emboli, counted)))
            scores.append(replace(score, matches=score.matches | {MAIN_TOLERANCE_MM: match}))
    return pool(scores)


def print_table(kind, detections):
    print(kind, "Emboli found", "False positives", *(f"Within {budget}" for budget in BUDGETS), sep=" | ")
    for model, detection in detections.items():
        found, false = detection.sensitivity, detection.false_positives
        within = (best.found if (best := detection.best_within(budget)) else 0 for budget in BUDGETS)
        counts = f"{found.count} of {found.total}", f"{false} in {detection.searched_scans}"
        print(model, *counts, *within, sep=" | ")


def draw(axes, kind, detections, nudge):
    widest = 1.2 * max(*BUDGETS, *(d.per_scan(d.false_positives) for d in detections.values()))
    for index, (model, detection) in enumerate(detections.items()):
        plot_curve(axes, model, detection, widest, STYLES[model])
        shift = ScaledTranslation(0, (len(detections) // 2 - index) * nudge, axes.figure.dpi_scale_trans)
        for line in axes.lines[-2:]:
            line.set_transform(axes.transData + shift)
    axes.set_title(f"{detection.sensitivity.total} {kind} emboli in {detection.searched_scans} scans")
    axes.set(xlim=(-widest / 50, widest), ylim=(-0.05, 1.08), xlabel="False positives a scan")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(title="At the operating point (marked)", loc="best")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--pack", type=Path, required=True, help="of the same scans")
    parser.add_argument("--scenes", type=int, default=3, help="for each scan; twice as many if thin-slice")
    parser.add_argument("--picture", type=Path, default=Path("froc.png"))
    options = parser.parse_args()
    seen = {name for model in STYLES for name in load_model(model).manifest.training_cases}
    cases = [case for case in select_cases(options.data) if case.name not in seen]
    if not cases:
        parser.error("each of these scans was trained on by one of the models")
    scenes = list(synthetic_scenes(options.pack, cases, options.scenes))
    figure = Figure(figsize=(12, 4.8), dpi=110, layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    left.set_ylabel("Emboli found")
    for axes, kind, nudge, summarise in (
        (left, "real", NUDGE, lambda model: evaluate_cases(cases, [model]).summary),
        (right, "synthetic", 0, lambda model: score_scenes(model, scenes)),
    ):
        detections = {model: summarise(model).detection[MAIN_TOLERANCE_MM] for model in STYLES}
        print_table(kind, detections)
        draw(axes, kind, detections, nudge)
    figure.savefig(options.picture)


if __name__ == "__main__":
    main()
