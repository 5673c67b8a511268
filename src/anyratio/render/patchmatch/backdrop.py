"""The fast path for margins beside a uniform backdrop."""

import numpy as np

from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import Mask, Pixels

TOLERANCE_LEVELS = 1  # JPEG noise on a uniform color
MIN_UNIFORM_FRACTION = 0.99
BORDER_PIXELS = 3  # width of the strip examined at each edge of the photo


def fill_uniform_margins(job: PaintJob) -> tuple[int, int, int, int]:
    """Fill, in place, each margin whose adjacent photo edge has a single color.

    Returns:
        The canvas rectangle without the filled margins, in pixels.
    """
    height, width = job.hole.shape
    x0, y0, x1, y1 = job.inner
    sides = (
        (np.s_[y0:y1, x0 : min(x0 + BORDER_PIXELS, x1)], np.s_[:, :x0]),
        (np.s_[y0 : min(y0 + BORDER_PIXELS, y1), x0:x1], np.s_[:y0, :]),
        (np.s_[y0:y1, max(x1 - BORDER_PIXELS, x0) : x1], np.s_[:, x1:]),
        (np.s_[max(y1 - BORDER_PIXELS, y0) : y1, x0:x1], np.s_[y1:, :]),
    )
    window = [0, 0, width, height]
    for side, (border, margin) in enumerate(sides):
        if window[side] == job.inner[side]:
            continue
        color = _find_uniform_color(job.canvas[border], ~(job.hole[border] | job.barred[border]))
        if color is not None and job.hole[margin].all():
            pixels = job.canvas[margin]
            pixels[:] = np.tile(color, (pixels.shape[1], 1))  # faster than broadcasting one pixel
            window[side] = job.inner[side]
    return window[0], window[1], window[2], window[3]


def _find_uniform_color(pixels: Pixels, valid: Mask) -> Pixels | None:
    """Return the median of the valid pixels if nearly all match it, else None."""
    planes = np.stack([pixels[..., c][valid] for c in range(pixels.shape[2])]).astype(np.int16)
    if not planes.size:
        return None
    if len(planes) == 4:
        planes *= planes[3] > 0
    color = np.sort(planes)[:, planes.shape[1] // 2]
    matching = np.abs(planes - color[:, None]).max(axis=0) <= TOLERANCE_LEVELS
    return color.astype(np.uint8) if matching.mean() >= MIN_UNIFORM_FRACTION else None
