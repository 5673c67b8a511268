"""Running means and medians along a line of cells, shaped (cell, feature)."""

import numpy as np
from numpy.typing import NDArray

from anyratio.imageops.arrays import FloatArray
from anyratio.runtime.jit import jit_kernel

TAPS = 15
COLORS = 4  # the leading features, by which a median is judged


def running_mean(line: FloatArray, radius: float) -> FloatArray:
    """Two box blurs."""
    line = np.array(line, np.float32, order="C")
    _box_twice(line, round(radius), np.zeros((len(line) + 1, line.shape[1])))
    return line


def running_median(line: FloatArray, radius: float, weight: FloatArray) -> FloatArray:
    """A weighted median, from taps spaced by equal steps of weight."""
    line = np.ascontiguousarray(line)
    if round(radius) == 0:
        return line
    running = np.zeros(len(line) + 1)
    np.cumsum(weight, out=running[1:])
    taps = np.empty((TAPS, len(line)), np.int64)
    _place_taps(running, round(radius), taps)
    samples = np.ascontiguousarray(line.T).take(taps, axis=1)  # (feature, tap, cell)
    ordered = samples[:COLORS].copy()
    _settle_middle(ordered)
    # Medians of separate channels can make a new colour (green, from sand and sky), so the
    # answer is made of the samples nearest to them.
    gaps = samples[:COLORS] - ordered[:, TAPS // 2, None]
    nearness = 1 / np.square(np.einsum("ktc,ktc->tc", gaps, gaps) + 9)
    return (np.einsum("tc,ktc->kc", nearness, samples) / nearness.sum(axis=0)).T


@jit_kernel
def _box_twice(line: FloatArray, radius: int, running: NDArray[np.float64]) -> None:
    length, features = line.shape
    for _ in range(2):
        for i in range(length):
            for k in range(features):
                running[i + 1, k] = running[i, k] + line[i, k]
        for i in range(length):
            start, end = max(i - radius, 0), min(i + radius + 1, length)
            for k in range(features):
                line[i, k] = (running[end, k] - running[start, k]) / (end - start)


@jit_kernel
def _place_taps(running: NDArray[np.float64], radius: int, taps: NDArray[np.int64]) -> None:
    count, length = taps.shape
    for tap in range(count):
        cell = 0
        for i in range(length):
            start, end = running[max(i - radius, 0)], running[min(i + radius + 1, length)]
            while running[cell + 1] < start + (end - start) * ((tap + 0.5) / count):
                cell += 1
            taps[tap, i] = cell


@jit_kernel
def _settle_middle(samples: FloatArray) -> None:
    """Half a bubble sort, on all cells at once, which puts the median in the middle tap."""
    features, taps, length = samples.shape  # with TAPS here, unrolling takes ages to compile
    for k in range(features):
        for done in range(taps // 2 + 1):
            for tap in range(taps - 1 - done):
                low, high = samples[k, tap], samples[k, tap + 1]
                for i in range(length):
                    low[i], high[i] = min(low[i], high[i]), max(low[i], high[i])
