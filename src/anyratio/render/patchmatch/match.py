"""PatchMatch (Barnes et al., 2009) and voting (Wexler et al., 2007) for a lattice of patches.

A field has one entry per patch: the row and column of its source's top left cell. Pictures
hold their features as bytes, so that they stay in cache and compare many to an instruction.
Indices in inner loops are unsigned: the test for negative ones would stop vectorisation.
"""

import math

import numpy as np
from numpy.typing import NDArray

from anyratio.imageops.arrays import FloatArray, Mask, Pixels
from anyratio.render.patchmatch.proxy import FEATURES
from anyratio.runtime.jit import jit_kernel

Indices = NDArray[np.int64]
Sums = NDArray[np.uint16]

PATCH = 8  # cells along a side
LINE = PATCH * FEATURES
SHIFTABLE = 0.6  # share of a difference in mean that is forgiven, as tone is evened out later
LARGEST_SHIFT = 3 * 16.0**2  # beyond this, it is another kind of thing
NOISE_FLOOR = 4.0  # squared difference below which all matches are equally good

# Penalties multiply the difference, so that they count alike in clear sky and in foliage.
ROW_PENALTY = 6.0  # per photo-size that a source lies above or below the nearest real cell
COLUMN_PENALTY = 0.5
SEAM_PENALTY = 0.15  # per neighbour that the source does not adjoin
REUSE_PENALTY = 0.4  # at first; it levels off, lest a scarce sky be traded for walls
WIDEST_TRY = 32  # cells from the best source so far

_TENT = np.minimum(np.arange(1, PATCH + 1), np.arange(PATCH, 0, -1))
TRUST = np.outer(_TENT, _TENT.repeat(FEATURES)).astype(np.uint16)  # most at a patch's centre


@jit_kernel
def _difference(flat: Pixels, here: int, there: int, pitch: int) -> float:
    total = np.int32(0)
    for k in range(LINE):  # outermost, so that the lanes are added up only once
        for row in range(PATCH):
            i, j = np.uint64(here + row * pitch + k), np.uint64(there + row * pitch + k)
            gap = np.int32(flat[i]) - np.int32(flat[j])
            total = np.int32(total + gap * gap)
    return total / PATCH**2  # type: ignore[return-value]


