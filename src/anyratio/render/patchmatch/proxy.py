"""The canvas as a small grid of cells, each described by its colour and texture."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import FloatArray, Mask, Pixels
from anyratio.render.patchmatch.filters import blur
from anyratio.runtime.jit import jit_kernel

FEATURES = 8  # premultiplied RGBA, three of texture, and a spare that fills a vector register
COLOR = np.s_[..., :4]
TEXTURE = np.s_[..., 4:]
GRAIN = 4  # contrast within a cell; the next two are contrast with its neighbours
TEXTURE_WEIGHT = 3.0  # against colour, when patches are compared

PHOTO_CELLS = 30_000
CANVAS_CELLS = 120_000  # at most, which bounds the time for extreme ratios
SAMPLES = 6  # per cell and axis, so that the cost does not grow with the photo
HOLE, BARRED = 1, 2


@dataclass(frozen=True)
class Proxy:
    features: FloatArray  # (rows, columns, FEATURES), from pixels that may be copied and no others
    seen: Mask  # cells that have features
    source: Mask  # cells whose every pixel may be copied
    hole: Mask  # cells with any pixel to paint
    channels: int  # of the canvas
    inner: tuple[int, int, int, int]  # the photo, in cells
    cell: int  # pixels along a cell's side
    origin: tuple[int, int]  # x, y of the first cell on the canvas; it may overhang the window
    window: tuple[int, int, int, int]  # the part of the canvas that the grid stands for

    @property
    def known(self) -> Mask:
        return self.seen & ~self.hole

    @property
    def size(self) -> float:
        """The side, in cells, of a square as large as the photo."""
        x0, y0, x1, y1 = self.inner
        return math.sqrt((x1 - x0) * (y1 - y0))


def shrink(job: PaintJob, window: tuple[int, int, int, int]) -> Proxy:
    """Describe a window of the canvas, with a cell's corner on the photo's corner."""
    left, top, right, bottom = window
    x0, y0, x1, y1 = job.inner
    photo_area, canvas_area = (x1 - x0) * (y1 - y0), (right - left) * (bottom - top)
    cell = max(
        round(math.sqrt(photo_area / PHOTO_CELLS)), math.ceil(math.sqrt(canvas_area / CANVAS_CELLS))
    )
    column, row = math.ceil((x0 - left) / cell), math.ceil((y0 - top) / cell)
    origin = x0 - column * cell, y0 - row * cell
    shape = math.ceil((bottom - origin[1]) / cell), math.ceil((right - origin[0]) / cell)
    inner = column, row, column + max(1, (x1 - x0) // cell), row + max(1, (y1 - y0) // cell)

    flags = np.zeros(shape, np.uint8)
    lines = np.zeros(right - left, np.uint8)
    hole, barred = job.hole.view(np.uint8), job.barred.view(np.uint8)
    _flag_cells(hole, barred, (y0, y1), window, origin, cell, lines, flags)
    features = np.zeros((*shape, FEATURES), np.float32)
    seen = np.zeros(shape, np.bool_)
    _sample_cells(job.canvas, job.hole, job.barred, job.inner, origin, cell, features, seen)
    photo = np.s_[row : inner[3], column : inner[2]]
    if not seen[photo].any():
        features[row, column, :4] = (*job.reference.mean(axis=(0, 1)), 255)
        seen[row, column] = True

    _describe_texture(features[photo], seen[photo])
    source = np.zeros(shape, np.bool_)
    source[photo] = (flags[photo] == 0) & (min(x1 - x0, y1 - y0) >= cell)
    channels = job.canvas.shape[2]
    return Proxy(features, seen, source, flags & HOLE > 0, channels, inner, cell, origin, window)


def _describe_texture(features: FloatArray, seen: Mask) -> None:
    """Add local contrast: matching on colour alone drifts to the flattest patches."""
    gray = (features[..., 0] + features[..., 1] + features[..., 2]) / 3
    contrasts = [features[..., GRAIN]]
    for axis in (0, 1):
        before = np.abs(np.arange(seen.shape[axis]) - 1)  # the first line looks at the second
        step = np.abs(gray - gray.take(before, axis, mode="clip"))
        contrasts.append(step * seen.take(before, axis, mode="clip"))
    weight = seen.astype(np.float32)
    scale = TEXTURE_WEIGHT / blur(weight).clip(min=1e-6)
    for feature, contrast in enumerate(contrasts, GRAIN):
        features[..., feature] = np.minimum(blur(contrast * weight) * scale, 255)


@jit_kernel
def _flag_cells(
    hole: NDArray[np.uint8],
    barred: NDArray[np.uint8],
    photo_rows: tuple[int, int],
    window: tuple[int, int, int, int],
    origin: tuple[int, int],
    cell: int,
    line: NDArray[np.uint8],
    flags: NDArray[np.uint8],
) -> None:
    """Look at every pixel, since one barred pixel rules out its cell."""
    left, top, right, bottom = window
    for row in range(flags.shape[0]):
        start = origin[1] + row * cell
        for y in range(max(start, top), min(start + cell, bottom)):
            holes, bars = hole[y, left:right], barred[y, left:right]
            for x in range(len(line)):
                line[x] |= HOLE if holes[x] else 0
            if photo_rows[0] <= y < photo_rows[1]:
                for x in range(len(line)):
                    line[x] |= BARRED if bars[x] else 0
        for column in range(flags.shape[1]):
            start = origin[0] + column * cell - left
            found, x, end = 0, max(start, 0), min(start + cell, len(line))
            while x < end:
                found |= line[np.uint64(x)]
                x += 1
            flags[row, column] = found
        for x in range(len(line)):
            line[x] = 0


@jit_kernel
def _sample_cells(
    canvas: Pixels,
    hole: Mask,
    barred: Mask,
    inner: tuple[int, int, int, int],
    origin: tuple[int, int],
    cell: int,
    features: FloatArray,
    seen: Mask,
) -> None:
    x0, y0, x1, y1 = inner
    step = (cell + SAMPLES - 1) // SAMPLES
    first = (cell - 1) % step // 2
    clear = canvas.shape[2] == 4
    for top in range(y0, y1, cell):
        row, column = (top - origin[1]) // cell, (x0 - origin[0]) // cell - 1
        for left in range(x0, x1, cell):
            column += 1
            count = red = green = blue = alpha = squares = 0
            # Stepped ranges would each cost a division.
            y, bottom, right = top + first, min(top + cell, y1), min(left + cell, x1)
            while y < bottom:
                x = left + first
                while x < right:
                    v, u = np.uint64(y), np.uint64(x)
                    if not (hole[v, u] or barred[v, u]):
                        r, g, b = canvas[v, u, 0], canvas[v, u, 1], canvas[v, u, 2]
                        count += 1
                        red += r
                        green += g
                        blue += b
                        alpha += canvas[v, u, 3] if clear else 255
                        squares += (r + g + b) * (r + g + b)
                    x += step
                y += step
            if count:
                seen[row, column] = True
                features[row, column, 0] = red / count
                features[row, column, 1] = green / count
                features[row, column, 2] = blue / count
                features[row, column, 3] = alpha / count
                total = red + green + blue
                features[row, column, GRAIN] = math.sqrt(squares * count - total**2) / (3 * count)
