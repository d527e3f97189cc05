"""Times whole commands on the CPU as scans grow, and in each lossless compression. Needs dcmtk.

python benchmarks/scaling.py DICOM_FOLDER

The folder's one series is resampled to each size, so the chest stays the same; is given a neck and a belly;
or is repeated end to end.
"""

import argparse
import json
import subprocess
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import imagecodecs
import numpy as np
import pydicom
from measuring import median_seconds, run_clotwatch
from pydicom.encaps import encapsulate
from scipy import ndimage

from appliance.demo.dicom import write_series
from appliance.imaging.grid import Grid
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series
from engines.kernels.resample import resample
from tests.appliance.imaging.scans import join_frames

REPEATS = 1
SIZES_ZYX = ((100, 512, 512), (1000, 512, 512), (3000, 512, 512), (1000, 1024, 1024))


def resized(volume, shape_zyx):
    scale = np.diag([*(np.subtract(volume.hu.shape, 1) / np.subtract(shape_zyx, 1)), 1])
    hu = resample(volume.hu, scale, shape_zyx).astype(np.int16)
    return replace(volume, hu=hu, grid=Grid(shape_zyx, volume.grid.affine @ scale))


def repeated(volume, times):
    """Every other copy is upside down, so that the slices run on without a break.

    Each is 1 HU brighter than the last, or the reader would refuse its slices as duplicates.
    """
    hu = np.concatenate([volume.hu[:: (-1) ** copy] + copy for copy in range(times)])
    return replace(volume, hu=hu, grid=Grid(hu.shape, volume.grid.affine))


def neck_to_pelvis(volume):
    """The end slices, with the air inside the body filled, run on for 15 cm above and 45 cm below."""
    below, above = (
        np.broadcast_to(
            np.where(ndimage.binary_fill_holes(image > -500), image.clip(-100), image),
            (round(length_mm / volume.grid.spacing_mm[0]), *image.shape),
        )
        for image, length_mm in ((volume.hu[0], 450), (volume.hu[-1], 150))
    )
    hu = np.concatenate([below, volume.hu, above])
    return replace(volume, hu=hu, grid=Grid(hu.shape, volume.grid.affine))


def to_jpeg_2000(file):
    image = pydicom.dcmread(file)
    image.PixelData = encapsulate(
        [imagecodecs.jpeg2k_encode(image.pixel_array, codecformat="j2k", reversible=True)]
    )
    image["PixelData"].VR = "OB"
    image.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000Lossless
    image.save_as(file)


CODECS = {
    "uncompressed": None,
    "JPEG Lossless": lambda file: subprocess.check_call(["dcmcjpeg", file, file]),
    "JPEG-LS": lambda file: subprocess.check_call(["dcmcjpls", file, file]),
    "JPEG 2000": to_jpeg_2000,
}


def time_scan(label, volume, compress=None, *, multi_frame=False):
    with TemporaryDirectory() as folder:
        files = write_series(volume, Path(folder), seed=0)
        for file in files if compress else ():
            compress(file)
        if multi_frame:
            join_frames(files)
        runs = []
        command = ("scan", folder, "--json", "--backend=cpu")
        seconds = median_seconds({label: lambda: runs.append(run_clotwatch(*command))}, REPEATS)[label]
    result, peak_gb = json.loads(runs[-1][0]), max(peak for _, peak in runs)
    outcome = f"{result['verdict']}, ms {result['timings_ms']}"
    print(f"{label:<16}{volume.hu.shape!s:<20}{seconds:6.1f} s{peak_gb:6.2f} GB  {outcome}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    volume = read_volume(*find_series([parser.parse_args().folder]))
    for codec, compress in CODECS.items():
        time_scan(codec, volume, compress)
    time_scan("multi-frame", volume, multi_frame=True)
    time_scan("neck to pelvis", neck_to_pelvis(volume))
    for shape_zyx in SIZES_ZYX:
        time_scan("resampled", resized(volume, shape_zyx))
    time_scan("repeated", repeated(volume, 5))


if __name__ == "__main__":
    main()