@jit_kernel
def improve(
    field: Indices,
    active: Mask,
    tops: Indices,
    lefts: Indices,
    flat: Pixels,
    sums: Sums,
    valid: Mask,
    sources: Indices,
    uses: Indices,
    spacing: int,
    inner: tuple[int, int, int, int],
    backward: bool,
    effort: int,
    state: int,
) -> None:
    """One sweep: each patch tries its neighbours' sources, far ones, and ones near its best.

    ``flat`` is the picture as one row; ``sums`` and ``valid`` describe the patch at each corner;
    ``sources`` lists the valid corners, and ``uses`` counts the patches drawn from each area,
    whose side is 2 to the power of ``spacing``. An ``effort`` of 2 tries every halving of the
    radius, and 1 every second one, leaving the others to the sweep back.
    """
    rows, columns = active.shape
    height, width = valid.shape
    pitch = (width + PATCH - 1) * FEATURES
    x0, y0, x1, y1 = inner
    scale = 1 / math.sqrt((x1 - x0) * (y1 - y0))
    far_tries, near_tries = 2 * effort, 3 * effort
    for node in range(rows * columns):
        i, j = divmod(rows * columns - 1 - node if backward else node, columns)
        if not active[i, j]:
            continue
        top, left = tops[i], lefts[j]
        home_y, home_x = max(y0, min(top, y1 - PATCH)), max(x0, min(left, x1 - PATCH))
        up, down = max(i - 1, 0), min(i + 1, rows - 1)
        before, after = max(j - 1, 0), min(j + 1, columns - 1)
        adjoining = (
            (field[up, j, 0] + top - tops[up], field[up, j, 1]),
            (field[down, j, 0] + top - tops[down], field[down, j, 1]),
            (field[i, before, 0], field[i, before, 1] + left - lefts[before]),
            (field[i, after, 0], field[i, after, 1] + left - lefts[after]),
        )
        best_y, best_x, best = field[i, j, 0], field[i, j, 1], 1e30
        uses[best_y >> spacing, best_x >> spacing] -= 1
        for attempt in range(5 + far_tries + near_tries):
            state = (state * 25214903917 + 11) & 0xFFFFFFFFFFFF
            if attempt == 0:
                y, x = best_y, best_x
            elif attempt < 5:
                y, x = adjoining[attempt - 1]
            elif attempt < 5 + far_tries:
                pick = (state >> 24) * len(sources) >> 24
                y, x = sources[pick, 0], sources[pick, 1]
                if attempt % 2:
                    y = home_y
            else:
                radius = WIDEST_TRY >> (2 * (attempt - 5 - far_tries) + backward) // effort
                y = best_y + ((state >> 36) * (2 * radius + 1) >> 12) - radius
                x = best_x + ((state >> 24 & 4095) * (2 * radius + 1) >> 12) - radius
            v, u = np.uint64(y), np.uint64(x)
            if v >= np.uint64(height) or u >= np.uint64(width) or not valid[v, u]:
                continue
            if attempt and y == best_y and x == best_x:
                continue

            seams = 0
            for other_y, other_x in adjoining:
                seams += (other_y != y) | (other_x != x)
            away = ROW_PENALTY * abs(y - home_y) + COLUMN_PENALTY * abs(x - home_x)
            penalty = (1 + away * scale) * (1 + SEAM_PENALTY * seams)
            penalty *= 1 + REUSE_PENALTY * math.sqrt(uses[v >> spacing, u >> spacing])
            squares = np.int64(0)
            for channel in range(3):
                gap = np.int64(sums[top, left, channel]) - np.int64(sums[v, u, channel])
                squares += gap * gap
            shift = squares / PATCH**4
            forgiven = SHIFTABLE * min(shift, LARGEST_SHIFT)
            if (shift - forgiven + NOISE_FLOOR) * penalty >= best:
                continue
            here, there = top * pitch + left * FEATURES, y * pitch + x * FEATURES
            difference = _difference(flat, here, there, pitch)
            cost = (difference - forgiven + NOISE_FLOOR) * penalty
            if cost < best:
                best_y, best_x, best = y, x, cost
        field[i, j, 0], field[i, j, 1] = best_y, best_x
        uses[best_y >> spacing, best_x >> spacing] += 1


@jit_kernel
def vote(
    field: Indices,
    active: Mask,
    tops: Indices,
    lefts: Indices,
    lines: Pixels,
    sums: Sums,
    shifts: NDArray[np.int16],
    total: Sums,
) -> None:
    """Add up what the overlapping patches say of each cell.

    ``lines`` and ``total`` have a flat row for each row of cells. ``shifts`` is LINE zeros.
    """
    for i in range(len(tops)):
        for j in range(len(lefts)):
            if not active[i, j]:
                continue
            top, left, y, x = tops[i], lefts[j], field[i, j, 0], field[i, j, 1]
            for channel in range(3):
                gap = np.int64(sums[top, left, channel]) - np.int64(sums[y, x, channel])
                shift = math.floor(SHIFTABLE * gap / PATCH**2 + 0.5)
                for column in range(PATCH):
                    shifts[column * FEATURES + channel] = shift
            for row in range(PATCH):
                source, target = lines[y + row, x * FEATURES :], total[top + row, left * FEATURES :]
                for k in range(LINE):
                    value = np.int16(source[k] + shifts[k])
                    target[k] += TRUST[row, k] * min(max(value, np.int16(0)), np.int16(255))


@jit_kernel
def settle(total: Sums, guide: Pixels, pull: FloatArray, known: Mask, picture: Pixels) -> None:
    """Turn the votes into a picture, drawn towards the guide, and clear them.

    The spare feature is 1 throughout, so its total is the weight of a cell's votes.
    """
    for y in range(len(known)):
        for x in range(known.shape[1]):
            weight = total[y, x, FEATURES - 1]
            if weight and not known[y, x]:
                drawn = pull[y, x]
                share = (np.float32(1) - drawn) / np.float32(weight)
                for k in range(FEATURES - 1):
                    value = share * np.float32(total[y, x, k]) + drawn * np.float32(guide[y, x, k])
                    picture[y, x, k] = np.int32(value + np.float32(0.5))
            for k in range(FEATURES):
                total[y, x, k] = 0
