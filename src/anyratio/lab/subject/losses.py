"""Targets and losses, for the teacher and the student alike."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import logsigmoid


def face_targets(
    faces: NDArray[np.float32], doubtful: NDArray[np.float32], cells: int
) -> NDArray[np.float32]:
    """Return (7, cells, cells): heat, four box terms, the box weight, and the background weight.

    Boxes are shares of the canvas. Nothing is learned inside a doubtful box.
    """
    targets = np.zeros((7, cells, cells), np.float32)
    targets[6] = 1
    for x0, y0, x1, y1 in (doubtful * cells).clip(0, cells):
        targets[6, int(y0) : int(y1) + 1, int(x0) : int(x1) + 1] = 0
    y, x = np.mgrid[:cells, :cells] + 0.5
    for x0, y0, x1, y1 in faces * cells:
        width, height = max(x1 - x0, 0.1), max(y1 - y0, 0.1)
        dx, dy = (x0 + x1) / 2 - x, (y0 + y1) / 2 - y
        distance = (dx / max(width / 6, 0.5)) ** 2 + (dy / max(height / 6, 0.5)) ** 2
        heat = np.exp((distance.min() - distance) / 2)
        own = (heat > targets[0]) & (heat > 0.1)
        terms = np.broadcast_arrays(dx, dy, np.log(width), np.log(height), heat / heat.sum())
        targets[1:6, own] = np.stack(terms)[:, own]
        targets[0] = np.maximum(targets[0], heat)
    return targets


def face_loss(grid: Tensor, targets: Tensor) -> Tensor:
    """Focal loss on the centres, and L1 on the boxes relative to their size."""
    logit, heat = grid[:, 0], targets[:, 0]
    chance = logit.sigmoid()
    centre = (heat > 0.8).float()
    found = -logsigmoid(logit) * (1 - chance) ** 2 * centre
    imagined = -logsigmoid(-logit) * chance**2 * (1 - heat) ** 4 * (1 - centre) * targets[:, 6]
    error = (grid[:, 1:] - targets[:, 1:5]).abs()
    box_error = (error[:, :2] / targets[:, 3:5].exp().clamp(min=1)).sum(1) * 2 + error[:, 2:].sum(1)
    box_weight = targets[:, 5]
    heat_loss = (found + imagined).sum() / (centre.sum() + 4)
    return heat_loss + (box_error * box_weight).sum() / (box_weight.sum() + 2)


def mask_loss(logits: Tensor, truth: Tensor, weight: Tensor, overlap_weight: Tensor) -> Tensor:
    """Cross-entropy plus soft IoU, each weighted per picture."""
    chance = logits.sigmoid()
    shared = (chance * truth).sum((1, 2))
    overlap = (shared + 1) / ((chance + truth).sum((1, 2)) - shared + 1)
    entropy = cross_entropy(logits, truth, reduction="none").mean((1, 2))
    return torch.mean(weight * entropy + overlap_weight * (1 - overlap))
