"""Box operations that torchvision lacks. Boxes are ``(..., 4)`` tensors of x0, y0, x1, y1.

Coordinates are fractions of the image, and leading axes broadcast.
"""

import itertools

import torch
from torch import Tensor
from torchvision.ops import box_iou

_GAICD_BINS, _GAICD_EDGE_BINS, _GAICD_MIN_CELLS = 12, 4, 72


def compute_sizes(boxes: Tensor) -> Tensor:
    """Return ``(..., 2)`` widths and heights."""
    return boxes[..., 2:] - boxes[..., :2]


def compute_elementwise_iou(a: Tensor, b: Tensor) -> Tensor:
    """Return the ``(...)`` IoU of corresponding boxes."""
    return box_iou(a[..., None, :], b[..., None, :])[..., 0, 0]


def position_boxes(size: Tensor, position: Tensor) -> Tensor:
    """Return boxes of ``(..., 2)`` sizes, at positions from 0 (top left) to 1 (bottom right)."""
    start = (1 - size) * position
    return torch.cat([start, start + size], -1)


def flip_boxes(boxes: Tensor) -> Tensor:
    """Return the boxes flipped horizontally."""
    x0, y0, x1, y1 = boxes.unbind(-1)
    return torch.stack([1 - x1, y0, 1 - x0, y1], -1)


def compute_letterbox_boxes(ratio: Tensor) -> Tensor:
    """Return the boxes that images of ``(N,)`` aspect ratios occupy, centered on a square."""
    return position_boxes(torch.stack([ratio, 1 / ratio], -1).clamp(max=1), ratio.new_tensor(0.5))


def convert_from_window(boxes: Tensor, window: Tensor) -> Tensor:
    """Convert boxes from fractions of ``window`` to fractions of the image that contains it."""
    start, size = (torch.cat([part, part], -1) for part in (window[..., :2], compute_sizes(window)))
    return start + boxes * size


def convert_to_window(boxes: Tensor, window: Tensor) -> Tensor:
    """Convert boxes to fractions of ``window``: the inverse of ``convert_from_window``."""
    start, size = (torch.cat([part, part], -1) for part in (window[..., :2], compute_sizes(window)))
    return (boxes - start) / size


def compute_mask_bounds(masks: Tensor, default: Tensor) -> Tensor:
    """Return ``(N, 4)`` bounds of ``(N, S, S)`` bool masks, or ``default`` for an empty mask.

    Unlike ``torchvision.ops.masks_to_boxes``, it has no loop and can be exported to ONNX.
    """
    side = masks.shape[-1]
    steps = torch.arange(side, device=masks.device) / side
    columns, rows = masks.float().amax(1), masks.float().amax(2)
    start = [1 - (profile * (1 - steps)).amax(1) for profile in (columns, rows)]
    end = [(profile * (steps + 1 / side)).amax(1) for profile in (columns, rows)]
    return torch.where(rows.amax(1, keepdim=True) > 0, torch.stack(start + end, -1), default)


def compute_span_overlap(start: Tensor, end: Tensor, cell_count: int) -> Tensor:
    """Return the ``(..., cell_count)`` lengths by which intervals overlap equal cells of [0, 1]."""
    starts = torch.arange(cell_count, device=start.device) / cell_count
    covered = end.unsqueeze(-1).minimum(starts + 1 / cell_count) - start.unsqueeze(-1).maximum(
        starts
    )
    return covered.relu()


def rasterize_boxes(boxes: Tensor, cell_count: int) -> Tensor:
    """Return the ``(..., cell_count, cell_count)`` fraction of each grid cell that a box covers."""
    x0, y0, x1, y1 = boxes.unbind(-1)
    return (
        compute_span_overlap(y0, y1, cell_count)[..., None]
        * compute_span_overlap(x0, x1, cell_count)[..., None, :]
        * cell_count**2
    )


def make_gaicd_grid(ratio: Tensor) -> tuple[Tensor, Tensor]:
    """Return GAICD's candidate crops for images of ``(N,)`` aspect ratios.

    Returns:
        The ``(90, 4)`` boxes, and an ``(N, 90)`` mask of those between 1:2 and 2:1.
    """
    start_bins, end_bins = (
        range(_GAICD_EDGE_BINS),
        range(_GAICD_BINS - _GAICD_EDGE_BINS, _GAICD_BINS),
    )
    corners = ratio.new_tensor(
        [
            (x0, y0, x1, y1)
            for x0, y0, x1, y1 in itertools.product(start_bins, start_bins, end_bins, end_bins)
            if (x1 - x0) * (y1 - y0) >= _GAICD_MIN_CELLS
        ]
    )
    width, height = compute_sizes(corners).unbind(-1)
    ratios = ratio[:, None] * width / height
    return (corners + 0.5) / _GAICD_BINS, (ratios > 0.5 + 1e-6) & (ratios < 2 - 1e-6)
