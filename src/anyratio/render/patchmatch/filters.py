"""Small filters on (row, column[, channel]) arrays at proxy size."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyratio.imageops.arrays import FloatArray, Mask


def pool(values: NDArray[Any]) -> FloatArray:
    """Sum each 2x2 block; a block that overhangs an odd edge sums what it has."""
    rows = values[::2].astype(np.float32)
    rows[: len(values) // 2] += values[1::2]
    blocks = rows[:, ::2].copy()
    blocks[:, : values.shape[1] // 2] += rows[:, 1::2]
    return blocks


def double(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Undo the change of size that `pool` made to an array of this shape."""
    return values.repeat(2, axis=1).repeat(2, axis=0)[: shape[0], : shape[1]]


def blur(values: FloatArray, reach: int = 1) -> FloatArray:
    """A 1-2-1 blur on both axes, with taps ``reach`` apart and the edges repeated."""
    return blur_along(blur_along(values, 0, reach), 1, reach)


def blur_along(values: FloatArray, axis: int, reach: int) -> FloatArray:
    total = values + values
    lines, sums = values.swapaxes(0, axis), total.swapaxes(0, axis)
    sums[reach:] += lines[:-reach]
    sums[:reach] += lines[:1]
    sums[:-reach] += lines[reach:]
    sums[-reach:] += lines[-1:]
    total *= 0.25
    return total


def dilate(mask: Mask) -> Mask:
    """Grow by one cell in all eight directions."""
    grown = mask.copy()
    for lines in (grown, grown.T):
        lines[1:] |= lines[:-1]
        lines[:-1] |= lines[1:]
    return grown


def weighted_mean(total: FloatArray, weight: FloatArray) -> FloatArray:
    """Divide sums by their weights; where there is no weight the result is zero."""
    share: FloatArray = np.reciprocal(weight.clip(min=1e-6))
    return total * share[..., None]


def fill_gaps(values: FloatArray, known: Mask) -> FloatArray:
    """Interpolate smoothly from the known cells, of which there must be one (push-pull)."""
    if known.all():
        return values
    count = pool(known)
    coarse = fill_gaps(weighted_mean(pool(values * known[..., None]), count), count > 0)
    filled = blur(double(coarse, known.shape))
    np.copyto(filled, values, where=known[..., None])
    return filled
