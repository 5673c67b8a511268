"""From overlapping patches to one source for each cell: averaging them would blur."""

from dataclasses import dataclass

import numpy as np

from anyratio.imageops.arrays import FloatArray, Mask, Pixels
from anyratio.render.patchmatch.match import PATCH, Indices
from anyratio.render.patchmatch.proxy import Proxy
from anyratio.render.patchmatch.search import Matches
from anyratio.runtime.jit import jit_kernel

UNCLAIMED = 1e30


@dataclass(frozen=True)
class Mosaic:
    sources: Indices  # for each cell, as an index into the flat grid; its 3x3 may be copied
    gain: FloatArray  # how much of the source's detail is used; 0 where there is no source


def lay_mosaic(proxy: Proxy, matches: Matches | None) -> Mosaic:
    sources = np.arange(proxy.hole.size).reshape(proxy.hole.shape)
    if matches is None:
        return Mosaic(sources, np.zeros(proxy.hole.shape, np.float32))
    misfit = np.full(proxy.hole.shape, UNCLAIMED, np.float32)
    errors = np.zeros((PATCH, PATCH), np.float32)
    _choose_sources(
        matches.field, matches.active, matches.tops, matches.lefts, matches.picture,
        errors, misfit, sources,
    )  # fmt: skip
    return Mosaic(sources, (misfit < UNCLAIMED).astype(np.float32))


@jit_kernel
def _choose_sources(
    field: Indices,
    active: Mask,
    tops: Indices,
    lefts: Indices,
    picture: Pixels,
    errors: FloatArray,
    misfit: FloatArray,
    sources: Indices,
) -> None:
    """Give each cell to the patch that is closest to the consensus around it."""
    height, width = misfit.shape
    for i in range(len(tops)):
        for j in range(len(lefts)):
            if not active[i, j]:
                continue
            top, left, y, x = tops[i], lefts[j], field[i, j, 0], field[i, j, 1]
            for row in range(PATCH):
                for column in range(PATCH):
                    error = np.float32(0)
                    for channel in range(4):
                        gap = np.float32(picture[top + row, left + column, channel])
                        gap -= np.float32(picture[y + row, x + column, channel])
                        error += gap * gap
                    errors[row, column] = error
            # A cell's pixels blend into its neighbours', so the rim of a patch is given out only
            # on the rim of the grid, where there is no neighbour to spill into.
            for row in range(int(top > 0), PATCH - int(top + PATCH < height)):
                for column in range(int(left > 0), PATCH - int(left + PATCH < width)):
                    error = np.float32(0)
                    for down in range(row - 1, row + 2):
                        for across in range(column - 1, column + 2):
                            error += errors[
                                min(max(down, 0), PATCH - 1), min(max(across, 0), PATCH - 1)
                            ]
                    if error < misfit[top + row, left + column]:
                        misfit[top + row, left + column] = error
                        sources[top + row, left + column] = (y + row) * width + x + column
