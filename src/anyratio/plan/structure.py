"""Where a picture would show that it was narrowed: its detail and its long straight lines."""

import numpy as np
from PIL import Image

from anyratio.core.arrays import Map
from anyratio.core.resample import resize_map, smooth
from anyratio.core.scene import Scene, once_per_scene

_LINE_LENGTH = 14  # proxy pixels to a cell; a line must hold its direction across two cells
_FAINT_EDGE = 12.0  # squared grey levels; below it a direction is noise


@once_per_scene
def scene_luma(scene: Scene) -> Map:
    return np.asarray(
        Image.fromarray(scene.proxy).convert("L", (0.2125, 0.7154, 0.0721, 0)), np.float32
    )


def sharpness(scene: Scene) -> Map:
    """The local strength of fine detail, in grey levels."""
    grey = scene_luma(scene)
    fine = np.zeros_like(grey)
    fine[:, 1:-1] = grey[:, 2:] - grey[:, :-2]
    return np.sqrt(smooth(fine * fine, 6))


def gradients(grey: Map) -> tuple[Map, Map]:
    """Central differences along the rows and down the columns, with the border repeated."""
    padded = np.pad(smooth(grey, 1.5), 1, "edge")
    return (padded[1:-1, 2:] - padded[1:-1, :-2]) / 2, (padded[2:, 1:-1] - padded[:-2, 1:-1]) / 2


def straight_lines(along: Map, across: Map) -> tuple[Map, Map]:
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
