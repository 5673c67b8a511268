"""Rendering the mosaic from full-size pixels.

A block spans from one cell's centre to the next. Work goes a row of blocks at a time, in rows of
bytes that start at the first block's left edge, which may lie outside the canvas.
"""

import numpy as np

from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import FloatArray, Mask, Pixels
from anyratio.render.patchmatch.match import Indices
from anyratio.render.patchmatch.mosaic import Mosaic
from anyratio.render.patchmatch.proxy import Proxy
from anyratio.runtime.jit import jit_kernel

VECTOR = 16  # loops run on to a multiple of this many bytes, as a ragged end costs more


def transfer(job: PaintJob, proxy: Proxy, mosaic: Mosaic, tone: FloatArray) -> None:
    """Paint each pixel of the hole as a bilinear blend of what its four nearest cells copy.

    Inside a piece of the mosaic the four agree, so its pixels arrive with their grain intact.
    """
    _, width, channels = job.canvas.shape
    cell = proxy.cell
    # From each cell's first byte to its source's.
    rows, columns = np.ogrid[: proxy.hole.shape[0], : proxy.hole.shape[1]]
    starts = rows * (width * cell * channels) + columns * (cell * channels)
    jumps = starts.take(mosaic.sources) - starts
    jumps, gain, hole = (np.pad(cells, 1, "edge") for cells in (jumps, mosaic.gain, proxy.hole))
    tone = np.pad(tone, ((0, 0), (1, 1), (1, 1)), "edge")
    blocks = hole[:-1, :-1] | hole[1:, :-1] | hole[:-1, 1:] | hole[1:, 1:]
    x, y = (start + cell // 2 - cell for start in proxy.origin)
    ramp = (np.arange(cell, dtype=np.float32) + (cell + 1) % 2 / 2) / cell
    length = blocks.shape[1] * cell * channels + VECTOR
    tables, band = np.zeros((2, 3, length), np.float32), np.zeros((cell, length), np.uint8)
    _render(
        job.canvas.reshape(-1), job.hole, proxy.window, (x, y),
        blocks, jumps, gain, tone, ramp, tables, band,
    )  # fmt: skip


@jit_kernel
def _render(
    flat: Pixels,
    hole: Mask,
    window: tuple[int, int, int, int],
    origin: tuple[int, int],
    blocks: Mask,
    jumps: Indices,
    gain: FloatArray,
    tone: FloatArray,
    ramp: FloatArray,
    tables: FloatArray,
    band: Pixels,
) -> None:
    left, top, right, bottom = window
    channels, cell, (rows, columns) = len(tone), len(ramp), blocks.shape
    pitch = hole.shape[1] * channels
    for row in range(rows + 1):
        # This row of cells closes one row of blocks and opens the next.
        i = max(row - 1, 0)
        above, below = tables[1 - row % 2], tables[row % 2]
        for j in range(columns):
            if blocks[i, j] or blocks[min(row, rows - 1), j]:
                _tabulate(gain, tone, row, j, ramp, below)
        block_top = origin[1] + i * cell
        y0, y1 = max(block_top, top), min(block_top + cell, bottom)
        if row == 0 or y1 <= y0:
            continue
        downs = ramp[y0 - block_top : y1 - block_top]

        j = x0 = 0
        while j < columns:
            if not blocks[i, j]:
                j += 1
                continue
            start = min(max(origin[0] + j * cell, left), right)
            if j == 0 or not blocks[i, j - 1]:
                x0 = start
            # Blocks with the same four sources make one long run, which vectorises.
            a, b, c, d = jumps[i, j], jumps[i, j + 1], jumps[row, j], jumps[row, j + 1]
            j += 1
            while (
                j < columns
                and blocks[i, j]
                and a == b == jumps[i, j + 1]
                and c == d == jumps[row, j + 1]
            ):
                j += 1
            end = min(max(origin[0] + j * cell, left), right)
            base = y0 * pitch + start * channels
            sources = base + a, base + b, base + c, base + d
            at, count = (start - origin[0]) * channels, (end - start) * channels
            _blend(flat, sources, pitch, above, below, downs, at, count, band)
            if j == columns or not blocks[i, j]:
                for y in range(y0, y1):
                    line = band[y - y0, (x0 - origin[0]) * channels :]
                    _store(line, hole[y, x0:end], channels, flat[y * pitch + x0 * channels :])


@jit_kernel
def _tabulate(
    gain: FloatArray, tone: FloatArray, row: int, j: int, ramp: FloatArray, table: FloatArray
) -> None:
    """For each byte between two cells of a row: the gain, the second's part of it, and the tone."""
    channels, cell = len(tone), len(ramp)
    first, second = gain[row, j], gain[row, j + 1]
    for c in range(channels):
        start, change = tone[c, row, j], tone[c, row, j + 1] - tone[c, row, j]
        for x in range(cell):
            at = np.uint64((j * cell + x) * channels + c)
            table[0, at] = first + ramp[x] * (second - first)
            table[1, at] = ramp[x] * second
            table[2, at] = start + ramp[x] * change + np.float32(0.5)  # to round


@jit_kernel
def _blend(
    flat: Pixels,
    sources: tuple[int, int, int, int],
    pitch: int,
    above: FloatArray,
    below: FloatArray,
    downs: FloatArray,
    at: int,
    count: int,
    band: Pixels,
) -> None:
    """Fill ``count`` bytes from ``at`` in each line of the band, and a few that do not matter."""
    a, b, c, d = sources
    readable = len(flat) - max(a, b, c, d) - (len(downs) - 1) * pitch
    count = min((count + VECTOR - 1) // VECTOR * VECTOR, readable)
    for y in range(len(downs)):
        down = downs[y]
        if a == b == c == d:  # most of a mosaic
            for x in range(count):
                k, own = np.uint64(at + x), np.float32(flat[np.uint64(a + y * pitch + x)])
                upper, lower = above[0, k] * own + above[2, k], below[0, k] * own + below[2, k]
                band[y, k] = _to_byte(upper + (lower - upper) * down)
            continue
        for x in range(count):
            k, n = np.uint64(at + x), y * pitch + x
            first, second = np.float32(flat[np.uint64(a + n)]), np.float32(flat[np.uint64(b + n)])
            upper = above[0, k] * first + above[1, k] * (second - first) + above[2, k]
            first, second = np.float32(flat[np.uint64(c + n)]), np.float32(flat[np.uint64(d + n)])
            lower = below[0, k] * first + below[1, k] * (second - first) + below[2, k]
            band[y, k] = _to_byte(upper + (lower - upper) * down)


@jit_kernel
def _to_byte(value: np.float32) -> np.int32:
    return min(max(np.int32(value), np.int32(0)), np.int32(255))


@jit_kernel
def _store(line: Pixels, hole: Mask, channels: int, pixels: Pixels) -> None:
    holes = 0
    for x in range(len(hole)):
        holes += hole[x]
    if holes == len(hole):
        for k in range(len(hole) * channels):
            pixels[k] = line[k]
        return
    for x in range(len(hole)):
        if hole[x]:
            for c in range(4):
                if c < channels:  # a loop of fixed length is unrolled
                    at = np.uint64(x * channels + c)
                    pixels[at] = line[at]
