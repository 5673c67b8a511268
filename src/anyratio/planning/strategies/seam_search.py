"""Forward-energy seam carving (Rubinstein, Shamir and Avidan 2008), compiled."""

import numpy as np
from numpy.typing import NDArray

from anyratio.imageops.arrays import FloatArray, Mask
from anyratio.runtime.jit import jit_kernel

_WALL = np.float32(1e30)  # finite, so that sums and comparisons stay ordinary


@jit_kernel
def _accumulate_row(
    row: FloatArray,
    upper: FloatArray,
    extra: FloatArray,
    before: FloatArray,
    out: FloatArray,
    width: int,
) -> None:
    # The compiler vectorises this loop only when it stands in a function of its own.
    for x in range(width):
        left, right, above = row[x], row[x + 2], upper[x + 1]
        from_left, from_right = before[x] + abs(above - left), before[x + 2] + abs(above - right)
        out[x + 1] = abs(right - left) + extra[x + 1] + min(from_left, before[x + 1], from_right)


@jit_kernel
def _accumulate(gray: FloatArray, bias: FloatArray, total: FloatArray, width: int) -> None:
    """Fill ``total`` with the cheapest cost from the top. Rows have one spare cell at each end."""
    for y in range(len(gray)):
        gray[y, 0], gray[y, width + 1] = gray[y, 1], gray[y, width]
        total[y + 1, 0] = total[y + 1, width + 1] = _WALL
        _accumulate_row(gray[y], gray[max(y - 1, 0)], bias[y], total[y], total[y + 1], width)


@jit_kernel
def _trace(gray: FloatArray, total: FloatArray, width: int, seam: NDArray[np.int32]) -> None:
    x, last = 1, total[len(gray)]
    for column in range(2, width + 1):
        if last[column] < last[x]:
            x = column
    for y in range(len(gray) - 1, -1, -1):
        seam[y] = x
        above = gray[max(y - 1, 0), x]
        from_left = total[y, x - 1] + abs(above - gray[y, x - 1])
        from_right = total[y, x + 1] + abs(above - gray[y, x + 1])
        if min(from_left, from_right) < total[y, x]:
            x += -1 if from_left <= from_right else 1


@jit_kernel
def _close_gap(row: NDArray[np.generic], x: int, width: int) -> None:
    tail = row[x : width + 1]
    for i in range(width - x):
        tail[i] = tail[i + 1]


@jit_kernel
def _carve(
    gray: FloatArray,
    bias: FloatArray,
    columns: NDArray[np.int32],
    spread: FloatArray,
    salient: Mask,
    untouchable: Mask,
    count: int,
    salient_limit: int,
    total: FloatArray,
    seam: NDArray[np.int32],
) -> int:
    height, width = spread.shape
    for done in range(count):
        _accumulate(gray, bias, total, width)
        _trace(gray, total, width, seam)
        touches = forbidden = False
        for y in range(height):
            touches |= salient[y, columns[y, seam[y]]]
            forbidden |= untouchable[y, columns[y, seam[y]]]
        salient_limit -= touches
        if forbidden or salient_limit < 0:
            return done
        for y in range(height):
            x = seam[y]
            # Its neighbours grow dearer, so that the next seam tends to fall somewhere else.
            price = spread[y, columns[y, x]]
            for near in range(max(1, x - 4), min(width, x + 4) + 1):
                bias[y, near] += price * (5 - abs(near - x)) / 4
            _close_gap(gray[y], x, width)
            _close_gap(bias[y], x, width)
            _close_gap(columns[y], x, width)
        width -= 1
    return count


def remove_seams(
    gray: FloatArray,
    bias: FloatArray,
    spread: FloatArray,
    count: int,
    salient: Mask,
    salient_limit: int,
    untouchable: Mask,
) -> NDArray[np.int32]:
    """Remove up to ``count`` top-to-bottom seams; return each surviving pixel's first column.

    ``bias`` is added to each pixel's cost, and ``spread`` to its neighbours' once it is gone.
    Carving stops before a seam that would be one too many through ``salient``, or would
    touch ``untouchable``.
    """
    height, width = gray.shape
    columns = np.tile(np.arange(-1, width + 1, dtype=np.int32), (height, 1))
    # Fresh C-ordered copies, so that one compiled version serves both directions.
    gray, bias = (
        np.array(np.pad(a, ((0, 0), (1, 1))), np.float32, order="C") for a in (gray, bias)
    )
    spread, salient, untouchable = spread.copy("C"), salient.copy("C"), untouchable.copy("C")
    total, seam = np.zeros((height + 1, width + 2), np.float32), np.zeros(height, np.int32)
    removed = _carve(
        gray, bias, columns, spread, salient, untouchable, count, salient_limit, total, seam
    )
    return columns[:, 1 : 1 + width - removed]
