"""The source images as highdicom wants to see them.

They are made from what the reader found, so that no file is read again and no fault in one gets in the way.
"""

from collections.abc import Iterable

import numpy as np
from highdicom import PixelMeasuresSequence, PlaneOrientationSequence, PlanePositionSequence
from numpy.typing import ArrayLike
from pydicom import Dataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage
from pydicom.valuerep import DSfloat

from appliance.imaging.grid import Floats
from appliance.imaging.slices import Slice
from appliance.imaging.volume import Volume
from appliance.reports.dicom.derived import DerivedObjects, is_usable, without_character_set


class Sources:
    def __init__(self, derived: DerivedObjects, volume: Volume) -> None:
        self._derived, self._volume = derived, volume
        self._images = [image for image in volume.images if image]
        self._levels = np.flatnonzero([image is not None for image in volume.images])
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
        images = [self._images[index] for index in dict.fromkeys(map(self._nearest, levels))]
        return [self._frames(images[0])] if self.multi_frame else list(map(self._single, images))

    def image_at(self, point_lps: ArrayLike) -> tuple[str, str, list[int] | None]:
        """The SOP class, the instance and the frame, if it has frames, of the image nearest to a point."""
        image = self._image_at(point_lps)
        reference = self._reference(image)
        frames = [image.frame + 1] if image.pixels.frames > 1 else None
        return reference.SOPClassUID, reference.SOPInstanceUID, frames

    def pixels_on_one_image(self, points_lps: Floats) -> Floats | None:
        """Their columns and rows from the corner of the image at their middle. None if they lie off it."""
        image = self._image_at(points_lps.mean(axis=0))
        offsets_mm = points_lps - image.position_lps
        if abs(offsets_mm @ image.plane.normal).max() > self._volume.slice_mm:
            return None
        along_mm = offsets_mm @ np.reshape(image.plane.cosines, (2, 3)).T
        return np.asarray(along_mm / image.plane.spacing_yx_mm[::-1] + 0.5)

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

    def _nearest(self, z: float) -> int:
        return int(abs(self._levels - z).argmin())

    def _image_at(self, point_lps: ArrayLike) -> Slice:
        return self._images[self._nearest(self._volume.grid.to_index(point_lps)[0])]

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
            for header in self._derived.series.headers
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
        derived, pixels, dataset = self._derived, image.pixels, Dataset()
        dataset["StudyInstanceUID"] = derived.study["StudyInstanceUID"]
        usual_class = EnhancedCTImageStorage if self.multi_frame else CTImageStorage
        dataset.SOPClassUID = pixels.sop_class if is_usable(pixels.sop_class) else usual_class
        place = "" if self.multi_frame else str(image.position_lps)
        dataset.SOPInstanceUID = derived.kept(pixels.instance_uid if self._distinct else "", "image", place)
        dataset.SeriesInstanceUID = derived.series_uid
        return dataset

    def _common(self, image: Slice) -> Dataset:
        dataset = self._reference(image)
        dataset.update(without_character_set(self._derived.study))
        dataset.Modality = "CT"
        dataset.PositionReferenceIndicator = ""
        dataset.Rows, dataset.Columns = image.plane.shape_yx
        return dataset


def _decimals(values: Iterable[float]) -> list[DSfloat]:
    return [DSfloat(float(value), auto_format=True) for value in values]
