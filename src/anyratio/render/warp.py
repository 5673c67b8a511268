"""Apply a Shrink at full resolution, by inverse mapping."""

import numpy as np
from PIL import Image

from anyratio.core.geometry import Box, get_other_axis, replace_length
from anyratio.core.plan import Plan
from anyratio.core.shrink import FULL_SHIFT
from anyratio.imageops.arrays import FloatArray, Pixels
from anyratio.runtime.jit import jit_kernel

_MAX_FILTER_RADIUS = 12.0  # pixels
_MAX_SMOOTH_SHIFT = 1.1  # cells; a larger shift between neighboring cells is a discontinuity
_INTEGER_TOLERANCE = 0.002  # pixels; an offset this close to an integer is copied, not resampled


@jit_kernel
def _resample_line(line: Pixels, offsets: FloatArray, max_radius: float, out: Pixels) -> None:
    """Sample four-channel pixels with a tent filter whose radius follows the local compression."""
    length, last = len(out), len(line) - 1
    for x in range(length):
        position = min(x + offsets[x], last)
        # The smaller one-sided difference, so that the filter excludes an isolated removed seam.
        step = min(
            offsets[x] - offsets[max(x - 1, 0)], offsets[min(x + 1, length - 1)] - offsets[x]
        )
        nearest = int(position + 0.5)
        is_unfiltered = step < _INTEGER_TOLERANCE or max_radius == 1
        if is_unfiltered and abs(position - nearest) < _INTEGER_TOLERANCE:
            for channel in range(4):
                out[x, channel] = line[nearest, channel]
            continue
        radius = np.float32(min(max(1.0, 0.75 * (1 + step)), max_radius))
        r = g = b = a = total_weight = np.float32(0)
        for i in range(max(0, int(position - radius + 1)), min(last, int(position + radius)) + 1):
            weight = radius - np.float32(abs(i - position))
            r += weight * line[i, 0]
            g += weight * line[i, 1]
            b += weight * line[i, 2]
            a += weight * line[i, 3]
            total_weight += weight
        scale = 1 / total_weight
        out[x, 0], out[x, 1] = r * scale + 0.5, g * scale + 0.5
        out[x, 2], out[x, 3] = b * scale + 0.5, a * scale + 0.5


@jit_kernel
def _blend_discontinuities(
    line: Pixels,
    offsets: FloatArray,
    upper: FloatArray,
    lower: FloatArray,
    y_fraction: float,
    out: Pixels,
) -> None:
    """Where many seams are adjacent, cross-fade the samples of the four nearest cells.

    A smooth warp would compress the removed content into a visible ripple. ``upper`` and
    ``lower`` are two rows of cell offsets, and the line lies at ``y_fraction`` between them.
    """
    cell_size, last = len(out) / len(upper), len(line) - 1
    max_shift = _MAX_SMOOTH_SHIFT * cell_size
    for j in range(len(upper) - 1):
        corners = upper[j], upper[j + 1], lower[j], lower[j + 1]
        if max(corners) - min(corners) <= max_shift:
            continue
        for x in range(int((j + 0.5) * cell_size + 0.5), int((j + 1.5) * cell_size + 0.5)):
            x_fraction = min(max((x + 0.5) / cell_size - j - 0.5, 0.0), 1.0)
            r = g = b = a = 0.5
            for k in range(4):
                weight = x_fraction if k % 2 else 1 - x_fraction
                weight *= y_fraction if k > 1 else 1 - y_fraction
                # Clamping the smooth offset keeps the result continuous with the warped region.
                offset = min(max(offsets[x], corners[k] - max_shift), corners[k] + max_shift)
                i = min(max(int(x + offset + 0.5), 0), last)
                r += weight * line[i, 0]
                g += weight * line[i, 1]
                b += weight * line[i, 2]
                a += weight * line[i, 3]
            out[x, 0], out[x, 1], out[x, 2], out[x, 3] = r, g, b, a


@jit_kernel
def _warp_band(
    source: Pixels,
    offsets: FloatArray,
    cells: FloatArray,
    first_line: int,
    line_count: int,
    out: Pixels,
) -> None:
    """Warp the band at ``first_line`` of ``line_count``; ``cells`` is the shift map in pixels."""
    rows = len(cells)
    # A map with one cell per pixel selects source pixels exactly, so nothing is filtered.
    is_exact = cells.shape == (line_count, out.shape[1])
    for y in range(len(out)):
        line_offsets = offsets[min(y, len(offsets) - 1)]
        _resample_line(source[y], line_offsets, 1.0 if is_exact else _MAX_FILTER_RADIUS, out[y])
        if rows > 1 and not is_exact:
            row = max((first_line + y + 0.5) * rows / line_count - 0.5, 0.0)
            upper, lower = cells[min(int(row), rows - 1)], cells[min(int(row) + 1, rows - 1)]
            _blend_discontinuities(source[y], line_offsets, upper, lower, row % 1, out[y])


def apply_shrink(image: Image.Image, window: Box, plan: Plan) -> Image.Image:
    """Warp a window of an image through ``plan.shrink``.

    Args:
        image: RGB or RGBA, at the output's scale.
        window: The region of ``image`` to warp, of size ``plan.window_size``.
        plan: A plan whose ``shrink`` is not None.

    Returns:
        An image of ``plan.inner.size``, in the mode of ``image``.
    """
    assert plan.shrink is not None
    axis, size = plan.shrink.axis, plan.inner.size
    removed = window.size[axis] - size[axis]
    # Premultiplied, so that transparent pixels add no color; RGB is padded to four channels.
    layout = "RGBa" if image.mode == "RGBA" else "RGBX"
    cells = np.ascontiguousarray(plan.shrink.shifts * (removed / FULL_SHIFT), np.float32)
    result = Image.new(image.mode, size, None)
    for lines in plan.shrink.split_into_bands(size):
        first = window[get_other_axis(axis)]
        band = image.crop(
            window.with_span(get_other_axis(axis), first + lines.start, first + lines.stop)
        )
        band = band.transpose(Image.Transpose.TRANSPOSE) if axis else band
        band = band.convert(layout) if layout == "RGBa" else band
        source = np.frombuffer(band.tobytes("raw", layout), np.uint8).reshape(len(lines), -1, 4)
        out = np.empty((len(lines), size[axis], 4), np.uint8)
        offsets = plan.shrink.compute_offsets(removed, size, lines)
        _warp_band(source, offsets, cells, lines.start, size[get_other_axis(axis)], out)
        band = Image.frombytes(band.mode, (size[axis], len(lines)), out.data, "raw", layout)
        result.paste(
            band.transpose(Image.Transpose.TRANSPOSE) if axis else band,
            replace_length((0, 0), get_other_axis(axis), lines.start),
        )
    return result
