"""Scores the default model and the papers' four on the same scans, and draws their FROC curves together.

python benchmarks/methods.py DATA... [--picture docs/froc.png]

Only the scans that none of the five trained on are scored.
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from engines.model import load_model
from export.datasets import select_cases
from export.evaluation.matching import MAIN_TOLERANCE_MM
from export.evaluation.plot import plot_curve
from export.evaluation.run import evaluate_cases

STYLES = {
    "default": ("#000000", "-", "o"),
    "unet-2d": ("#E69F00", ":", "s"),
    "unet-2.5d": ("#009E73", "--", "^"),
    "unet-3axis": ("#0072B2", "-", "D"),
    "em": ("#D55E00", "-.", "v"),
}
#: Of false positives a scan.
BUDGETS = (0, 0.5, 1, 2)
#: The curves often coincide, so each is drawn this many inches below the last.
NUDGE = 0.035


def print_table(detections):
    print("Model", "Emboli found", "False positives", *(f"Within {budget}" for budget in BUDGETS), sep=" | ")
    for model, detection in detections.items():
        found, false = detection.sensitivity, detection.false_positives
        within = (best.found if (best := detection.best_within(budget)) else 0 for budget in BUDGETS)
        counts = f"{found.count} of {found.total}", f"{false} in {detection.searched_scans}"
        print(model, *counts, *within, sep=" | ")


def draw(detections, picture):
    figure = Figure(figsize=(7.5, 4.4), dpi=120, layout="constrained")
    axes = figure.subplots()
    widest = 1.2 * max(*BUDGETS, *(d.per_scan(d.false_positives) for d in detections.values()))
    for index, (model, detection) in enumerate(detections.items()):
        plot_curve(axes, model, detection, widest, STYLES[model])
        shift = ScaledTranslation(0, (len(detections) // 2 - index) * NUDGE, figure.dpi_scale_trans)
        for line in axes.lines[-2:]:
            line.set_transform(axes.transData + shift)
    emboli, scans = detection.sensitivity.total, detection.searched_scans
    axes.set(
        title=f"{emboli} emboli in {scans} scans that no network trained on", ylabel="Share of emboli found"
    )
    axes.set(xlim=(-widest / 50, widest), ylim=(-0.05, 1.08), xlabel="False positives a scan")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(title="At the operating point (marked)", loc="lower right")
    figure.savefig(picture)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--picture", type=Path, default=Path("froc.png"))
    options = parser.parse_args()
    seen = {name for model in STYLES for name in load_model(model).manifest.training_cases}
    cases = [case for case in select_cases(options.data) if case.name not in seen]
    if not cases:
        parser.error("each of these scans was trained on by one of the models")
    detections = {
        model: evaluate_cases(cases, [model]).summary.detection[MAIN_TOLERANCE_MM] for model in STYLES
    }
    print_table(detections)
    draw(detections, options.picture)


if __name__ == "__main__":
    main()
