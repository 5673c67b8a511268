"""A multigrid solver for screened Poisson problems on the grid of cells."""

from typing import NamedTuple

import numpy as np

from anyratio.imageops.arrays import FloatArray
from anyratio.render.patchmatch.filters import pool
from anyratio.runtime.jit import jit_kernel

CYCLES = 3
SWEEPS = 2
DAMPING = 0.9  # a row is updated all at once, which would otherwise overshoot


class _Grid(NamedTuple):
    down: FloatArray  # each cell's tie to the one below; like solutions, these have a rim of zeros
    right: FloatArray
    pull: FloatArray


def solve(links: FloatArray, pull: FloatArray, load: FloatArray) -> FloatArray:
    """For each plane of ``load``, the values at which it balances the pull and the ties.

    ``links`` ties each cell to the one below it and the one to its right; ``pull`` ties it to zero.
    """
    grids, (down, right) = [], links
    while True:
        grids.append(_Grid(_rimmed(down), _rimmed(right), pull))
        if max(pull.shape) <= 2:
            break
        down, right = down.copy(), right.copy()
        down[::2] = right[:, ::2] = 0  # these lie inside a coarse cell
        # Halved, because the centres of coarse cells lie twice as far apart.
        down, right, pull = pool(down) / 2, pool(right) / 2, pool(pull)

    solution = np.zeros((len(load), *grids[0].down.shape), np.float32)
    for _ in range(CYCLES):
        _cycle(grids, solution, load)
    return solution[:, 1:-1, 1:-1]


def _rimmed(values: FloatArray) -> FloatArray:
    result = np.zeros((values.shape[0] + 2, values.shape[1] + 2), np.float32)
    result[1:-1, 1:-1] = values
    return result


def _cycle(grids: list[_Grid], solution: FloatArray, load: FloatArray) -> None:
    grid, *coarser = grids
    line = np.zeros(load.shape[2] + 1, np.float32)
    _relax(*grid, load, line, solution)
    if coarser:
        coarse_load = np.zeros((len(load), *coarser[0].pull.shape), np.float32)
        coarse = np.zeros((len(load), *coarser[0].down.shape), np.float32)
        _restrict(*grid, load, line, solution, coarse_load)
        _cycle(coarser, coarse, coarse_load)
        _prolong(coarse, solution)
        _relax(*grid, load, line, solution)


@jit_kernel
def _residual(
    down: FloatArray,
    right: FloatArray,
    pull: FloatArray,
    load: FloatArray,
    plane: FloatArray,
    y: int,
    line: FloatArray,
) -> None:
    """The force that is left unbalanced along one row."""
    for x in range(pull.shape[1]):
        own = plane[y + 1, x + 1]
        line[x] = (
            load[y, x]
            - pull[y, x] * own
            + down[y, x + 1] * (plane[y, x + 1] - own)
            + down[y + 1, x + 1] * (plane[y + 2, x + 1] - own)
            + right[y + 1, x] * (plane[y + 1, x] - own)
            + right[y + 1, x + 1] * (plane[y + 1, x + 2] - own)
        )


@jit_kernel
def _relax(
    down: FloatArray,
    right: FloatArray,
    pull: FloatArray,
    load: FloatArray,
    line: FloatArray,
    solution: FloatArray,
) -> None:
    planes, rows, columns = load.shape
    for _ in range(SWEEPS):
        for y in range(rows):
            for c in range(planes):
                _residual(down, right, pull, load[c], solution[c], y, line)
                for x in range(columns):
                    ties = (
                        down[y, x + 1] + down[y + 1, x + 1] + right[y + 1, x] + right[y + 1, x + 1]
                    )
                    solution[c, y + 1, x + 1] += np.float32(DAMPING) * line[x] / (ties + pull[y, x])


@jit_kernel
def _restrict(
    down: FloatArray,
    right: FloatArray,
    pull: FloatArray,
    load: FloatArray,
    line: FloatArray,
    solution: FloatArray,
    coarse_load: FloatArray,
) -> None:
    """Sum the residual over 2x2 blocks; ``line`` ends in a spare zero for an odd edge."""
    for y in range(len(pull)):
        for c in range(len(load)):
            _residual(down, right, pull, load[c], solution[c], y, line)
            for x in range(coarse_load.shape[2]):
                coarse_load[c, y // 2, x] += line[2 * x] + line[2 * x + 1]


@jit_kernel
def _prolong(coarse: FloatArray, solution: FloatArray) -> None:
    """An odd edge spills onto the rim, which nothing is tied to."""
    for c in range(len(solution)):
        for y in range(solution.shape[1] - 2):
            for x in range(coarse.shape[2] - 2):
                value = coarse[c, y // 2 + 1, x + 1]
                solution[c, y + 1, 2 * x + 1] += value
                solution[c, y + 1, 2 * x + 2] += value
