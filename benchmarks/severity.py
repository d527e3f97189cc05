"""Scores the naming of arteries and the obstruction index on model trees, whose truth is known."""

import argparse
from collections import Counter

import numpy as np

from tests.appliance.analysis.model_lungs import SEGMENTS, TUBES, ModelLungs, model_lungs

PARENTS = {name: entry[0] for name, entry in (TUBES | SEGMENTS).items()}
LARGE = [name for name in TUBES if name.startswith(("right", "left"))]
#: The lobes of the segments that arise from no lobar artery.
LOBES = {
    "lingula": "left upper lobe",
    "right interlobar": "right lower lobe",
    "left interlobar": "left lower lobe",
}


def feeders(name: str | None) -> set[str]:
    return {name, *feeders(PARENTS[name])} if name else set()


def qanadli_percent(narrowed: list[str], occluded: list[str]) -> float:
    fed_by = [feeders(segment) for segment in SEGMENTS]
    return 2.5 * sum(2 if path & {*occluded} else bool(path & {*narrowed}) for path in fed_by)


def count_names(lungs: ModelLungs, counts: Counter[str]) -> None:
    for name in (*LARGE, *SEGMENTS):
        finding = lungs.grade(lungs.clot(name, 0.55, 0.85)).emboli[0].finding
        if name in SEGMENTS:
            kind, level, artery = "segment", "segmental", LOBES.get(str(PARENTS[name]), PARENTS[name])
        else:
            kind, level, artery = "large", "central" if "main" in name else "lobar", name
        named = "right" if finding.artery == artery else "wrong" if finding.artery else "left open"
        counts.update(
            [f"{kind}: artery {named}", f"{kind}: level {'right' if finding.level == level else 'wrong'}"]
        )


def obstruction_error(lungs: ModelLungs, rng: np.random.Generator) -> float:
    """For one to five clots, of which a third occlude."""
    names = rng.choice([*LARGE, *LARGE, *SEGMENTS], rng.integers(1, 6)).tolist()
    occluded = [name for name in dict.fromkeys(names) if rng.random() < 1 / 3]
    narrowed = [name for name in dict.fromkeys(names) if name not in occluded]
    return lungs.obstruction(narrowed, occluded) - qanadli_percent(narrowed, occluded)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=8)
    counts, errors = Counter[str](), []
    # The thresholds were chosen on trees with lower seeds.
    for seed in range(100, 100 + parser.parse_args().trees):
        lungs, rng = model_lungs(seed), np.random.default_rng(seed)
        count_names(lungs, counts)
        errors += [obstruction_error(lungs, rng) for _ in range(10)]
    for label, count in sorted(counts.items()):
        print(f"{label}: {count}")
    sizes = np.abs(errors)
    print(f"obstruction: within 5 points in {(sizes <= 5).sum()} of {len(sizes)}, at worst {sizes.max():.0f}")
    print(f"obstruction: mean error {np.mean(errors):+.1f}, mean size {sizes.mean():.1f}")


if __name__ == "__main__":
    main()
