"""A multigrid solver for the screened Poisson equation on the proxy grid."""

from typing import NamedTuple

import numpy as np

from anyratio.imageops.arrays import FloatArray
from anyratio.imageops.filters import downsample_sum
from anyratio.runtime.jit import jit_kernel

V_CYCLE_COUNT = 3
SMOOTHING_ITERATIONS = 2
DAMPING = 0.9  # each row is a Jacobi update, which overshoots undamped


class _Operator(NamedTuple):
    """The linear system at one level. Edge weights, like solutions, are zero-padded by one cell."""

    down_weights: FloatArray
    right_weights: FloatArray
    screening: FloatArray


def solve_screened_poisson(
    edge_weights: FloatArray, screening: FloatArray, rhs: FloatArray
) -> FloatArray:
    """Approximately solve ``screening * u + sum(edge_weight * (u - u_neighbor)) = rhs``.

    Args:
        edge_weights: Shape (2, H, W); the weight of each cell's edge to the cell below it, then
            to the cell on its right. Edges that leave the grid must be zero.
        screening: Shape (H, W), > 0.
        rhs: Shape (C, H, W); one right-hand side per channel.

    Returns:
        ``u``, of shape (C, H, W).
    """
    levels, (down, right) = [], edge_weights
    while True:
        levels.append(_Operator(_pad_with_zeros(down), _pad_with_zeros(right), screening))
        if max(screening.shape) <= 2:
            break
        down, right = down.copy(), right.copy()
        down[::2] = right[:, ::2] = 0  # these edges are internal to a coarse cell
        # Halved, because the grid spacing doubles.
        down, right = downsample_sum(down) / 2, downsample_sum(right) / 2
        screening = downsample_sum(screening)

    solution = np.zeros((len(rhs), *levels[0].down_weights.shape), np.float32)
    for _ in range(V_CYCLE_COUNT):
        _run_v_cycle(levels, solution, rhs)
    return solution[:, 1:-1, 1:-1]


def _pad_with_zeros(values: FloatArray) -> FloatArray:
    """Equal to ``np.pad(values, 1)``, whose overhead dominates on small grids."""
    padded = np.zeros((values.shape[0] + 2, values.shape[1] + 2), np.float32)
    padded[1:-1, 1:-1] = values
    return padded


def _run_v_cycle(levels: list[_Operator], solution: FloatArray, rhs: FloatArray) -> None:
    operator, *coarser = levels
    residual = np.zeros(rhs.shape[2] + 1, np.float32)
    _smooth_solution(*operator, rhs, residual, solution)
    if coarser:
        coarse_rhs = np.zeros((len(rhs), *coarser[0].screening.shape), np.float32)
        correction = np.zeros((len(rhs), *coarser[0].down_weights.shape), np.float32)
        _restrict_residual(*operator, rhs, residual, solution, coarse_rhs)
        _run_v_cycle(coarser, correction, coarse_rhs)
        _prolong_correction(correction, solution)
        _smooth_solution(*operator, rhs, residual, solution)


@jit_kernel
def _compute_row_residual(
    down: FloatArray,
    right: FloatArray,
    screening: FloatArray,
    rhs: FloatArray,
    plane: FloatArray,
    y: int,
    residual: FloatArray,
) -> None:
    for x in range(screening.shape[1]):
        center = plane[y + 1, x + 1]
        residual[x] = (
            rhs[y, x]
            - screening[y, x] * center
            + down[y, x + 1] * (plane[y, x + 1] - center)
            + down[y + 1, x + 1] * (plane[y + 2, x + 1] - center)
            + right[y + 1, x] * (plane[y + 1, x] - center)
            + right[y + 1, x + 1] * (plane[y + 1, x + 2] - center)
        )


@jit_kernel
def _smooth_solution(
    down: FloatArray,
    right: FloatArray,
    screening: FloatArray,
    rhs: FloatArray,
    residual: FloatArray,
    solution: FloatArray,
) -> None:
    """Relax in place: damped Jacobi within a row, Gauss-Seidel between rows."""
    channel_count, rows, columns = rhs.shape
    for _ in range(SMOOTHING_ITERATIONS):
        for y in range(rows):
            for c in range(channel_count):
                _compute_row_residual(down, right, screening, rhs[c], solution[c], y, residual)
                for x in range(columns):
                    degree = (
                        down[y, x + 1] + down[y + 1, x + 1] + right[y + 1, x] + right[y + 1, x + 1]
                    )
                    diagonal = degree + screening[y, x]
                    solution[c, y + 1, x + 1] += np.float32(DAMPING) * residual[x] / diagonal


@jit_kernel
def _restrict_residual(
    down: FloatArray,
    right: FloatArray,
    screening: FloatArray,
    rhs: FloatArray,
    residual: FloatArray,
    solution: FloatArray,
    coarse_rhs: FloatArray,
) -> None:
    """Sum the residual over 2x2 blocks; ``residual`` ends in an extra zero for an odd width."""
    for y in range(len(screening)):
        for c in range(len(rhs)):
            _compute_row_residual(down, right, screening, rhs[c], solution[c], y, residual)
            for x in range(coarse_rhs.shape[2]):
                coarse_rhs[c, y // 2, x] += residual[2 * x] + residual[2 * x + 1]


@jit_kernel
def _prolong_correction(correction: FloatArray, solution: FloatArray) -> None:
    """Add the upsampled correction. An odd width writes to padding, whose edge weights are zero."""
    for c in range(len(solution)):
        for y in range(solution.shape[1] - 2):
            for x in range(correction.shape[2] - 2):
                value = correction[c, y // 2 + 1, x + 1]
                solution[c, y + 1, 2 * x + 1] += value
                solution[c, y + 1, 2 * x + 2] += value
