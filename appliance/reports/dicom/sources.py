"""The source images as highdicom wants to see them.

They are made from what the reader found, so that no file is read again and no fault in one gets in the way.
"""

from collections.abc import Iterable

import numpy as np
from highdicom import PixelMeasuresSequence, PlaneOrientationSequence, PlanePositionSequence
from pydicom import Dataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage
from pydicom.valuerep import DSfloat

from appliance.imaging.slices import Slice
from appliance.imaging.volume import Volume
from appliance.reports.dicom.filing import Filing, is_usable, without_character_set


class Sources:
    def __init__(self, filing: Filing, volume: Volume) -> None:
        self._filing, self._volume = filing, volume
        self._images = [image for image in volume.images if image]
        first = self._images[0]
        self.multi_frame = first.pixels.frames > 1
        files = {image.pixels.source: image.pixels.instance_uid for image in self._images}
        self._distinct = len(set(files.values())) == len(files)
        self.orientation = PlaneOrientationSequence("PATIENT", _decimals(first.plane.cosines))
        step_mm = abs(float(volume.grid.affine[:3, 0] @ first.plane.normal))
        self.measures = PixelMeasuresSequence(_decimals(first.plane.spacing_yx_mm), *_decimals([step_mm] * 2))

    def position(self, z: int) -> PlanePositionSequence:
        image = self._volume.images[z]
        point = image.position_lps if image else self._volume.grid.to_lps((z, 0, 0))
        return PlanePositionSequence("PATIENT", _decimals(point))

    def datasets(self, levels: Iterable[int]) -> list[Dataset]:
        """The images at these levels, the nearest standing in for a missing one; or their frames' file."""
        present = np.flatnonzero([image is not None for image in self._volume.images])
        nearest = dict.fromkeys(int(abs(present - z).argmin()) for z in levels)
        images = [self._images[index] for index in nearest]
        return [self._frames(images[0])] if self.multi_frame else list(map(self._single, images))

    def references(self) -> list[Dataset]:
        """All source files, with no more than names them."""
        return list(
            {dataset.SOPInstanceUID: dataset for dataset in map(self._reference, self._images)}.values()
        )

    def levels_of_frames(self) -> list[int] | None:
        """The level of each frame in turn, if the volume is all of one file and no more."""
        frames = [image.frame for image in self._images]
        whole = sorted(frames) == list(range(self._images[0].pixels.frames))
        return np.argsort(frames).tolist() if whole and len(frames) == len(self._volume.images) else None

    def _single(self, image: Slice) -> Dataset:
        dataset = self._common(image)
        dataset.ImagePositionPatient = _decimals(image.position_lps)
        dataset.update(self.orientation[0])
        dataset.update(self.measures[0])
        return dataset

    def _frames(self, image: Slice) -> Dataset:
        dataset, shared = self._common(image), Dataset()
        shared.PlaneOrientationSequence, shared.PixelMeasuresSequence = self.orientation, self.measures
        dataset.SharedFunctionalGroupsSequence = [shared]
        frames = {
            other.frame: other
            for header in self._filing.series.headers
            for other in header.slices
            if other.pixels == image.pixels
        }
        dataset.NumberOfFrames = image.pixels.frames
        dataset.PerFrameFunctionalGroupsSequence = [Dataset() for _ in range(image.pixels.frames)]
        for frame, groups in enumerate(dataset.PerFrameFunctionalGroupsSequence):
            position = _decimals(frames.get(frame, image).position_lps)
            groups.PlanePositionSequence = PlanePositionSequence("PATIENT", position)
        return dataset

    def _reference(self, image: Slice) -> Dataset:
        filing, pixels, dataset = self._filing, image.pixels, Dataset()
        dataset["StudyInstanceUID"] = filing.study["StudyInstanceUID"]
        usual_class = EnhancedCTImageStorage if self.multi_frame else CTImageStorage
        dataset.SOPClassUID = pixels.sop_class if is_usable(pixels.sop_class) else usual_class
        place = "" if self.multi_frame else str(image.position_lps)
        dataset.SOPInstanceUID = filing.kept(pixels.instance_uid if self._distinct else "", "image", place)
        dataset.SeriesInstanceUID = filing.series_uid
        return dataset

    def _common(self, image: Slice) -> Dataset:
        dataset = self._reference(image)
        dataset.update(without_character_set(self._filing.study))
        dataset.Modality = "CT"
        dataset.PositionReferenceIndicator = ""
        dataset.Rows, dataset.Columns = image.plane.shape_yx
        return dataset


def _decimals(values: Iterable[float]) -> list[DSfloat]:
    return [DSfloat(float(value), auto_format=True) for value in values]
