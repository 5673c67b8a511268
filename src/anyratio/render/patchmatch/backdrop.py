"""Margins beside a plain backdrop, which need no search."""

import numpy as np

from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import Mask, Pixels

TOLERANCE = 1  # levels; JPEG leaves this much on a plain colour
PLAIN_SHARE = 0.99
RIM = 3  # lines of pixels that are examined at each edge


def continue_backdrop(job: PaintJob) -> tuple[int, int, int, int]:
    """Fill each margin whose edge is one colour; return the window that is left to paint."""
    height, width = job.hole.shape
    x0, y0, x1, y1 = job.inner
    sides = (
        (np.s_[y0:y1, x0 : min(x0 + RIM, x1)], np.s_[:, :x0]),
        (np.s_[y0 : min(y0 + RIM, y1), x0:x1], np.s_[:y0, :]),
        (np.s_[y0:y1, max(x1 - RIM, x0) : x1], np.s_[:, x1:]),
        (np.s_[max(y1 - RIM, y0) : y1, x0:x1], np.s_[y1:, :]),
    )
    window = [0, 0, width, height]
    for side, (rim, margin) in enumerate(sides):
        if window[side] == job.inner[side]:
            continue
        color = _plain_color(job.canvas[rim], ~(job.hole[rim] | job.barred[rim]))
        if color is not None and job.hole[margin].all():
            pixels = job.canvas[margin]
            pixels[:] = np.tile(color, (pixels.shape[1], 1))  # whole rows copy far faster
            window[side] = job.inner[side]
    return window[0], window[1], window[2], window[3]


def _plain_color(rim: Pixels, usable: Mask) -> Pixels | None:
    planes = np.stack([rim[..., c][usable] for c in range(rim.shape[2])]).astype(np.int16)
    if not planes.size:
        return None
    if len(planes) == 4:
        planes *= planes[3] > 0
    color = np.sort(planes)[:, planes.shape[1] // 2]
    alike = np.abs(planes - color[:, None]).max(axis=0) <= TOLERANCE
    return color.astype(np.uint8) if alike.mean() >= PLAIN_SHARE else None
