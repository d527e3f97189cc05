"""What each part of the default detector's score buys, on synthetic clots in scans that it has not seen.

python benchmarks/ingredients.py PACK MODEL...

Each scene is analysed once, and its candidates are then scored in each way. A row's threshold is chosen on
these same scenes. Real emboli, and synthetic ones that touch them, count neither way.
"""

import argparse
from itertools import compress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import rich
from rich.table import Table
from scipy.special import expit
from synthetic_clots import THIN_MM, matched, synthetic_scans, unseen_chests, wholly_synthetic

from appliance.analysis.emboli import detector, scoring
from appliance.pipeline import open_analyser

BANDS_ML = {"under 0.1 mL": (0, 0.1), "0.1 to 0.5 mL": (0.1, 0.5), "0.5 mL or more": (0.5, np.inf)}
FALSE_POSITIVES_A_SCENE = 0.3
WAYS = (
    "by size, as in format 1",
    "the peak",
    "and the tree",
    "and the bolus",
    "and the scout",
    "and the specialist",
)


def score_in_each_way(analyser, volume):
    """The candidates' points, and their scores by the name of the way."""
    with (
        patch.object(detector, "consult", wraps=detector.consult) as consult,
        patch.object(detector, "combine", wraps=detector.combine) as combine,
    ):
        analyser.examine(volume)
    if not combine.called:
        return [], {}
    _, search, grid, proposals = consult.call_args.args
    scout, peak, specialist, penalty, trunk_hu = combine.call_args.args
    ways = (
        [scoring.score_by_size(part, grid.voxel_ml) for part in proposals],
        expit(peak / 2),
        expit((peak - penalty) / 2),
        scoring.combine(0, peak, 0.5, penalty, trunk_hu),
        scoring.combine(scout, peak, 0.5, penalty, trunk_hu),
        scoring.combine(scout, peak, specialist, penalty, trunk_hu),
    )
    points = [grid.to_lps(part.point_zyx) for part in proposals]
    kept = [index for index, point in enumerate(points) if search.anatomy.in_territory(point)]
    return [points[index] for index in kept], dict(zip(WAYS, np.array(ways)[:, kept], strict=True))


def tally(analyser, chest, scenes, by_way):
    """Adds each synthetic embolus's volume and best score, and the scores of the false candidates."""
    for scan in synthetic_scans(chest, scenes):
        synthetic = wholly_synthetic(chest, scan)
        points, ways = score_in_each_way(analyser, scan.volume)
        for way in by_way:
            outcome = matched(scan, points, ways.get(way, ()))
            emboli = compress(outcome.emboli, synthetic)
            by_way[way][0].extend((each.volume_ml, each.score or 0) for each in emboli)
            by_way[way][1].extend(outcome.false_scores)


def row(emboli, false_scores, threshold):
    volume_ml, found = np.array(emboli)[:, 0], np.array(emboli)[:, 1] >= threshold
    bands = (found[(volume_ml >= low) & (volume_ml < high)] for low, high in BANDS_ML.values())
    counts = (f"{band.sum()} of {len(band)}, {band.mean():.0%}" for band in bands)
    return f"{threshold:.3f}", *counts, str(sum(score >= threshold for score in false_scores))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pack", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument(
        "--scenes", type=int, default=10, help="for each scan; twice as many if it is thin-slice"
    )
    options = parser.parse_args()
    by_way, scenes = {way: ([], []) for way in WAYS}, 0
    for model in options.models:
        with open_analyser(model) as analyser:
            for _, chest in unseen_chests(options.pack, analyser):
                count = options.scenes * (2 if chest.slice_mm <= THIN_MM else 1)
                tally(analyser, chest, count, by_way)
                scenes += count
    table = Table("score", "threshold", *BANDS_ML, "false", title=f"Synthetic clots, in {scenes} scenes")
    for way, (emboli, false_scores) in by_way.items():
        first_refused = sorted(false_scores, reverse=True)[int(FALSE_POSITIVES_A_SCENE * scenes)]
        table.add_row(way, *row(emboli, false_scores, np.nextafter(first_refused, 1)))
    table.add_row("at the operating point", *row(*by_way[WAYS[-1]], analyser.model.manifest.operating_point))
    rich.print(table)


if __name__ == "__main__":
    main()
