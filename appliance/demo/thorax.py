"""A phantom's chest wall, lungs, upper abdomen and bones."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator

from appliance.analysis.anatomy.structures import Structure
from appliance.demo.canvas import Build, Canvas, Field, Tube, spline, widened
from appliance.demo.tissues import (
    CARTILAGE_HU,
    CORTEX_HU,
    FAT_HU,
    GAS_HU,
    LUNG_HU,
    MARROW_HU,
    MUSCLE_HU,
    WATER_HU,
    Bolus,
)

#: Outlines by height, as (half width, y of the front, y of the back): inside the ribs, around the muscles.
_CAGE = PchipInterpolator(
    [-180, -60, 0, 45, 80, 105, 140],
    [
        (134, -88, 84),
        (135, -90, 88),
        (127, -83, 86),
        (113, -68, 80),
        (96, -48, 70),
        (78, -28, 60),
        (40, -10, 45),
    ],
)
_MUSCLES = PchipInterpolator(
    [-180, -60, 30, 90, 140],
    [(150, -100, 103), (153, -103, 106), (156, -96, 106), (160, -72, 100), (158, -42, 88)],
)
#: The y of the vertebral bodies by height.
_SPINE = PchipInterpolator([-180, -60, 20, 80, 140], [46, 52, 50, 38, 20])
#: The mediastinum's half width at its widest, by height.
_MEDIASTINUM = PchipInterpolator([-180, -20, 15, 60, 140], [14, 30, 38, 27, 26])
#: Outlines are superellipses, squarer than an ellipse's 2.
_SQUARENESS = 2.5
_VERTEBRA_MM = 24


def paint_soft_tissue(canvas: Canvas, build: Build, bolus: Bolus) -> None:
    """Lay down the body slice by slice, which keeps the arithmetic within the processor's cache."""
    x, y = canvas.x, canvas.y[:, None]
    diaphragm_z = _diaphragm_z(x, y) + build.diaphragm_shift_mm
    apex_z = 112 - ((abs(x) - 45) ** 2 + (y - 18) ** 2) / 75
    # The lungs meet left of the midline in front, which makes the right one the larger.
    from_middle = x - (6 - y / 8).clip(0, 10)
    side = np.where(from_middle < 0, Structure.RIGHT_LUNG, Structure.LEFT_LUNG).astype(np.uint8)
    for index, z in enumerate(canvas.z.tolist()):
        box = (slice(index, index + 1),)
        cage, muscles = _outside_mm(x, y, _CAGE(z)), _outside_mm(x, y, _MUSCLES(z))
        canvas.hu[index] = GAS_HU
        canvas.fill(box, muscles - build.fat_mm - 1.5, WATER_HU)
        canvas.fill(box, muscles - build.fat_mm, FAT_HU)
        canvas.fill(box, muscles, MUSCLE_HU)
        # A plane of fat parts the intercostal muscles from those of the shoulder.
        canvas.fill(box, np.maximum(np.maximum(abs(cage - 18) - 6, muscles + 13), 35 - abs(x)), FAT_HU)
        canvas.fill(box, cage, FAT_HU)
        above_diaphragm = (z - diaphragm_z) / 2
        if above_diaphragm.min() < 1:
            canvas.fill(box, np.maximum(cage, above_diaphragm), MUSCLE_HU)
            canvas.fill(box, np.maximum(cage + 2, above_diaphragm + 2), FAT_HU)
            canvas.fill(box, _rounded(_rounded(cage, above_diaphragm), x + 0.6 * y - 8), bolus.liver_hu)
        pleura = _rounded(cage, _mediastinum_mm(y, z) - abs(from_middle))
        lung = np.maximum(np.maximum(pleura, (z - apex_z) / 2), -above_diaphragm)
        # Lying on the back squeezes air out of the lowest lung.
        canvas.fill(box, lung, LUNG_HU + 0.35 * y)
        canvas.structures[index] = side * (lung < 0)
    _paint_left_abdomen(canvas, build, bolus)


def paint_bones(canvas: Canvas) -> None:
    for z in range(-180, 140, _VERTEBRA_MM):
        _paint_vertebra(canvas, z)
    canvas.paint(spline([(0, float(_SPINE(z)) + 24, z, 7) for z in range(-180, 141, 40)]), WATER_HU)
    sternum = [(0, _CAGE(z)[1] - 6, z, 5.5) for z in (-75, -30, 15, 50, 80)]
    bones = [spline(sternum) + np.array([x, 0, 0, 0]) for x in range(-9, 10, 3)]
    for side in (-1, 1):
        bones += [_rib(side, z) for z in range(-108, 135, _VERTEBRA_MM)]
        bones.append(spline([(side * 20, -50, 90, 8), (side * 70, -38, 108, 6), (side * 135, 5, 130, 6)]))
    # Marrow goes in last, so that bones which touch are one.
    for bone in bones:
        canvas.paint(bone, CORTEX_HU)
    for bone in bones:
        canvas.paint(widened(bone, -1.4), MARROW_HU)


