"""Turn the network's face grid into boxes. Shared with training."""

import numpy as np
from numpy.typing import NDArray

_SAME_FACE = 0.45  # share of the smaller box that two detections of one face have in common
_MOST_CANDIDATES = 600


def decode_faces(grid: NDArray[np.float32], threshold: float) -> NDArray[np.float32]:
    """Return rows of (x0, y0, x1, y1, score), as shares of the picture, best first.

    ``grid`` is (5, rows, columns): a score logit, then the centre's offset and the
    log size, both in cells (Zhou et al. 2019, "Objects as Points").
    """
    _, rows, columns = grid.shape
    scores = 1 / (1 + np.exp(-np.clip(grid[0], -30, 30)))
    # Cells under the threshold found no face of their own, but still sharpen a neighbour's box.
    y, x = np.nonzero(scores > threshold / 2)
    order = np.argsort(-scores[y, x])[:_MOST_CANDIDATES]
    y, x = y[order], x[order]
    score = scores[y, x]
    center = np.stack([x + 0.5 + grid[1, y, x], y + 0.5 + grid[2, y, x]], axis=1)
    half = np.exp(np.clip(grid[3:, y, x].T, -3, 6)) / 2
    boxes = np.hstack([center - half, center + half]) / [columns, rows, columns, rows]
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)

    faces = []
    unclaimed = np.ones(len(boxes), bool)
    for best in np.flatnonzero(score > threshold):
        if not unclaimed[best]:
            continue
        sides = np.minimum(boxes[:, 2:], boxes[best, 2:]) - np.maximum(
            boxes[:, :2], boxes[best, :2]
        )
        shared = sides.clip(min=0).prod(axis=1) / np.minimum(areas, areas[best])
        same = unclaimed & (shared > _SAME_FACE)
        unclaimed &= ~same
        box = np.average(boxes[same], axis=0, weights=score[same] ** 2)
        faces.append([*box.clip(0, 1), score[best]])
    return np.array(faces, np.float32).reshape(-1, 5)
