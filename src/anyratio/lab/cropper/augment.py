"""GenCrop's augmentation. A strength of 1 is the paper's, and 0 is the identity."""

import numpy as np
from PIL import Image, ImageFilter
from scipy.spatial.transform import Rotation

_BRIGHTNESS_JITTER, _CONTRAST_JITTER, _SATURATION_JITTER, _HUE_JITTER = 0.125, 0.5, 0.5, 0.05
_GRAYSCALE_PROBABILITY, _WARP_PROBABILITY = 0.05, 0.5
_BLUR_SIGMA_RANGE = (0.1, 5.0)  # pixels, in a 5x5 Gaussian kernel
_WARP_GRID_SIZE, _WARP_SIGMA = 4, 0.008
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])


def jitter_colors(image: Image.Image, strength: float, rng: np.random.Generator) -> Image.Image:
    """Return an RGB image after random color jitter, as one matrix, and random blur."""
    brightness, contrast, saturation, hue = (
        strength
        * rng.uniform(-1, 1, 4)
        * (_BRIGHTNESS_JITTER, _CONTRAST_JITTER, _SATURATION_JITTER, _HUE_JITTER)
    )
    if rng.random() < _GRAYSCALE_PROBABILITY * strength:
        saturation = -1
    hue_rotation = Rotation.from_rotvec(np.full(3, 2 * np.pi * hue / 3**0.5)).as_matrix()
    color_matrix = (1 + saturation) * hue_rotation - saturation * _LUMA_WEIGHTS
    mean_level = np.asarray(image.reduce(8)).mean()
    matrix = (1 + brightness) * np.c_[
        (1 + contrast) * color_matrix, np.full(3, -contrast * mean_level)
    ]
    image = image.convert("RGB", tuple(matrix.ravel()))
    # Below half strength nothing is blurred, since sharpness is a cue worth learning.
    if rng.random() < 2 * strength - 1:
        kernel = np.exp(-0.5 * (np.arange(-2, 3) / rng.uniform(*_BLUR_SIGMA_RANGE)) ** 2)
        image = image.filter(ImageFilter.Kernel((5, 5), np.outer(kernel, kernel).ravel().tolist()))
    return image


def apply_elastic_warp(
    layers: list[Image.Image], strength: float, rng: np.random.Generator
) -> list[Image.Image]:
    """Randomly apply one elastic warp to equally sized layers. Their borders do not move."""
    size = layers[0].size
    if rng.random() >= _WARP_PROBABILITY * (2 * strength - 1) or min(size) < 2 * _WARP_GRID_SIZE:
        return layers
    grid_lines = [np.linspace(0, length, _WARP_GRID_SIZE + 1).astype(int) for length in size]
    knots = np.stack(np.meshgrid(*grid_lines, indexing="ij"), -1)
    displaced = knots.astype(float)
    displaced[1:-1, 1:-1] += rng.normal(0, _WARP_SIGMA, displaced[1:-1, 1:-1].shape) * size
    mesh = [
        (
            (*knots[x, y].tolist(), *knots[x + 1, y + 1].tolist()),
            displaced[[x, x, x + 1, x + 1], [y, y + 1, y + 1, y]].ravel().tolist(),
        )
        for x, y in np.ndindex(_WARP_GRID_SIZE, _WARP_GRID_SIZE)
    ]
    bilinear = Image.Resampling.BILINEAR
    return [layer.transform(size, Image.Transform.MESH, mesh, bilinear) for layer in layers]
