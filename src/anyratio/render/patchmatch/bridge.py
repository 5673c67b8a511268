"""A first guess inside scars that carries edges across them, where a blur would leave haze."""

from anyratio.imageops.arrays import FloatArray, Mask
from anyratio.runtime.jit import jit_kernel

DIRECTIONS = ((0, 1), (1, 2), (1, 1), (2, 1), (1, 0), (2, -1), (1, -1), (1, -2))
LONGEST = 40  # steps to either bank
AGREEMENT = 6.0**2  # squared difference in colour below which two banks count as the same


@jit_kernel
def bridge(features: FloatArray, seen: Mask, gaps: Mask) -> None:
    """Interpolate each gap along the short lines whose two ends look alike.

    A gap with no such line keeps the features it has.
    """
    rows, columns = seen.shape
    for y in range(rows):
        for x in range(columns):
            if not gaps[y, x]:
                continue
            total = 0.0
            for dy, dx in DIRECTIONS:
                ahead, behind = (
                    _steps_to_bank(seen, y, x, dy, dx),
                    _steps_to_bank(seen, y, x, -dy, -dx),
                )
                if not (ahead and behind):
                    continue
                front = features[y + ahead * dy, x + ahead * dx]
                back = features[y - behind * dy, x - behind * dx]
                difference = AGREEMENT
                for channel in range(4):
                    difference += (front[channel] - back[channel]) ** 2 / 3
                weight = 1 / (difference * (ahead + behind) ** 2 * (dy * dy + dx * dx)) ** 1.5
                total += weight
                for channel in range(len(front)):
                    value = (front[channel] * behind + back[channel] * ahead) / (ahead + behind)
                    features[y, x, channel] += (value - features[y, x, channel]) * weight / total


@jit_kernel
def _steps_to_bank(seen: Mask, y: int, x: int, dy: int, dx: int) -> int:
    """Zero if no bank is in reach."""
    for step in range(1, LONGEST):
        row, column = y + step * dy, x + step * dx
        if not (0 <= row < seen.shape[0] and 0 <= column < seen.shape[1]):
            break
        if seen[row, column]:
            return step
    return 0
