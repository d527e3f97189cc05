"""Shows what lossy JPEG 2000 does to the findings, which the limits of the quality gate rest on.

    python -m benchmarks.compression SERIES...

For each ratio it prints how many of the uncompressed scan's findings remain, how many are new, and the ratio
that the gate reads from the pictures alone.
"""

import sys
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import openjpeg

from appliance.analysis.quality.compression import measure_compression
from appliance.imaging.pixels import clip_hounsfield
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series
from appliance.imaging.volume import Volume
from appliance.pipeline import open_analyser

RATIOS = (15, 30, 60, 100, 150, 300)


def compressed(volume: Volume, ratio: float) -> Volume:
    """The volume after a round trip, with no tag left to tell of it."""
    streams = (openjpeg.encode(picture, bits_stored=16, compression_ratios=[ratio]) for picture in volume.hu)
    hu = np.stack([clip_hounsfield(imagecodecs.jpeg2k_decode(stream)) for stream in streams])
    return replace(volume, hu=hu, images=())


def main(paths: list[Path]) -> None:
    with open_analyser() as analyser:
        for series in find_series(paths):
            volume = read_volume(series)
            clean = analyser.examine(volume)
            for ratio in RATIOS:
                lossy_volume = compressed(volume, ratio)
                lossy = analyser.examine(lossy_volume)
                before, after = clean.clot_mask(volume.grid), lossy.clot_mask(volume.grid)
                kept, old = (
                    sum(mask[region][inside].any() for region, inside in (e.on(volume.grid) for e in emboli))
                    for mask, emboli in ((after, clean.emboli), (before, lossy.emboli))
                )
                print(
                    f"{series.files[0].parent.name} at {ratio}:1: {kept} of {len(clean.emboli)} kept, "
                    f"{len(lossy.emboli) - old} new; read as {measure_compression(lossy_volume):.0f}:1",
                    flush=True,
                )


if __name__ == "__main__":
    main([Path(path) for path in sys.argv[1:]])
