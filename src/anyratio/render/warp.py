"""Apply a Shrink at full resolution, by inverse mapping."""

import numpy as np
from PIL import Image

from anyratio.core.geometry import Box, get_other_axis, replace_length
from anyratio.core.plan import Plan
from anyratio.core.shrink import FULL_SHIFT
from anyratio.imageops.arrays import FloatArray, Pixels
from anyratio.runtime.jit import jit_kernel

_WIDEST_FILTER = 12.0  # pixels
_LONE_SEAM = 1.1  # cells of shift that are warped over; more than that is a cut
_WHOLE = 0.002


@jit_kernel
def _resample_line(line: Pixels, offsets: FloatArray, widest: float, out: Pixels) -> None:
    """Each four-channel pixel is a tent-weighted mean, as wide as the line is squeezed there."""
    length, last = len(out), len(line) - 1
    for x in range(length):
        at = min(x + offsets[x], last)
        # The smaller step, so that a lone seam is cut out cleanly and not blended back in.
        step = min(
            offsets[x] - offsets[max(x - 1, 0)], offsets[min(x + 1, length - 1)] - offsets[x]
        )
        nearest = int(at + 0.5)
        if (step < _WHOLE or widest == 1) and abs(at - nearest) < _WHOLE:
            for channel in range(4):
                out[x, channel] = line[nearest, channel]
            continue
        reach = np.float32(min(max(1.0, 0.75 * (1 + step)), widest))
        r = g = b = a = total = np.float32(0)
        for i in range(max(0, int(at - reach + 1)), min(last, int(at + reach)) + 1):
            weight = reach - np.float32(abs(i - at))
            r += weight * line[i, 0]
            g += weight * line[i, 1]
            b += weight * line[i, 2]
            a += weight * line[i, 3]
            total += weight
        scale = 1 / total
        out[x, 0], out[x, 1] = r * scale + 0.5, g * scale + 0.5
        out[x, 2], out[x, 3] = b * scale + 0.5, a * scale + 0.5


@jit_kernel
def _fade_cuts(
    line: Pixels,
    offsets: FloatArray,
    upper: FloatArray,
    lower: FloatArray,
    down: float,
    out: Pixels,
) -> None:
    """Where seams bunch, blend what the four nearest cells show.

    Squeezing in all that the seams removed would leave a glassy ripple. ``upper`` and
    ``lower`` are the cells' offsets, and the line lies ``down`` of the way between them.
    """
    cell, last = len(out) / len(upper), len(line) - 1
    slack = _LONE_SEAM * cell
    for j in range(len(upper) - 1):
        corners = upper[j], upper[j + 1], lower[j], lower[j + 1]
        if max(corners) - min(corners) <= slack:
            continue
        for x in range(int((j + 0.5) * cell + 0.5), int((j + 1.5) * cell + 0.5)):
            along = min(max((x + 0.5) / cell - j - 0.5, 0.0), 1.0)
            r = g = b = a = 0.5
            for k in range(4):
                weight = (along if k % 2 else 1 - along) * (down if k > 1 else 1 - down)
                # Each gives way towards the smooth warp a little, so the two meet without an edge.
                offset = min(max(offsets[x], corners[k] - slack), corners[k] + slack)
                i = min(max(int(x + offset + 0.5), 0), last)
                r += weight * line[i, 0]
                g += weight * line[i, 1]
                b += weight * line[i, 2]
                a += weight * line[i, 3]
            out[x, 0], out[x, 1], out[x, 2], out[x, 3] = r, g, b, a


@jit_kernel
def _warp(
    source: Pixels, offsets: FloatArray, cells: FloatArray, first: int, lines: int, out: Pixels
) -> None:
    """Warp a band that starts at line ``first`` of ``lines``; ``cells`` is the map in pixels."""
    rows = len(cells)
    # A map with a cell for every pixel names exactly the pixels to keep.
    exact = cells.shape == (lines, out.shape[1])
    for y in range(len(out)):
        row = offsets[min(y, len(offsets) - 1)]
        _resample_line(source[y], row, 1.0 if exact else _WIDEST_FILTER, out[y])
        if rows > 1 and not exact:
            place = max((first + y + 0.5) * rows / lines - 0.5, 0.0)
            upper, lower = cells[min(int(place), rows - 1)], cells[min(int(place) + 1, rows - 1)]
            _fade_cuts(source[y], row, upper, lower, place % 1, out[y])


def shrink(picture: Image.Image, window: Box, plan: Plan) -> Image.Image:
    """Narrow a window of a picture, already at output scale, to the plan's inner size."""
    assert plan.shrink is not None
    axis, size = plan.shrink.axis, plan.inner.size
    removed = window.size[axis] - size[axis]
    # Premultiplied, so that transparent pixels lend no colour; RGB is padded to four channels.
    layout = "RGBa" if picture.mode == "RGBA" else "RGBX"
    cells = np.ascontiguousarray(plan.shrink.shifts * (removed / FULL_SHIFT), np.float32)
    result = Image.new(picture.mode, size, None)
    for lines in plan.shrink.split_into_bands(size):
        first = window[get_other_axis(axis)]
        band = picture.crop(
            window.with_span(get_other_axis(axis), first + lines.start, first + lines.stop)
        )
        band = band.transpose(Image.Transpose.TRANSPOSE) if axis else band
        band = band.convert(layout) if layout == "RGBa" else band
        source = np.frombuffer(band.tobytes("raw", layout), np.uint8).reshape(len(lines), -1, 4)
        out = np.empty((len(lines), size[axis], 4), np.uint8)
        offsets = plan.shrink.compute_offsets(removed, size, lines)
        _warp(source, offsets, cells, lines.start, size[get_other_axis(axis)], out)
        band = Image.frombytes(band.mode, (size[axis], len(lines)), out.data, "raw", layout)
        result.paste(
            band.transpose(Image.Transpose.TRANSPOSE) if axis else band,
            replace_length((0, 0), get_other_axis(axis), lines.start),
        )
    return result
