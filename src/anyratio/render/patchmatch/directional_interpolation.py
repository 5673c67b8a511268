"""Edge-directed interpolation of interior holes, which isotropic interpolation would blur."""

from anyratio.imageops.arrays import FloatArray, Mask
from anyratio.runtime.jit import jit_kernel

DIRECTIONS = ((0, 1), (1, 2), (1, 1), (2, 1), (1, 0), (2, -1), (1, -1), (1, -2))  # (dy, dx)
MAX_STEPS = 40  # from a missing cell to a known one, exclusive
COLOR_NOISE_FLOOR = 6.0**2  # added to the squared color difference between a line's endpoints


@jit_kernel
def interpolate_along_edges(features: FloatArray, known: Mask, missing: Mask) -> None:
    """Interpolate each missing cell along lines, favoring short ones with similar endpoints.

    Args:
        features: Shape (rows, columns, features); updated in place. A cell stays unchanged if
            no line through it has a known cell at both ends.
        known: Shape (rows, columns); the possible endpoints.
        missing: Shape (rows, columns); the cells to interpolate.
    """
    rows, columns = known.shape
    for y in range(rows):
        for x in range(columns):
            if not missing[y, x]:
                continue
            total_weight = 0.0
            for dy, dx in DIRECTIONS:
                forward_steps = _find_known_cell_distance(known, y, x, dy, dx)
                backward_steps = _find_known_cell_distance(known, y, x, -dy, -dx)
                if not (forward_steps and backward_steps):
                    continue
                step_count = forward_steps + backward_steps
                end = features[y + forward_steps * dy, x + forward_steps * dx]
                start = features[y - backward_steps * dy, x - backward_steps * dx]
                difference = COLOR_NOISE_FLOOR
                for k in range(4):
                    difference += (end[k] - start[k]) ** 2 / 3
                weight = 1 / (difference * step_count**2 * (dy * dy + dx * dx)) ** 1.5
                total_weight += weight
                for k in range(len(end)):
                    value = (end[k] * backward_steps + start[k] * forward_steps) / step_count
                    features[y, x, k] += (value - features[y, x, k]) * weight / total_weight


@jit_kernel
def _find_known_cell_distance(known: Mask, y: int, x: int, dy: int, dx: int) -> int:
    """Return the steps of (dy, dx) to the first known cell, or 0 if none is within MAX_STEPS."""
    for step in range(1, MAX_STEPS):
        row, column = y + step * dy, x + step * dx
        if not (0 <= row < known.shape[0] and 0 <= column < known.shape[1]):
            break
        if known[row, column]:
            return step
    return 0
