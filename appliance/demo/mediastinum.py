"""A phantom's heart, great vessels and central airways."""

from dataclasses import dataclass

import numpy as np

from appliance.analysis.anatomy.structures import Chamber, Structure
from appliance.demo.canvas import Build, Canvas, Tube, widened
from appliance.demo.tissues import FAT_HU, GAS_HU, MUSCLE_HU, Bolus

#: Each chamber's knots, and what full strain adds to each: the left atrium and ventricle, the right atrium,
#: and the right ventricle's body and outflow tract. The right side swells, and pushes the septum to the left.
_CHAMBERS = (
    (((-14, 4, -42, 16), (2, 4, -42, 18), (18, 2, -44, 16)), (0, 0, 0, -1)),
    (((22, -8, -58, 17), (40, -26, -74, 22), (62, -52, -88, 11)), (5, 4, 0, -5)),
    (((-36, -24, -42, 13), (-34, -24, -66, 20), (-28, -14, -86, 15)), (-1, 1, 0, 3)),
    (((-12, -42, -76, 19), (6, -56, -80, 18), (32, -72, -88, 8)), (5, 6, 0, 7)),
    (((0, -56, -72, 16), (8, -58, -52, 14), (13, -56, -36, 12.5)), (0, 0, 0, 1.5)),
)


@dataclass(frozen=True, eq=False)
class Hilum:
    """The vessels at the root of one lung, from which its trees grow."""

    lung: Structure
    #: The main artery, which runs on into the lower lobe, and then the upper lobe's.
    arteries: tuple[Tube, Tube]
    veins: tuple[Tube, Tube]


class Mediastinum:
    """Where everything between the lungs runs in one individual."""

    def __init__(self, build: Build, strain: float = 0.0) -> None:
        course = build.course
        self.hila = (_right_hilum(build), _left_hilum(build))
        self.trunk = course((13, -56, -36, 12.5), (21, -45, -15, 13.5), (23, -28, 0, 13), (20, -12, 4, 12.5))
        self.aorta = _aorta(build)
        self.airways = _airways(build)
        self.oesophagus = course((4, 6, 140, 5), (6, 25, 40, 5), (4, 29, -50, 5.5), (14, 8, -125, 6))
        self.superior_cava = course(
            (-26, -20, 95, 7), (-32, -19, 55, 9), (-36, -17, 5, 9), (-36, -22, -38, 10)
        )
        self.inferior_cava = course((-28, -10, -92, 13), (-25, 2, -125, 12), (-22, 6, -180, 12))
        size = np.array([1, 1, 1, build.heart_scale])
        self.left_atrium, self.left_ventricle, self.right_atrium, *self.right_ventricle = (
            course(*(np.add(knots, strain * np.array(change)) * size).tolist()) for knots, change in _CHAMBERS
        )
        self.right_heart = (self.right_atrium, *self.right_ventricle)

    def make_room(self, canvas: Canvas) -> None:
        """Push the lungs aside with the fat that wraps the heart and the great vessels."""
        canvas.paint(widened(self.left_ventricle, 13), FAT_HU)
        for chamber in (self.left_atrium, *self.right_heart):
            canvas.paint(widened(chamber, 5), FAT_HU)
        for tube in (self.trunk, *self.aorta, self.superior_cava, self.oesophagus):
            canvas.paint(widened(tube, 2.5), FAT_HU)
        for hilum in self.hila:
            for vessel in (hilum.arteries[0], *hilum.veins):
                canvas.paint(widened(vessel[vessel[:, 3] >= 7], 2), FAT_HU / 2)
        for airway in self.airways:
            canvas.paint(widened(airway[airway[:, 3] > 5], 4), FAT_HU / 2)

    def paint(self, canvas: Canvas, bolus: Bolus) -> None:
        canvas.paint(self.oesophagus, MUSCLE_HU)
        canvas.paint(self.inferior_cava, bolus.myocardium_hu, Structure.RIGHT_HEART)
        self._paint_heart(canvas, bolus)
        for airway in self.airways:
            canvas.paint(widened(airway, 1.3), MUSCLE_HU)
        for airway in self.airways:
            canvas.paint(airway, GAS_HU)
        for hilum in self.hila:
            for vein in hilum.veins:
                canvas.paint(vein, bolus.vein_hu, Structure.VEIN)
        canvas.paint(self.superior_cava, bolus.cava_hu, Structure.RIGHT_HEART)
        canvas.paint(widened(self.aorta[0], 1.5), MUSCLE_HU)
        for vessel in self.aorta:
            canvas.paint(vessel, bolus.aorta_hu, Structure.AORTA)
        for hilum in self.hila:
            for artery in hilum.arteries:
                canvas.paint(artery, bolus.artery_hu, Structure.ARTERY)
        canvas.paint(self.trunk, bolus.artery_hu, Structure.TRUNK)

    def _paint_heart(self, canvas: Canvas, bolus: Bolus) -> None:
        for chamber in (self.left_atrium, *self.right_heart):
            canvas.paint(widened(chamber, 2.5), bolus.myocardium_hu)
        canvas.paint(self.right_atrium, bolus.artery_hu, Chamber.RIGHT_ATRIUM)
        for tube in self.right_ventricle:
            canvas.paint(tube, bolus.artery_hu, Chamber.RIGHT_VENTRICLE)
        canvas.paint(widened(self.left_ventricle[1:], 10), bolus.myocardium_hu)
        canvas.paint(self.left_ventricle, bolus.vein_hu, Chamber.LEFT_VENTRICLE)
        canvas.paint(self.left_atrium, bolus.vein_hu, Chamber.LEFT_ATRIUM)


