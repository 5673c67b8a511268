"""Where a picture would show that it was narrowed: its detail and its long straight lines."""

import numpy as np
from PIL import Image

from anyratio.core.scene import Scene, cache_per_scene
from anyratio.imageops.arrays import FloatArray
from anyratio.imageops.resize import resize_map, smooth_map

_LINE_LENGTH = 14  # proxy pixels to a cell; a line must hold its direction across two cells
_FAINT_EDGE = 12.0  # squared grey levels; below it a direction is noise


@cache_per_scene
def scene_luma(scene: Scene) -> FloatArray:
    return np.asarray(
        Image.fromarray(scene.proxy).convert("L", (0.2125, 0.7154, 0.0721, 0)), np.float32
    )


def sharpness(scene: Scene) -> FloatArray:
    """The local strength of fine detail, in grey levels."""
    gray = scene_luma(scene)
    fine = np.zeros_like(gray)
    fine[:, 1:-1] = gray[:, 2:] - gray[:, :-2]
    return np.sqrt(smooth_map(fine * fine, 6))


def gradients(gray: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Central differences along the rows and down the columns, with the border repeated."""
    padded = np.pad(smooth_map(gray, 1.5), 1, "edge")
    return (padded[1:-1, 2:] - padded[1:-1, :-2]) / 2, (padded[2:, 1:-1] - padded[:-2, 1:-1]) / 2


def straight_lines(along: FloatArray, across: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Two 0..1 maps from the structure tensor: slanting straight lines, and upright ones.

    Narrowing kinks a slanting line. An upright one is safe from a squeeze but not from
    a seam, and a level one is safe from both.
    """
    height, width = along.shape
    cells = max(1, width // _LINE_LENGTH), max(1, height // _LINE_LENGTH)
    xx, yy, xy = (resize_map(p, cells) for p in (along * along, across * across, along * across))
    lead = np.hypot(xx - yy, 2 * xy)
    straight = (lead / (xx + yy + _FAINT_EDGE)) ** 3
    slant = np.minimum(1, 2.5 * np.abs(2 * xy) / (lead + 1e-6))
    upright = (xx > yy) * (1 - slant)
    size = width, height
    return resize_map(straight * slant, size), resize_map(straight * upright, size)
