"""Writes all that goes with a result's JSON: key images, SEG, SR, the report and the mask."""

import gzip
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import Dataset

from appliance.analysis.evidence import Analysis
from appliance.domain.result import Files, Verdict
from appliance.imaging.grid import Grid
from appliance.imaging.series import Series
from appliance.reports.dicom.captures import make_capture
from appliance.reports.dicom.derived import DerivedObjects
from appliance.reports.dicom.seg import label_emboli, make_seg
from appliance.reports.dicom.sources import Sources
from appliance.reports.dicom.sr import make_sr
from appliance.reports.pages import lay_out_pages
from appliance.reports.pictures import draw_pictures
from appliance.reports.report import make_report
from appliance.storage import make_private_folder, write_atomically
from engines.arrays import Array

_LPS_TO_RAS = np.diag([-1, -1, 1, 1])


def write_outputs(series: Series, analysis: Analysis, folder: Path, *, nifti: bool = False) -> Files:
    """Into a folder of the result's own, under `folder`. A series that was skipped gets none, as a rule."""
    result, volume = analysis.result, analysis.volume
    if result.verdict is Verdict.SKIPPED and not result.replaces:
        return {}
    own = folder.absolute() / result.id
    make_private_folder(folder)
    make_private_folder(own)

    def write(name: str, content: bytes | Dataset | Image.Image) -> str:
        write_atomically(own / name, _encoded(content))
        return str(own / name)

    derived, pictures = (
        DerivedObjects(series, result),
        draw_pictures(analysis, series.headers[0].series_number),
    )
    captures = [make_capture(derived, page, n) for n, page in enumerate(lay_out_pages(result, pictures), 1)]
    files: Files = {
        "key_images": [write(f"key-{n:02}.dcm", capture) for n, capture in enumerate(captures, 1)],
        "report": write("report.html", make_report(result, series.study, pictures)),
    }
    sources = Sources(derived, volume) if volume and volume.images else None
    evidence = [captures[0], *(sources.references() if sources else ())]
    if volume and (nifti or analysis.emboli):
        labels = label_emboli(analysis.emboli, volume.grid)
        if sources and analysis.emboli:
            evidence.append(make_seg(derived, sources, labels))
            files["seg"] = write("seg.dcm", evidence[-1])
        if nifti:
            files["nifti"] = write("mask.nii.gz", _nifti(labels, volume.grid))
    if pictures.overview:
        preview = pictures.findings[0].views[1] if pictures.findings else pictures.overview[0]
        files["preview"] = write("preview.png", preview)
    return files | {"sr": write("sr.dcm", make_sr(derived, evidence, sources, analysis.emboli))}


def _encoded(content: bytes | Dataset | Image.Image) -> bytes:
    if isinstance(content, bytes):
        return content
    encoded = BytesIO()
    if isinstance(content, Dataset):
        content.save_as(encoded, enforce_file_format=True)
    else:
        content.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()


def _nifti(labels: Array, grid: Grid) -> bytes:
    from nibabel.nifti1 import Nifti1Image

    image = Nifti1Image(labels.T, _LPS_TO_RAS @ grid.affine[:, [2, 1, 0, 3]])  # type: ignore[no-untyped-call]
    image.header.set_xyzt_units("mm")  # type: ignore[no-untyped-call]
    return gzip.compress(image.to_bytes(), compresslevel=1)
