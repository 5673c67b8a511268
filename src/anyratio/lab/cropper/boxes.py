"""Boxes as tensors whose last axis is x0, y0, x1, y1, in shares of a picture."""

import itertools

import torch
from torch import Tensor

_BINS, _NEAR_BINS, _LEAST_CELLS = 12, 4, 72  # GAICD's grid


def sides(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: Tensor) -> Tensor:
    width, height = sides(boxes).clamp(min=0).unbind(-1)
    return width * height


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Broadcasts like any product."""
    shared = area(torch.cat([a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:])], -1))
    return shared / (area(a) + area(b) - shared + 1e-9)


def placed(size: Tensor, position: Tensor) -> Tensor:
    """Windows of a size; a position runs from 0 at the top left to 1 at the bottom right."""
    start = (1 - size) * position
    return torch.cat([start, start + size], -1)


def mirrored(boxes: Tensor) -> Tensor:
    x0, y0, x1, y1 = boxes.unbind(-1)
    return torch.stack([1 - x1, y0, 1 - x0, y1], -1)


def frame(ratio: Tensor) -> Tensor:
    """Where pictures of these ratios lie when centred on a square."""
    return placed(torch.stack([ratio, 1 / ratio], -1).clamp(max=1), ratio.new_tensor(0.5))


def onto(boxes: Tensor, window: Tensor) -> Tensor:
    """From shares of a window to shares of what holds the window."""
    start, size = (torch.cat([part, part], -1) for part in (window[..., :2], sides(window)))
    return start + boxes * size


def inside(boxes: Tensor, window: Tensor) -> Tensor:
    """The inverse of ``onto``."""
    start, size = (torch.cat([part, part], -1) for part in (window[..., :2], sides(window)))
    return (boxes - start) / size


def bounds(masks: Tensor, otherwise: Tensor) -> Tensor:
    """The box around each square boolean mask, and ``otherwise`` for an empty one."""
    side = masks.shape[-1]
    steps = torch.arange(side, device=masks.device) / side
    columns, rows = masks.float().amax(1), masks.float().amax(2)
    low = [1 - (line * (1 - steps)).amax(1) for line in (columns, rows)]
    high = [(line * (steps + 1 / side)).amax(1) for line in (columns, rows)]
    return torch.where(rows.amax(1, keepdim=True) > 0, torch.stack(low + high, -1), otherwise)


def spanned(low: Tensor, high: Tensor, cells: int) -> Tensor:
    """How much of each of a line's cells a span covers, in shares of the line: a new last axis."""
    starts = torch.arange(cells, device=low.device) / cells
    covered = high.unsqueeze(-1).minimum(starts + 1 / cells) - low.unsqueeze(-1).maximum(starts)
    return covered.relu()


def coverage(boxes: Tensor, cells: int) -> Tensor:
    """The share of each cell of a square grid that each box covers."""
    x0, y0, x1, y1 = boxes.unbind(-1)
    return spanned(y0, y1, cells)[..., None] * spanned(x0, x1, cells)[..., None, :] * cells**2


def gaicd_grid(ratio: Tensor) -> tuple[Tensor, Tensor]:
    """GAICD's 90 candidates, and for each picture those between 1:2 and 2:1."""
    near, far = range(_NEAR_BINS), range(_BINS - _NEAR_BINS, _BINS)
    corners = ratio.new_tensor(
        [
            (x0, y0, x1, y1)
            for x0, y0, x1, y1 in itertools.product(near, near, far, far)
            if (x1 - x0) * (y1 - y0) >= _LEAST_CELLS
        ]
    )
    width, height = sides(corners).unbind(-1)
    shapes = ratio[:, None] * width / height
    return (corners + 0.5) / _BINS, (shapes > 0.5 + 1e-6) & (shapes < 2 - 1e-6)
