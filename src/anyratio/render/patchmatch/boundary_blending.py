"""Blending at the hole's boundary, which modifies only pixels inside the hole."""

import numpy as np

from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import Mask, Pixels
from anyratio.imageops.morphology import dilate_mask
from anyratio.render.patchmatch.nearest_neighbor_field import IndexArray
from anyratio.render.patchmatch.proxy import Proxy
from anyratio.runtime.jit import jit_kernel


def blend_hole_boundary(job: PaintJob, proxy: Proxy) -> None:
    """Cross-fade, in ``job.canvas``, from a reflection of the known pixels to the painted ones."""
    cells = np.argwhere(proxy.hole & dilate_mask(proxy.sampled, 1))
    corners = np.ascontiguousarray(cells * proxy.cell_size + proxy.origin[::-1])
    for direction in ((0, 1), (0, -1), (1, 0), (-1, 0)):
        _blend_reflection(
            job.canvas, job.hole, job.barred, proxy.window, corners, proxy.cell_size, direction
        )


@jit_kernel
def _blend_reflection(
    canvas: Pixels,
    hole: Mask,
    barred: Mask,
    window: tuple[int, int, int, int],
    corners: IndexArray,
    cell_size: int,
    direction: tuple[int, int],
) -> None:
    """Blend along (dy, dx) from each pixel where that direction enters the hole in these cells."""
    left, top, right, bottom = window
    dy, dx = direction
    max_length = cell_size * 3 // 2 + 2  # a wider reflection is visible as symmetry
    for index in range(len(corners)):
        y0, x0 = corners[index, 0], corners[index, 1]
        for y in range(max(y0, top + max(dy, 0)), min(y0 + cell_size, bottom + min(dy, 0))):
            for x in range(max(x0, left + max(dx, 0)), min(x0 + cell_size, right + min(dx, 0))):
                if _is_set(hole, y - dy, x - dx) or not _is_set(hole, y, x):
                    continue
                length = _measure_reflection(hole, barred, window, y, x, direction, max_length)
                for step in range(length):
                    weight = (1 - (step + 0.5) / length) ** 2
                    source = canvas[np.uint64(y - (step + 2) * dy), np.uint64(x - (step + 2) * dx)]
                    target = canvas[np.uint64(y + step * dy), np.uint64(x + step * dx)]
                    for c in range(4):  # a constant trip count is unrolled
                        if c < len(target):
                            target[c] = int(weight * source[c] + (1 - weight) * target[c] + 0.5)


@jit_kernel
def _measure_reflection(
    hole: Mask,
    barred: Mask,
    window: tuple[int, int, int, int],
    y: int,
    x: int,
    direction: tuple[int, int],
    max_length: int,
) -> int:
    """Count the hole pixels from (y, x) along ``direction`` whose mirror pixel is copyable."""
    left, top, right, bottom = window
    dy, dx = direction
    for step in range(max_length):
        # The photo's outermost line is skipped, because it often has ringing.
        v, u = y - (step + 2) * dy, x - (step + 2) * dx
        is_inside = top <= v < bottom and left <= u < right
        if not is_inside or _is_set(hole, v, u) or _is_set(barred, v, u):
            return step
        # The hole must contain a widening cone: reflecting along a thin hole causes streaks.
        v, u = y + step * dy, x + step * dx
        radius_y, radius_x = abs(dx) * step // 2, abs(dy) * step // 2
        if not (
            top <= v < bottom
            and left <= u < right
            and _is_set(hole, v, u)
            and _is_set(hole, max(v - radius_y, top), max(u - radius_x, left))
            and _is_set(hole, min(v + radius_y, bottom - 1), min(u + radius_x, right - 1))
        ):
            return step
    return max_length


@jit_kernel
def _is_set(mask: Mask, y: int, x: int) -> bool:
    return mask[np.uint64(y), np.uint64(x)]
