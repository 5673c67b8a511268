"""The proxy: the canvas as a small grid of cells with color and texture features."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import FloatArray, Mask, Pixels
from anyratio.imageops.filters import blur_binomial
from anyratio.runtime.jit import jit_kernel

FEATURE_COUNT = 8  # premultiplied RGBA, three texture features, and padding to a SIMD width
COLOR_FEATURES = np.s_[..., :4]
TEXTURE_FEATURES = np.s_[..., 4:]
CONTRAST_INDEX = 4  # standard deviation in a cell; vertical and horizontal gradients follow it
TEXTURE_WEIGHT = 3.0  # relative to color, in patch distances

PHOTO_CELL_COUNT = 30_000  # approximate
MAX_CANVAS_CELL_COUNT = 120_000  # bounds the run time for extreme ratios
MAX_SAMPLES_PER_AXIS = 6  # per cell, so that sampling cost is independent of resolution
HOLE_FLAG, BARRED_FLAG = 1, 2


@dataclass(frozen=True)
class Proxy:
    """A window of the canvas at cell resolution. Masks have shape (rows, columns).

    Attributes:
        features: Shape (rows, columns, FEATURE_COUNT), 0..255, from copyable pixels only.
        sampled: Cells that have features.
        copyable: Cells with no hole pixel and no barred pixel.
        hole: Cells with any pixel to paint.
        channel_count: Channels of the canvas, 3 or 4.
        photo_box: The photo, in cells.
        cell_size: The side of a cell, in pixels.
        origin: Canvas (x, y) of cell (0, 0), which may lie outside ``window``.
        window: The part of the canvas that the grid covers, in pixels.
    """

    features: FloatArray
    sampled: Mask
    copyable: Mask
    hole: Mask
    channel_count: int
    photo_box: tuple[int, int, int, int]
    cell_size: int
    origin: tuple[int, int]
    window: tuple[int, int, int, int]

    @property
    def known(self) -> Mask:
        """Cells that have features and no pixel to paint."""
        return self.sampled & ~self.hole

    @property
    def photo_scale(self) -> float:
        """The geometric mean of the photo's width and height, in cells."""
        x0, y0, x1, y1 = self.photo_box
        return math.sqrt((x1 - x0) * (y1 - y0))


