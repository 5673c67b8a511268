"""Moving means and medians along a line of cells, of shape (length, features)."""

import numpy as np
from numpy.typing import NDArray

from anyratio.imageops.arrays import FloatArray
from anyratio.runtime.jit import jit_kernel

MEDIAN_TAP_COUNT = 15
COLOR_FEATURE_COUNT = 4  # the leading features, from which the median is computed


def compute_moving_mean(line: FloatArray, radius: float) -> FloatArray:
    """Return ``line`` after two box filters of ``radius`` cells, truncated at its ends."""
    line = np.array(line, np.float32, order="C")
    _apply_box_filter_twice(line, round(radius), np.zeros((len(line) + 1, line.shape[1])))
    return line


def compute_moving_median(line: FloatArray, radius: float, weights: FloatArray) -> FloatArray:
    """Approximate a weighted moving median from samples at equal steps of cumulative weight.

    Args:
        line: Shape (length, features).
        radius: Of the window, in cells.
        weights: Shape (length,), > 0.

    Returns:
        Shape (length, features).
    """
    line = np.ascontiguousarray(line)
    if round(radius) == 0:
        return line
    cumulative_weights = np.zeros(len(line) + 1)
    np.cumsum(weights, out=cumulative_weights[1:])
    taps = np.empty((MEDIAN_TAP_COUNT, len(line)), np.int64)
    _compute_tap_indices(cumulative_weights, round(radius), taps)
    samples = np.ascontiguousarray(line.T).take(taps, axis=1)  # (feature, tap, cell)
    partitioned = samples[:COLOR_FEATURE_COUNT].copy()
    _partition_at_median(partitioned)
    # Per-channel medians can form a color that no sample has (green, from sand and sky), so
    # average the samples by their inverse distance to it.
    offsets = samples[:COLOR_FEATURE_COUNT] - partitioned[:, MEDIAN_TAP_COUNT // 2, None]
    similarity = 1 / np.square(np.einsum("ktc,ktc->tc", offsets, offsets) + 9)
    return (np.einsum("tc,ktc->kc", similarity, samples) / similarity.sum(axis=0)).T


@jit_kernel
def _apply_box_filter_twice(
    line: FloatArray, radius: int, prefix_sums: NDArray[np.float64]
) -> None:
    length, feature_count = line.shape
    for _ in range(2):
        for i in range(length):
            for k in range(feature_count):
                prefix_sums[i + 1, k] = prefix_sums[i, k] + line[i, k]
        for i in range(length):
            start, end = max(i - radius, 0), min(i + radius + 1, length)
            for k in range(feature_count):
                line[i, k] = (prefix_sums[end, k] - prefix_sums[start, k]) / (end - start)


@jit_kernel
def _compute_tap_indices(
    cumulative_weights: NDArray[np.float64], radius: int, taps: NDArray[np.int64]
) -> None:
    tap_count, length = taps.shape
    for tap in range(tap_count):
        index = 0
        for i in range(length):
            start = cumulative_weights[max(i - radius, 0)]
            end = cumulative_weights[min(i + radius + 1, length)]
            while cumulative_weights[index + 1] < start + (end - start) * ((tap + 0.5) / tap_count):
                index += 1
            taps[tap, i] = index


@jit_kernel
def _partition_at_median(samples: FloatArray) -> None:
    """Move the median to the middle tap by half a bubble sort, vectorized over cells."""
    # A constant tap count would be unrolled, which compiles very slowly.
    feature_count, tap_count, length = samples.shape
    for k in range(feature_count):
        for sorted_count in range(tap_count // 2 + 1):
            for tap in range(tap_count - 1 - sorted_count):
                low, high = samples[k, tap], samples[k, tap + 1]
                for i in range(length):
                    low[i], high[i] = min(low[i], high[i]), max(low[i], high[i])
