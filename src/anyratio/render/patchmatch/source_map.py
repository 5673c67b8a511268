"""Selection of one source per cell among the overlapping patches, which averaging would blur."""

from dataclasses import dataclass

import numpy as np

from anyratio.imageops.arrays import FloatArray, Mask, Pixels
from anyratio.render.patchmatch.nearest_neighbor_field import PATCH_SIZE, IndexArray
from anyratio.render.patchmatch.proxy import Proxy
from anyratio.render.patchmatch.search import Matches
from anyratio.runtime.jit import jit_kernel

UNASSIGNED_ERROR = 1e30  # finite, as fastmath requires


@dataclass(frozen=True)
class SourceMap:
    """Where each cell copies its pixels from. Arrays have shape (rows, columns).

    Attributes:
        indices: Flat index of the source cell, whose 3x3 neighborhood is copyable.
        gain: Factor on the source's detail, 0..1; 0 where the cell has no source.
    """

    indices: IndexArray
    gain: FloatArray


def build_source_map(proxy: Proxy, matches: Matches | None) -> SourceMap:
    """Assign a source to each cell that a matched patch covers; to none if ``matches`` is None."""
    indices = np.arange(proxy.hole.size).reshape(proxy.hole.shape)
    if matches is None:
        return SourceMap(indices, np.zeros(proxy.hole.shape, np.float32))
    best_errors = np.full(proxy.hole.shape, UNASSIGNED_ERROR, np.float32)
    patch_errors = np.zeros((PATCH_SIZE, PATCH_SIZE), np.float32)
    _select_sources(
        matches.field, matches.active, matches.tops, matches.lefts, matches.features,
        patch_errors, best_errors, indices,
    )  # fmt: skip
    return SourceMap(indices, (best_errors < UNASSIGNED_ERROR).astype(np.float32))


@jit_kernel
def _select_sources(
    field: IndexArray,
    active: Mask,
    tops: IndexArray,
    lefts: IndexArray,
    features: Pixels,
    patch_errors: FloatArray,
    best_errors: FloatArray,
    indices: IndexArray,
) -> None:
    """Give each cell the patch with the least 3x3 squared error against the voted colors."""
    height, width = best_errors.shape
    last = PATCH_SIZE - 1
    for i in range(len(tops)):
        for j in range(len(lefts)):
            if not active[i, j]:
                continue
            top, left, y, x = tops[i], lefts[j], field[i, j, 0], field[i, j, 1]
            for row in range(PATCH_SIZE):
                for column in range(PATCH_SIZE):
                    error = np.float32(0)
                    for channel in range(4):
                        difference = np.float32(features[top + row, left + column, channel])
                        difference -= np.float32(features[y + row, x + column, channel])
                        error += difference * difference
                    patch_errors[row, column] = error
            # Synthesis reads a source's neighbors too, so a patch's border cells are assigned
            # only on the border of the grid.
            for row in range(int(top > 0), PATCH_SIZE - int(top + PATCH_SIZE < height)):
                for column in range(int(left > 0), PATCH_SIZE - int(left + PATCH_SIZE < width)):
                    error = np.float32(0)
                    for v in range(row - 1, row + 2):
                        for u in range(column - 1, column + 2):
                            error += patch_errors[min(max(v, 0), last), min(max(u, 0), last)]
                    if error < best_errors[top + row, left + column]:
                        best_errors[top + row, left + column] = error
                        indices[top + row, left + column] = (y + row) * width + x + column
