"""Small series from the phantom writer, and the ways in which the tests alter them."""

import zipfile

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.encaps import encapsulate
from pydicom.uid import EnhancedCTImageStorage, generate_uid

from appliance.demo.dicom import write_series
from appliance.imaging.files import read_headers
from appliance.imaging.grid import Grid
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series
from appliance.imaging.volume import AIR_HU, MAX_HU, Volume

SHAPE = (12, 32, 40)
AFFINE = np.array([[0, 0, 0.75, -15], [0, 0.5, 0, -8], [2.5, 0, 0, -700], [0, 0, 0, 1]])
ANONYMISED = {"StudyInstanceUID": "0", "SeriesInstanceUID": "0", "PatientID": "", "PatientName": ""}


def body(seed=1, *, shape=SHAPE, affine=AFFINE, artery_hu=400, slice_mm=2.5):
    """Noisy tissue in air, with an artery and a speck of metal. No two slices or axes are alike."""
    hu = np.full(shape, AIR_HU, np.int16)
    hu[:, 3:-3, 3:-3] = np.random.default_rng(seed).integers(-40, 80, hu[:, 3:-3, 3:-3].shape)
    hu[:, 6:12, 8:18] += artery_hu
    hu[:, 20, 20] = MAX_HU
    return Volume(hu, Grid(shape, affine), slice_mm)


def write(folder, volume=None, *, seed=1, **attributes):
    files = write_series(volume or body(seed), folder, seed=seed)
    return edit(files, **attributes) if attributes else files


def edit(files, change=None, **attributes):
    """Set attributes (None removes one), then call `change(dataset, index)`, in each file."""
    for index, file in enumerate(files):
        image = pydicom.dcmread(file)
        for keyword, value in attributes.items():
            if value is None:
                image.pop(keyword, None)
            else:
                setattr(image, keyword, value)
        if change:
            change(image, index)
        image.save_as(file)
    return files


def copy(files, folder, **attributes):
    """The same images again, under new instance UIDs."""
    folder.mkdir(exist_ok=True)
    for file in files:
        (folder / file.name).write_bytes(file.read_bytes())
    return edit([folder / file.name for file in files], renew_uid, **attributes)


def compress(files, syntax, encode):
    def change(image, _):
        image.PixelData = encapsulate([encode(image.pixel_array)])
        image["PixelData"].VR = "OB"
        image.file_meta.TransferSyntaxUID = syntax

    return edit(files, change)


def renew_uid(image, _index):
    image.SOPInstanceUID = generate_uid(entropy_srcs=[image.SOPInstanceUID])


def zipped(archive, files):
    with zipfile.ZipFile(archive, "w") as opened:
        for file in files:
            opened.write(file, file.name)
    return archive


def cut(file, size):
    file.write_bytes(file.read_bytes()[:size])


def read_header(file):
    return next(iter(read_headers(file)), None)


def read(folder):
    (series,) = find_series([folder])
    return read_volume(series)


def assert_same(found, expected):
    np.testing.assert_array_equal(found.hu, expected.hu)
    np.testing.assert_allclose(found.grid.affine, expected.grid.affine, atol=1e-6)
    assert found.hu.dtype == np.int16
    assert found.hu.flags.c_contiguous
    assert (found.slice_mm, found.defects) == (expected.slice_mm, ())


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return [dataset]


def join_frames(files, sop_class=EnhancedCTImageStorage):
    """Replace the files with one multi-frame file, whose frames are out of order."""
    images = [pydicom.dcmread(file) for file in files[1::2] + files[::2]]
    joined = pydicom.dcmread(files[0])
    joined.SOPClassUID, joined.NumberOfFrames = sop_class, len(images)
    joined.PixelData = b"".join(image.PixelData for image in images)

    def take(*keywords):
        return item(**{keyword: joined.pop(joined[keyword].tag).value for keyword in keywords})

    joined.SharedFunctionalGroupsSequence = item(
        PixelMeasuresSequence=take("PixelSpacing", "SliceThickness"),
        PlaneOrientationSequence=take("ImageOrientationPatient"),
        PixelValueTransformationSequence=take("RescaleSlope", "RescaleIntercept"),
    )
    del joined.ImagePositionPatient
    joined.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=item(ImagePositionPatient=image.ImagePositionPatient))[0]
        for image in images
    ]
    joined["PerFrameFunctionalGroupsSequence"].is_undefined_length = True
    for file in files:
        file.unlink()
    joined.save_as(files[0])
    return files[0]
