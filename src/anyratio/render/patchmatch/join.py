"""Hiding the line where paint meets real pixels, which may not themselves be changed."""

import numpy as np

from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import Mask, Pixels
from anyratio.render.patchmatch.filters import dilate
from anyratio.render.patchmatch.match import Indices
from anyratio.render.patchmatch.proxy import Proxy
from anyratio.runtime.jit import jit_kernel


def soften_join(job: PaintJob, proxy: Proxy) -> None:
    """Fade from a reflection of the real pixels into the paint."""
    cells = np.argwhere(proxy.hole & dilate(proxy.seen))
    corners = np.ascontiguousarray(cells * proxy.cell + proxy.origin[::-1])
    for direction in ((0, 1), (0, -1), (1, 0), (-1, 0)):
        _reflect(job.canvas, job.hole, job.barred, proxy.window, corners, proxy.cell, direction)


@jit_kernel
def _reflect(
    canvas: Pixels,
    hole: Mask,
    barred: Mask,
    window: tuple[int, int, int, int],
    corners: Indices,
    cell: int,
    direction: tuple[int, int],
) -> None:
    """Reflect in one direction from each pixel of these cells that has a real one behind it."""
    left, top, right, bottom = window
    dy, dx = direction
    longest = cell * 3 // 2 + 2  # narrow, or the eye finds the symmetry
    for n in range(len(corners)):
        row, column = corners[n, 0], corners[n, 1]
        for y in range(max(row, top + max(dy, 0)), min(row + cell, bottom + min(dy, 0))):
            for x in range(max(column, left + max(dx, 0)), min(column + cell, right + min(dx, 0))):
                if _at(hole, y - dy, x - dx) or not _at(hole, y, x):
                    continue
                reach = _reach(hole, barred, window, y, x, direction, longest)
                for step in range(reach):
                    share = (1 - (step + 0.5) / reach) ** 2
                    real = canvas[np.uint64(y - (step + 2) * dy), np.uint64(x - (step + 2) * dx)]
                    paint = canvas[np.uint64(y + step * dy), np.uint64(x + step * dx)]
                    for c in range(4):
                        if c < len(paint):  # a loop of fixed length is unrolled
                            paint[c] = int(share * real[c] + (1 - share) * paint[c] + 0.5)


@jit_kernel
def _reach(
    hole: Mask,
    barred: Mask,
    window: tuple[int, int, int, int],
    y: int,
    x: int,
    direction: tuple[int, int],
    longest: int,
) -> int:
    """How many pixels from here on have a real one to mirror."""
    left, top, right, bottom = window
    dy, dx = direction
    for step in range(longest):
        # A photo's last line often rings, so it is not doubled.
        v, u = y - (step + 2) * dy, x - (step + 2) * dx
        if not (top <= v < bottom and left <= u < right) or _at(hole, v, u) or _at(barred, v, u):
            return step
        # The hole must widen ahead: reflecting along a scar would streak it.
        v, u = y + step * dy, x + step * dx
        tall, wide = abs(dx) * step // 2, abs(dy) * step // 2
        if not (
            top <= v < bottom
            and left <= u < right
            and _at(hole, v, u)
            and _at(hole, max(v - tall, top), max(u - wide, left))
            and _at(hole, min(v + tall, bottom - 1), min(u + wide, right - 1))
        ):
            return step
    return longest


@jit_kernel
def _at(mask: Mask, y: int, x: int) -> bool:
    """Unsigned indices spare the test for negative ones."""
    return mask[np.uint64(y), np.uint64(x)]