def build_proxy(job: PaintJob, window: tuple[int, int, int, int]) -> Proxy:
    """Reduce ``window`` of the canvas to a grid aligned with the photo's top left corner."""
    left, top, right, bottom = window
    x0, y0, x1, y1 = job.inner
    photo_area, canvas_area = (x1 - x0) * (y1 - y0), (right - left) * (bottom - top)
    cell_size = max(
        round(math.sqrt(photo_area / PHOTO_CELL_COUNT)),
        math.ceil(math.sqrt(canvas_area / MAX_CANVAS_CELL_COUNT)),
    )
    column, row = math.ceil((x0 - left) / cell_size), math.ceil((y0 - top) / cell_size)
    origin = x0 - column * cell_size, y0 - row * cell_size
    shape = math.ceil((bottom - origin[1]) / cell_size), math.ceil((right - origin[0]) / cell_size)
    end_column = column + max(1, (x1 - x0) // cell_size)
    end_row = row + max(1, (y1 - y0) // cell_size)

    flags = np.zeros(shape, np.uint8)
    row_flags = np.zeros(right - left, np.uint8)
    hole, barred = job.hole.view(np.uint8), job.barred.view(np.uint8)
    _flag_cells(hole, barred, (y0, y1), window, origin, cell_size, row_flags, flags)
    features = np.zeros((*shape, FEATURE_COUNT), np.float32)
    sampled = np.zeros(shape, np.bool_)
    _sample_cells(job.canvas, job.hole, job.barred, job.inner, origin, cell_size, features, sampled)
    photo_cells = np.s_[row:end_row, column:end_column]
    if not sampled[photo_cells].any():
        features[row, column, :4] = (*job.reference.mean(axis=(0, 1)), 255)
        sampled[row, column] = True

    _compute_texture_features(features[photo_cells], sampled[photo_cells])
    copyable = np.zeros(shape, np.bool_)
    copyable[photo_cells] = (flags[photo_cells] == 0) & (min(x1 - x0, y1 - y0) >= cell_size)
    return Proxy(
        features=features,
        sampled=sampled,
        copyable=copyable,
        hole=flags & HOLE_FLAG > 0,
        channel_count=job.canvas.shape[2],
        photo_box=(column, row, end_column, end_row),
        cell_size=cell_size,
        origin=origin,
        window=window,
    )


def _compute_texture_features(features: FloatArray, sampled: Mask) -> None:
    """Add local contrast in place, because matching on color alone favors flat patches."""
    gray = (features[..., 0] + features[..., 1] + features[..., 2]) / 3
    contrasts = [features[..., CONTRAST_INDEX]]
    for axis in (0, 1):
        previous = np.abs(np.arange(sampled.shape[axis]) - 1)  # reflected at index 0
        gradient = np.abs(gray - gray.take(previous, axis, mode="clip"))
        contrasts.append(gradient * sampled.take(previous, axis, mode="clip"))
    weight = sampled.astype(np.float32)
    scale = TEXTURE_WEIGHT / blur_binomial(weight).clip(min=1e-6)
    for index, contrast in enumerate(contrasts, CONTRAST_INDEX):
        features[..., index] = np.minimum(blur_binomial(contrast * weight) * scale, 255)


@jit_kernel
def _flag_cells(
    hole: NDArray[np.uint8],
    barred: NDArray[np.uint8],
    photo_rows: tuple[int, int],
    window: tuple[int, int, int, int],
    origin: tuple[int, int],
    cell_size: int,
    row_flags: NDArray[np.uint8],
    flags: NDArray[np.uint8],
) -> None:
    """OR the flags of every pixel into its cell: one barred pixel excludes the cell."""
    left, top, right, bottom = window
    for row in range(flags.shape[0]):
        start = origin[1] + row * cell_size
        for y in range(max(start, top), min(start + cell_size, bottom)):
            hole_row, barred_row = hole[y, left:right], barred[y, left:right]
            for x in range(len(row_flags)):
                row_flags[x] |= HOLE_FLAG if hole_row[x] else 0
            if photo_rows[0] <= y < photo_rows[1]:
                for x in range(len(row_flags)):
                    row_flags[x] |= BARRED_FLAG if barred_row[x] else 0
        for column in range(flags.shape[1]):
            start = origin[0] + column * cell_size - left
            cell_flags, x, end = 0, max(start, 0), min(start + cell_size, len(row_flags))
            while x < end:
                cell_flags |= row_flags[np.uint64(x)]
                x += 1
            flags[row, column] = cell_flags
        for x in range(len(row_flags)):
            row_flags[x] = 0


@jit_kernel
def _sample_cells(
    canvas: Pixels,
    hole: Mask,
    barred: Mask,
    photo_box: tuple[int, int, int, int],
    origin: tuple[int, int],
    cell_size: int,
    features: FloatArray,
    sampled: Mask,
) -> None:
    """Write each cell's mean color and contrast, from a subsample of its copyable pixels."""
    x0, y0, x1, y1 = photo_box
    step = (cell_size + MAX_SAMPLES_PER_AXIS - 1) // MAX_SAMPLES_PER_AXIS
    offset = (cell_size - 1) % step // 2
    has_alpha = canvas.shape[2] == 4
    for top in range(y0, y1, cell_size):
        row, column = (top - origin[1]) // cell_size, (x0 - origin[0]) // cell_size - 1
        for left in range(x0, x1, cell_size):
            column += 1
            count = red = green = blue = alpha = square_sum = 0
            # A range() with a step would cost a division per loop.
            y, bottom, right = top + offset, min(top + cell_size, y1), min(left + cell_size, x1)
            while y < bottom:
                x = left + offset
                while x < right:
                    v, u = np.uint64(y), np.uint64(x)
                    if not (hole[v, u] or barred[v, u]):
                        r, g, b = canvas[v, u, 0], canvas[v, u, 1], canvas[v, u, 2]
                        count += 1
                        red += r
                        green += g
                        blue += b
                        alpha += canvas[v, u, 3] if has_alpha else 255
                        square_sum += (r + g + b) * (r + g + b)
                    x += step
                y += step
            if count:
                sampled[row, column] = True
                features[row, column, 0] = red / count
                features[row, column, 1] = green / count
                features[row, column, 2] = blue / count
                features[row, column, 3] = alpha / count
                total = red + green + blue
                deviation = math.sqrt(square_sum * count - total**2) / (3 * count)
                features[row, column, CONTRAST_INDEX] = deviation
