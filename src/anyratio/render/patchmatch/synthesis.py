"""Synthesis of the hole from full-size pixels, following the source map.

A block is the square between four cell centers. Blocks are processed one row at a time, in byte
buffers that start at the first block's left edge, which may lie outside the canvas.
"""

import numpy as np

from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import FloatArray, Mask, Pixels
from anyratio.render.patchmatch.nearest_neighbor_field import IndexArray
from anyratio.render.patchmatch.proxy import Proxy
from anyratio.render.patchmatch.source_map import SourceMap
from anyratio.runtime.jit import jit_kernel

SIMD_BYTES = 16  # loop lengths are rounded up to a multiple of this, to avoid a scalar remainder


def synthesize_pixels(
    job: PaintJob, proxy: Proxy, source_map: SourceMap, correction: FloatArray
) -> None:
    """Paint each hole pixel as a bilinear blend of the sources of its four nearest cells.

    Where the four share one offset, the source pixels are copied with their full detail.

    Args:
        job: Its canvas is modified in place.
        proxy: The grid geometry.
        source_map: Each cell's source and gain.
        correction: Shape (channels, rows, columns); levels added after the gain.
    """
    _, width, channel_count = job.canvas.shape
    cell_size = proxy.cell_size
    rows, columns = np.ogrid[: proxy.hole.shape[0], : proxy.hole.shape[1]]
    addresses = rows * (width * cell_size * channel_count) + columns * (cell_size * channel_count)
    offsets = addresses.take(source_map.indices) - addresses  # in bytes, from a cell to its source
    offsets, gain, hole = (
        np.pad(grid, 1, "edge") for grid in (offsets, source_map.gain, proxy.hole)
    )
    correction = np.pad(correction, ((0, 0), (1, 1), (1, 1)), "edge")
    active = hole[:-1, :-1] | hole[1:, :-1] | hole[:-1, 1:] | hole[1:, 1:]
    x, y = (start + cell_size // 2 - cell_size for start in proxy.origin)
    ramp = (np.arange(cell_size, dtype=np.float32) + (cell_size + 1) % 2 / 2) / cell_size
    row_bytes = active.shape[1] * cell_size * channel_count + SIMD_BYTES
    coefficients = np.zeros((2, 3, row_bytes), np.float32)
    buffer = np.zeros((cell_size, row_bytes), np.uint8)
    _render_blocks(
        job.canvas.reshape(-1), job.hole, proxy.window, (x, y),
        active, offsets, gain, correction, ramp, coefficients, buffer,
    )  # fmt: skip


@jit_kernel
def _render_blocks(
    flat_canvas: Pixels,
    hole: Mask,
    window: tuple[int, int, int, int],
    origin: tuple[int, int],
    active: Mask,
    offsets: IndexArray,
    gain: FloatArray,
    correction: FloatArray,
    ramp: FloatArray,
    coefficients: FloatArray,
    buffer: Pixels,
) -> None:
    """Blend each ``active`` block into ``buffer``, and copy its hole pixels to the canvas."""
    left, top, right, bottom = window
    channel_count, cell_size, (rows, columns) = len(correction), len(ramp), active.shape
    pitch = hole.shape[1] * channel_count
    for row in range(rows + 1):
        # This row of cells is the bottom of block row i and the top of the next block row.
        i = max(row - 1, 0)
        above, below = coefficients[1 - row % 2], coefficients[row % 2]
        for j in range(columns):
            if active[i, j] or active[min(row, rows - 1), j]:
                _interpolate_coefficients(gain, correction, row, j, ramp, below)
        block_top = origin[1] + i * cell_size
        y0, y1 = max(block_top, top), min(block_top + cell_size, bottom)
        if row == 0 or y1 <= y0:
            continue
        y_fractions = ramp[y0 - block_top : y1 - block_top]

        j = x0 = 0
        while j < columns:
            if not active[i, j]:
                j += 1
                continue
            start = min(max(origin[0] + j * cell_size, left), right)
            if j == 0 or not active[i, j - 1]:
                x0 = start
            # Consecutive blocks with equal offsets are merged into one vectorized run.
            a, b, c, d = offsets[i, j], offsets[i, j + 1], offsets[row, j], offsets[row, j + 1]
            j += 1
            while (
                j < columns
                and active[i, j]
                and a == b == offsets[i, j + 1]
                and c == d == offsets[row, j + 1]
            ):
                j += 1
            end = min(max(origin[0] + j * cell_size, left), right)
            base = y0 * pitch + start * channel_count
            sources = base + a, base + b, base + c, base + d
            first, count = (start - origin[0]) * channel_count, (end - start) * channel_count
            _blend_run(flat_canvas, sources, pitch, above, below, y_fractions, first, count, buffer)
            if j == columns or not active[i, j]:
                for y in range(y0, y1):
                    source = buffer[y - y0, (x0 - origin[0]) * channel_count :]
                    target = flat_canvas[y * pitch + x0 * channel_count :]
                    _copy_masked(source, hole[y, x0:end], channel_count, target)


@jit_kernel
def _interpolate_coefficients(
    gain: FloatArray, correction: FloatArray, row: int, j: int, ramp: FloatArray, out: FloatArray
) -> None:
    """Write, per byte between cells j and j + 1: total gain, the right cell's gain, correction."""
    channel_count, cell_size = len(correction), len(ramp)
    left_gain, right_gain = gain[row, j], gain[row, j + 1]
    for c in range(channel_count):
        start, change = correction[c, row, j], correction[c, row, j + 1] - correction[c, row, j]
        for x in range(cell_size):
            index = np.uint64((j * cell_size + x) * channel_count + c)
            out[0, index] = left_gain + ramp[x] * (right_gain - left_gain)
            out[1, index] = ramp[x] * right_gain
            out[2, index] = start + ramp[x] * change + np.float32(0.5)  # rounds on truncation


@jit_kernel
def _blend_run(
    flat_canvas: Pixels,
    sources: tuple[int, int, int, int],
    pitch: int,
    above: FloatArray,
    below: FloatArray,
    y_fractions: FloatArray,
    first: int,
    count: int,
    buffer: Pixels,
) -> None:
    """Write ``count`` bytes, rounded up to SIMD_BYTES, from index ``first`` of each buffer row."""
    a, b, c, d = sources  # top left, top right, bottom left, bottom right
    readable_count = len(flat_canvas) - max(a, b, c, d) - (len(y_fractions) - 1) * pitch
    count = min((count + SIMD_BYTES - 1) // SIMD_BYTES * SIMD_BYTES, readable_count)
    for y in range(len(y_fractions)):
        y_fraction = y_fractions[y]
        if a == b == c == d:  # the common case
            for x in range(count):
                k = np.uint64(first + x)
                value = np.float32(flat_canvas[np.uint64(a + y * pitch + x)])
                upper, lower = above[0, k] * value + above[2, k], below[0, k] * value + below[2, k]
                buffer[y, k] = _clamp_to_byte(upper + (lower - upper) * y_fraction)
            continue
        for x in range(count):
            k, offset = np.uint64(first + x), y * pitch + x
            left = np.float32(flat_canvas[np.uint64(a + offset)])
            right = np.float32(flat_canvas[np.uint64(b + offset)])
            upper = above[0, k] * left + above[1, k] * (right - left) + above[2, k]
            left = np.float32(flat_canvas[np.uint64(c + offset)])
            right = np.float32(flat_canvas[np.uint64(d + offset)])
            lower = below[0, k] * left + below[1, k] * (right - left) + below[2, k]
            buffer[y, k] = _clamp_to_byte(upper + (lower - upper) * y_fraction)


@jit_kernel
def _clamp_to_byte(value: np.float32) -> np.int32:
    return min(max(np.int32(value), np.int32(0)), np.int32(255))


@jit_kernel
def _copy_masked(source: Pixels, mask: Mask, channel_count: int, target: Pixels) -> None:
    """Copy the pixels that ``mask`` selects between two rows of interleaved bytes."""
    selected_count = 0
    for x in range(len(mask)):
        selected_count += mask[x]
    if selected_count == len(mask):
        for index in range(len(mask) * channel_count):
            target[index] = source[index]
        return
    for x in range(len(mask)):
        if mask[x]:
            for c in range(4):  # a constant trip count is unrolled
                if c < channel_count:
                    k = np.uint64(x * channel_count + c)
                    target[k] = source[k]
