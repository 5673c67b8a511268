"""The painter that a fill names, and the two that need no search."""

import pkgutil

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from anyratio.core.errors import UsageError
from anyratio.core.fills import get_fill_spec
from anyratio.core.protocols import Painter, PaintJob
from anyratio.imageops.arrays import Pixels
from anyratio.imageops.resize import resize_image

_BACKDROP_SIDE = 96
_BACKDROP_BLUR = 6  # of those pixels: enough that no face can be made out


def paint_blur(job: PaintJob) -> Pixels:
    """A backdrop of the photo itself, enlarged to cover the canvas and blurred."""
    height, width = job.hole.shape
    x0, y0, x1, y1 = job.inner
    stride = max(1, min(x1 - x0, y1 - y0) // (2 * _BACKDROP_SIDE))
    photo = Image.fromarray(job.canvas[y0:y1:stride, x0:x1:stride])
    scale = _BACKDROP_SIDE / max(width, height)
    small = ImageOps.fit(photo, (max(1, round(width * scale)), max(1, round(height * scale))))
    if small.mode == "RGBA":
        small = small.convert("RGBa")
    blurred = small.filter(ImageFilter.GaussianBlur(_BACKDROP_BLUR)).convert(photo.mode)
    return np.asarray(resize_image(blurred, (width, height)))


def make_color_painter(color: tuple[int, ...]) -> Painter:
    def paint(job: PaintJob) -> Pixels:
        _, width, channels = job.canvas.shape
        job.canvas[:] = np.tile(np.array(color[:channels], np.uint8), (width, 1))
        return job.canvas

    return paint


def load_painter(fill: str) -> Painter:
    """Import and return the painter that ``fill`` names. Raise UsageError for the custom fill."""
    path = get_fill_spec(fill).painter
    if path is None:
        raise UsageError(f"fill {fill!r} requires your own painter: pass painter= from Python")
    return pkgutil.resolve_name(path)