def _outside_mm(x: Field, y: Field, outline: ArrayLike) -> Field:
    """Roughly the signed distance from an outline, along the ray from its centre."""
    half_width, front, back = np.asarray(outline).tolist()
    y = y - (front + back) / 2
    level = abs(x / half_width) ** _SQUARENESS + abs(2 * y / (back - front)) ** _SQUARENESS
    return np.asarray(np.sqrt(x * x + y * y + 1) * (1 - (level + 1e-6) ** (-1 / _SQUARENESS)))


def _rounded(first: Field, second: Field, radius_mm: float = 14) -> Field:
    """The intersection of two shapes, with its corners rounded off."""
    overlap = np.maximum(radius_mm - abs(first - second), 0)
    return np.asarray(np.maximum(first, second) + overlap**2 / (4 * radius_mm))


def _mediastinum_mm(y: Field, z: float) -> Field:
    """Half the gap between the lungs: a thin line behind the sternum, and wide around the spine."""
    spine_y, widest = float(_SPINE(z)), float(_MEDIASTINUM(z))
    ys = [-95, -65, -25, spine_y - 32, spine_y - 8, spine_y + 15, spine_y + 28, spine_y + 45]
    return np.asarray(
        PchipInterpolator(ys, [0, 8, widest, widest * 0.8, 19, 21, 30, 65])(y.clip(ys[0], ys[-1])), np.float32
    )


def _diaphragm_z(x: Field, y: Field) -> Field:
    """Two domes that fall away towards the back; the liver lifts the right one."""
    right = -88 - (x + 55) ** 2 / 150 - (y + 20) ** 2 / 190
    left = -100 - (x - 55) ** 2 / 170 - (y + 15) ** 2 / 230
    return np.asarray(np.maximum(np.maximum(right, left), -152))


def _paint_left_abdomen(canvas: Canvas, build: Build, bolus: Bolus) -> None:
    lift = np.array([0, 0, build.diaphragm_shift_mm, 0])
    spleen = spline([(62, 42, -168, 24), (88, 22, -160, 26), (102, -4, -165, 17)]) + lift
    stomach = spline([(52, -12, -144, 28), (50, -40, -175, 26)]) + lift
    canvas.paint(spleen, bolus.myocardium_hu)
    canvas.paint(stomach, MUSCLE_HU)
    canvas.paint(widened(stomach, -5), WATER_HU)


def _paint_vertebra(canvas: Canvas, z: float) -> None:
    y = float(_SPINE(z))
    box = canvas.box((-20, y - 20, z - _VERTEBRA_MM / 2), (20, y + 20, z + _VERTEBRA_MM / 2))
    from_middle = abs(canvas.z[box[0], None, None] - z)
    # Vertebral bodies are narrowest at their waist.
    column = np.hypot(canvas.x[box[2]], canvas.y[box[1], None] - y) - (14.5 + from_middle**2 / 60)
    body = np.maximum(column, from_middle - 9.5)
    canvas.fill(box, column, CARTILAGE_HU)
    canvas.fill(box, body, CORTEX_HU * 0.7)
    canvas.fill(box, body + 1.2, MARROW_HU)
    for side in (-1, 1):
        arch = [(side * 11, y + 12, z + 3, 3.5), (side * 11, y + 28, z, 4), (0, y + 36, z - 6, 4)]
        canvas.paint(spline([*arch, (0, y + 50, z - 20, 3)]), CORTEX_HU * 0.6)
        canvas.paint(np.array([arch[1], (side * 28, y + 40, z + 3, 4)]), CORTEX_HU * 0.6)


def _rib(side: int, spine_z: float) -> Tube:
    """A rib that hugs the cage and slopes down from the spine, ending where its cartilage would begin."""
    angle = np.linspace(0.12, 2.65 + min(spine_z, 0) / 130, 14)
    z = spine_z - 23 * angle
    half_width, front, back = _CAGE(z).T
    radius = 4.4
    norm = (abs(np.sin(angle)) ** _SQUARENESS + abs(np.cos(angle)) ** _SQUARENESS) ** (1 / _SQUARENESS)
    x = side * (half_width + radius + 1) * np.sin(angle) / norm
    y = (front + back) / 2 + ((back - front) / 2 + radius + 1) * np.cos(angle) / norm
    head = (side * 17, float(_SPINE(spine_z)) + 14, spine_z + 2, radius)
    return np.vstack([head, np.column_stack([x, y, z, np.full_like(z, radius)])[1:]])