def _right_hilum(build: Build) -> Hilum:
    main = build.course(
        (20, -12, 4, 12),
        (2, 0, -1, 10.5),
        (-22, 2, -2, 10),
        (-42, 6, -6, 8.5),
        (-52, 16, -20, 7),
        (-55, 26, -40, 6),
        (-57, 33, -56, 4.8),
    )
    upper = build.course((-26, 2, -1, 7), (-42, 2, 14, 6), (-49, 5, 28, 4.8))
    veins = (
        build.course((-14, 2, -38, 8), (-40, -6, -28, 7), (-56, -12, -12, 5.5), (-62, -12, 10, 4.2)),
        build.course((-14, 6, -46, 8), (-33, 17, -57, 7), (-44, 27, -70, 5)),
    )
    return Hilum(Structure.RIGHT_LUNG, (main, upper), veins)


def _left_hilum(build: Build) -> Hilum:
    """The left artery arches over its bronchus, where the right one passes in front."""
    main = build.course(
        (20, -12, 4, 12),
        (33, 5, 14, 10.5),
        (48, 22, 9, 9),
        (56, 29, -12, 7.3),
        (58, 33, -34, 6.2),
        (60, 38, -52, 4.8),
    )
    upper = build.course((38, 10, 14, 6.5), (49, 7, 24, 5.5), (55, 5, 34, 4.5))
    veins = (
        build.course((18, 0, -38, 8), (38, -5, -24, 7), (52, -11, -9, 5.5), (60, -13, 10, 4.2)),
        build.course((18, 5, -46, 8), (38, 17, -55, 7), (49, 27, -68, 5)),
    )
    return Hilum(Structure.LEFT_LUNG, (main, upper), veins)


def _aorta(build: Build) -> list[Tube]:
    """The aorta, then the three branches of its arch."""
    return [
        build.course(
            (8, -22, -50, 12),
            (-6, -26, -28, 16),
            (-11, -29, 0, 15.5),
            (-8, -27, 30, 14.5),
            (7, -12, 52, 13.5),
            (23, 14, 54, 12.5),
            (28, 35, 32, 12),
            (28, 40, -5, 12),
            (25, 37, -60, 11.5),
            (15, 24, -120, 11),
            (9, 19, -180, 10.5),
        ),
        build.course((-3, -22, 46, 7), (-8, -22, 80, 6), (-20, -14, 108, 4.5), (-22, -14, 140, 3.5)),
        build.course((9, -11, 55, 4.5), (15, -14, 95, 3.8), (20, -14, 140, 3.5)),
        build.course((18, 3, 58, 5.5), (23, 2, 95, 4.8), (42, -4, 122, 4.2), (95, -8, 118, 4)),
    ]


def _airways(build: Build) -> list[Tube]:
    """The trachea, then the main and upper lobe bronchi of the right and of the left."""
    carina = (-3, 13, 24, 7.5)
    return [
        build.course((0, -10, 140, 8), (-2, -2, 90, 8.5), (-7, 7, 52, 8.5), carina),
        build.course(carina, (-21, 19, 8, 6.5), (-33, 21, -12, 5), (-43, 25, -38, 3.6)),
        build.course((-21, 19, 8, 5), (-38, 18, 15, 4), (-52, 17, 22, 2.8)),
        build.course(carina, (17, 18, 2, 6), (35, 15, -10, 5.5), (46, 25, -34, 3.6)),
        build.course((35, 15, -10, 4.5), (50, 5, -5, 3.8), (63, 1, 6, 2.6)),
    ]
