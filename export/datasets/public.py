"""The public sets FUMPE, CAD-PE and READ, as they are downloaded.

Archives unpack with or without folders of their own, so files are known by their names at any depth.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from appliance.errors import InputError
from appliance.imaging.image_files import read_image
from appliance.imaging.reader import read_volume
from export.datasets.case import Case, LabelledScan
from export.datasets.scans import label_by_index, only_series, read_pair


@dataclass(frozen=True)
class PublicSet:
    prefix: str
    credit: str
    #: Patterns for the names of a scan and of its mask, whose one group is the patient's number.
    scan: str
    mask: str
    read: Callable[[Path, Path], LabelledScan]

    def find(self, paths: list[Path]) -> list[Case]:
        """The set's cases among `paths`. Every scan has a mask, an empty one if it has no emboli."""
        scans, masks = dict(_numbered(paths, self.scan)), dict(_numbered(paths, self.mask))
        if not masks:
            return []
        for number in sorted(scans.keys() ^ masks.keys()):
            path, lacks = (scans[number], "mask") if number in scans else (masks[number], "scan")
            raise InputError(f"{path} has no {lacks}; finish the download, or remove it")
        pairs = {number: (scan, masks[number]) for number, scan in scans.items()}
        return [
            Case(f"{self.prefix}-{number}", self.credit, partial(self.read, *pair), pair)
            for number, pair in pairs.items()
        ]


def _numbered(paths: list[Path], pattern: str) -> Iterator[tuple[str, Path]]:
    return ((match[1], path) for path in paths if (match := re.fullmatch(pattern, path.name)))


def _read_fumpe(scan: Path, mask: Path) -> LabelledScan:
    """The mask's slices follow the file names, which run up the body in some patients and down in others."""
    try:
        mask_yxz = np.atleast_3d(loadmat(mask)["Mask"])
    except (OSError, ValueError, KeyError, IndexError, MatReadError, zlib.error) as error:
        raise InputError(f"{mask} holds no readable array named Mask; download it again") from error
    series = only_series(scan)
    volume = read_volume(series)
    corners_lps = [
        pydicom.dcmread(path, stop_before_pixels=True).ImagePositionPatient for path in sorted(series.files)
    ]
    slice_order = np.rint(volume.grid.to_index(corners_lps)[:, 0]).astype(np.intp)
    return label_by_index(volume, mask_yxz.transpose(2, 0, 1), slice_order)


def _read_read(scan: Path, mask: Path) -> LabelledScan:
    """The mask's header is wrong along z. Its slices follow their positions along the images' normal."""
    volume = read_volume(only_series(scan))
    step, down, across = volume.grid.affine[:3, :3].T
    along_normal = np.arange(len(volume.hu)) * np.sign(step @ np.cross(across, down))
    return label_by_index(volume, read_image(mask).voxels, np.argsort(along_normal))


PUBLIC_SETS = (
    PublicSet(
        prefix="fumpe",
        credit="FUMPE: Masoudi et al., Scientific Data 5:180180 (2018), doi:10.1038/sdata.2018.180",
        scan=r"PAT(\d{3})",
        mask=r"PAT(\d{3})\.mat",
        read=_read_fumpe,
    ),
    PublicSet(
        prefix="cadpe",
        credit="CAD-PE: González et al. (2020), arXiv:2003.13440",
        scan=r"(\d{3}|e\d{4})\.nrrd",
        mask=r"0?(\d{3}|e\d{4})RefStd\.nrrd",
        read=read_pair,
    ),
    PublicSet(
        prefix="read",
        credit="READ: Scientific Data (2023), doi:10.1038/s41597-023-02374-x",
        scan=r"(\d\d(?:GE|TS))",
        mask=r"(\d\d(?:GE|TS))\.nii(?:\.gz)?",
        read=_read_read,
    ),
)
