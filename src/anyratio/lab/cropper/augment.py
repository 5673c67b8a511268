"""GenCrop's augmentation. A strength of 1 is the paper's, and 0 changes nothing."""

import numpy as np
from PIL import Image, ImageFilter
from scipy.spatial.transform import Rotation

_BRIGHTNESS, _CONTRAST, _SATURATION, _HUE = 0.125, 0.5, 0.5, 0.05
_GREY_CHANCE, _WARP_CHANCE = 0.05, 0.5
_BLUR = (0.1, 5.0)  # the spread of a 5x5 kernel
_WARP_CELLS, _WARP_REACH = 4, 0.008
_LUMA = np.array([0.299, 0.587, 0.114])


def recolour(picture: Image.Image, strength: float, rng: np.random.Generator) -> Image.Image:
    """Jitter the colours, all in one matrix, and blur."""
    brightness, contrast, saturation, hue = (
        strength * rng.uniform(-1, 1, 4) * (_BRIGHTNESS, _CONTRAST, _SATURATION, _HUE)
    )
    if rng.random() < _GREY_CHANCE * strength:
        saturation = -1
    turn = Rotation.from_rotvec(np.full(3, 2 * np.pi * hue / 3**0.5)).as_matrix()
    mix = (1 + saturation) * turn - saturation * _LUMA
    middle = np.asarray(picture.reduce(8)).mean()
    matrix = (1 + brightness) * np.c_[(1 + contrast) * mix, np.full(3, -contrast * middle)]
    picture = picture.convert("RGB", tuple(matrix.ravel()))
    # Below half strength nothing is blurred, since sharpness is a cue worth learning.
    if rng.random() < 2 * strength - 1:
        line = np.exp(-0.5 * (np.arange(-2, 3) / rng.uniform(*_BLUR)) ** 2)
        picture = picture.filter(ImageFilter.Kernel((5, 5), np.outer(line, line).ravel().tolist()))
    return picture


def warp(layers: list[Image.Image], strength: float, rng: np.random.Generator) -> list[Image.Image]:
    """Sometimes bend layers of one size elastically, all alike. Their outline stays."""
    size = layers[0].size
    if rng.random() >= _WARP_CHANCE * (2 * strength - 1) or min(size) < 2 * _WARP_CELLS:
        return layers
    lines = [np.linspace(0, length, _WARP_CELLS + 1).astype(int) for length in size]
    knots = np.stack(np.meshgrid(*lines, indexing="ij"), -1)
    moved = knots.astype(float)
    moved[1:-1, 1:-1] += rng.normal(0, _WARP_REACH, moved[1:-1, 1:-1].shape) * size
    mesh = [
        (
            (*knots[x, y].tolist(), *knots[x + 1, y + 1].tolist()),
            moved[[x, x, x + 1, x + 1], [y, y + 1, y + 1, y]].ravel().tolist(),
        )
        for x, y in np.ndindex(_WARP_CELLS, _WARP_CELLS)
    ]
    bilinear = Image.Resampling.BILINEAR
    return [layer.transform(size, Image.Transform.MESH, mesh, bilinear) for layer in layers]
