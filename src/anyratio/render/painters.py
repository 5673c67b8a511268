"""The blur and color painters, and the lookup from a fill name to its painter."""

import pkgutil

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from anyratio.core.errors import UsageError
from anyratio.core.fills import get_fill_spec
from anyratio.core.protocols import Painter, PaintJob
from anyratio.imageops.arrays import Pixels
from anyratio.imageops.resize import resize_image

_BLUR_LONG_SIDE = 96  # pixels; the blur runs at this size
_BLUR_SIGMA = 6  # pixels at that size; faces become unrecognizable


def paint_blur(job: PaintJob) -> Pixels:
    """Return the photo, scaled to cover the canvas and blurred, in the shape of ``job.canvas``."""
    height, width = job.hole.shape
    x0, y0, x1, y1 = job.inner
    stride = max(1, min(x1 - x0, y1 - y0) // (2 * _BLUR_LONG_SIDE))
    photo = Image.fromarray(job.canvas[y0:y1:stride, x0:x1:stride])
    scale = _BLUR_LONG_SIDE / max(width, height)
    downscaled = ImageOps.fit(photo, (max(1, round(width * scale)), max(1, round(height * scale))))
    if downscaled.mode == "RGBA":
        downscaled = downscaled.convert("RGBa")
    blurred = downscaled.filter(ImageFilter.GaussianBlur(_BLUR_SIGMA)).convert(photo.mode)
    return np.asarray(resize_image(blurred, (width, height)))


def make_color_painter(color: tuple[int, ...]) -> Painter:
    """Return a painter that fills the canvas with ``color``: RGBA, 0..255, in its color space."""

    def paint_color(job: PaintJob) -> Pixels:
        _, width, channel_count = job.canvas.shape
        job.canvas[:] = np.tile(np.array(color[:channel_count], np.uint8), (width, 1))
        return job.canvas

    return paint_color


def load_painter(fill: str) -> Painter:
    """Import and return the painter that ``fill`` names. Raise UsageError for the custom fill."""
    path = get_fill_spec(fill).painter
    if path is None:
        raise UsageError(f"fill {fill!r} requires your own painter: pass painter= from Python")
    return pkgutil.resolve_name(path)
