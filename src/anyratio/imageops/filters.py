"""Linear filters and pyramid steps for small arrays of shape (H, W) or (H, W, C)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyratio.imageops.arrays import FloatArray, Mask


def downsample_sum(values: NDArray[Any]) -> FloatArray:
    """Sum each 2x2 block, zero-padding an odd edge. The result is (ceil(H/2), ceil(W/2), ...)."""
    rows = values[::2].astype(np.float32)
    rows[: len(values) // 2] += values[1::2]
    blocks = rows[:, ::2].copy()
    blocks[:, : values.shape[1] // 2] += rows[:, 1::2]
    return blocks


def upsample_nearest(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Repeat each element 2x2 and crop to ``shape[:2]``, the shape before ``downsample_sum``."""
    return values.repeat(2, axis=1).repeat(2, axis=0)[: shape[0], : shape[1]]


def blur_binomial(values: FloatArray, dilation: int = 1) -> FloatArray:
    """Apply ``blur_binomial_1d`` along rows and columns."""
    return blur_binomial_1d(blur_binomial_1d(values, 0, dilation), 1, dilation)


def blur_binomial_1d(values: FloatArray, axis: int, dilation: int) -> FloatArray:
    """Convolve with [1, 2, 1] / 4, replicating the border.

    Args:
        values: The array to blur.
        axis: The NumPy axis to convolve along.
        dilation: Distance between the taps in elements, >= 1.

    Returns:
        A new array of the same shape.
    """
    blurred = values + values
    lines, sums = values.swapaxes(0, axis), blurred.swapaxes(0, axis)
    sums[dilation:] += lines[:-dilation]
    sums[:dilation] += lines[:1]
    sums[:-dilation] += lines[dilation:]
    sums[-dilation:] += lines[-1:]
    blurred *= 0.25
    return blurred


def divide_by_weight(weighted_sum: FloatArray, weight: FloatArray) -> FloatArray:
    """Divide (H, W, C) sums by (H, W) weights. A zero sum with zero weight gives zero."""
    reciprocal: FloatArray = np.reciprocal(weight.clip(min=1e-6))
    return weighted_sum * reciprocal[..., None]


def interpolate_push_pull(
    values: FloatArray, known: Mask, *, antialias: bool = False
) -> FloatArray:
    """Fill unknown elements smoothly from a pyramid of the known ones (Gortler et al., 1996).

    Args:
        values: Shape (H, W, C); finite, also where unknown.
        known: Shape (H, W); True where ``values`` is kept.
        antialias: Whether to blur before each downsampling. It is slower, but elements beside
            the known ones then take their values from those alone.

    Returns:
        Shape (H, W, C): ``values`` itself if all are known, and zeros if none is.
    """
    if known.all():
        return values
    if not known.any():
        return np.zeros_like(values)
    weights, sums = known.astype(np.float32), values * known[..., None]
    if antialias:
        weights, sums = blur_binomial(weights), blur_binomial(sums)
    weights = downsample_sum(weights)
    means = divide_by_weight(downsample_sum(sums), weights)
    coarse = interpolate_push_pull(means, weights > 0, antialias=antialias)
    filled = blur_binomial(upsample_nearest(coarse, known.shape))
    np.copyto(filled, values, where=known[..., None])
    return filled
