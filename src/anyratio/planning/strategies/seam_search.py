"""Forward-energy seam carving (Rubinstein, Shamir and Avidan 2008), compiled."""

import numpy as np
from numpy.typing import NDArray

from anyratio.imageops.arrays import FloatArray, Mask
from anyratio.runtime.jit import jit_kernel

_BOUNDARY_COST = np.float32(1e30)  # finite, to avoid arithmetic on infinities


@jit_kernel
def _accumulate_row(
    row: FloatArray,
    previous_row: FloatArray,
    bias: FloatArray,
    previous_costs: FloatArray,
    costs: FloatArray,
    width: int,
) -> None:
    # The compiler vectorizes this loop only when it is in a separate function.
    for x in range(width):
        left, right, above = row[x], row[x + 2], previous_row[x + 1]
        from_left = previous_costs[x] + abs(above - left)
        from_right = previous_costs[x + 2] + abs(above - right)
        min_cost = min(from_left, previous_costs[x + 1], from_right)
        costs[x + 1] = abs(right - left) + bias[x + 1] + min_cost


@jit_kernel
def _accumulate_costs(luma: FloatArray, bias: FloatArray, costs: FloatArray, width: int) -> None:
    """Fill ``costs`` with the minimum path cost from the top. Rows are padded by one pixel."""
    for y in range(len(luma)):
        luma[y, 0], luma[y, width + 1] = luma[y, 1], luma[y, width]
        costs[y + 1, 0] = costs[y + 1, width + 1] = _BOUNDARY_COST
        _accumulate_row(luma[y], luma[max(y - 1, 0)], bias[y], costs[y], costs[y + 1], width)


@jit_kernel
def _trace_seam(luma: FloatArray, costs: FloatArray, width: int, seam: NDArray[np.int32]) -> None:
    x, last_row = 1, costs[len(luma)]
    for column in range(2, width + 1):
        if last_row[column] < last_row[x]:
            x = column
    for y in range(len(luma) - 1, -1, -1):
        seam[y] = x
        above = luma[max(y - 1, 0), x]
        from_left = costs[y, x - 1] + abs(above - luma[y, x - 1])
        from_right = costs[y, x + 1] + abs(above - luma[y, x + 1])
        if min(from_left, from_right) < costs[y, x]:
            x += -1 if from_left <= from_right else 1


@jit_kernel
def _delete_element(row: NDArray[np.generic], x: int, width: int) -> None:
    tail = row[x : width + 1]
    for offset in range(width - x):
        tail[offset] = tail[offset + 1]


@jit_kernel
def _carve_seams(
    luma: FloatArray,
    bias: FloatArray,
    columns: NDArray[np.int32],
    repulsion: FloatArray,
    salient: Mask,
    forbidden: Mask,
    seam_count: int,
    max_salient_seams: int,
    costs: FloatArray,
    seam: NDArray[np.int32],
) -> int:
    height, width = repulsion.shape
    for removed_count in range(seam_count):
        _accumulate_costs(luma, bias, costs, width)
        _trace_seam(luma, costs, width, seam)
        is_salient = is_forbidden = False
        for y in range(height):
            is_salient |= salient[y, columns[y, seam[y]]]
            is_forbidden |= forbidden[y, columns[y, seam[y]]]
        max_salient_seams -= is_salient
        if is_forbidden or max_salient_seams < 0:
            return removed_count
        for y in range(height):
            x = seam[y]
            # Raise the neighbors' energy, so that consecutive seams do not cluster.
            penalty = repulsion[y, columns[y, x]]
            for neighbor in range(max(1, x - 4), min(width, x + 4) + 1):
                bias[y, neighbor] += penalty * (5 - abs(neighbor - x)) / 4
            _delete_element(luma[y], x, width)
            _delete_element(bias[y], x, width)
            _delete_element(columns[y], x, width)
        width -= 1
    return seam_count


def remove_seams(
    luma: FloatArray,
    bias: FloatArray,
    repulsion: FloatArray,
    seam_count: int,
    salient: Mask,
    max_salient_seams: int,
    forbidden: Mask,
) -> NDArray[np.int32]:
    """Remove vertical seams one at a time. Every array is (H, W).

    Args:
        luma: The image, in gray levels.
        bias: Added to each pixel's energy.
        repulsion: Added to the energy of a pixel's neighbors when it is removed.
        seam_count: The maximum number of seams.
        salient: The pixels that count toward ``max_salient_seams``.
        max_salient_seams: Carving stops before more seams than this cross ``salient``.
        forbidden: Carving stops before a seam crosses one of these pixels.

    Returns:
        (H, W - removed seams): each retained pixel's original column.
    """
    height, width = luma.shape
    columns = np.tile(np.arange(-1, width + 1, dtype=np.int32), (height, 1))
    # C-ordered copies, so that one compiled specialization serves both axes.
    luma, bias = (
        np.array(np.pad(layer, ((0, 0), (1, 1))), np.float32, order="C") for layer in (luma, bias)
    )
    repulsion, salient, forbidden = repulsion.copy("C"), salient.copy("C"), forbidden.copy("C")
    costs, seam = np.zeros((height + 1, width + 2), np.float32), np.zeros(height, np.int32)
    removed_count = _carve_seams(
        luma,
        bias,
        columns,
        repulsion,
        salient,
        forbidden,
        seam_count,
        max_salient_seams,
        costs,
        seam,
    )
    return columns[:, 1 : 1 + width - removed_count]
