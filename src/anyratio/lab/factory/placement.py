"""Sample a photo's position on its canvas, and the window that a control set uses."""

import math

import numpy as np

from anyratio.core.geometry import AXES, Box, Size
from anyratio.imageops.arrays import Mask

AREA_RANGE = (0.1, 0.5)  # of the canvas
LONG_SIDE_RANGE = (0.5, 0.9)  # of the canvas's side: redrawn from this range if it would be longer

Sides = tuple[bool, bool, bool, bool]  # left, top, right, bottom
NO_SIDES: Sides = (False, False, False, False)

_MIN_EDGE_CONTACT = 0.04  # of an edge's length
_WINDOW_SIDE_RANGE = (0.4, 1.0)  # of each side
_MAX_WINDOW_AREA = 0.8  # of the photo
_MAX_NEAR_GAP, _MIN_FAR_GAP = 0.06, 0.2  # of the window
_SUBJECT_PADDING = 3  # pixels
_MAX_ATTEMPTS = 2000


def sample_placement(
    photo_size: Size, side: int, rng: np.random.Generator, flush_sides: Sides = NO_SIDES
) -> tuple[Size, Box]:
    """Sample a photo's scale and position on a canvas of ``side`` pixels.

    Returns:
        The canvas size and the photo's box on it. ``flush_sides`` get no margin.
    """
    scale = side * math.sqrt(rng.uniform(*AREA_RANGE) / (photo_size[0] * photo_size[1]))
    if scale * max(photo_size) > LONG_SIDE_RANGE[1] * side:
        scale = rng.uniform(*LONG_SIDE_RANGE) * side / max(photo_size)
    canvas, label = [side, side], Box.from_size(photo_size)
    for axis in AXES:
        length = max(1, int(photo_size[axis] * scale))
        start = int(rng.integers(side - length + 1))
        if flush_sides[axis] and flush_sides[axis + 2]:
            canvas[axis] = length
        if flush_sides[axis] or flush_sides[axis + 2]:
            start = 0 if flush_sides[axis] else side - length
        label = label.with_span(axis, start, start + length)
    return (canvas[0], canvas[1]), label


def find_truncated_sides(subject: Mask) -> Sides:
    """Return the sides at which the image border cuts an ``(H, W)`` subject mask."""
    edges = subject[:, :2], subject[:2].T, subject[:, -2:], subject[-2:].T
    left, top, right, bottom = (bool(edge.any(axis=1).mean() > _MIN_EDGE_CONTACT) for edge in edges)
    return left, top, right, bottom


def sample_control_window(
    photo_size: Size, subject: Box | None, rng: np.random.Generator
) -> Box | None:
    """Sample a window with ``subject`` against one edge, or return None if none fits.

    The subject is never cut, since a cut would leak the window's position.
    """
    photo_box = Box.from_size(photo_size)
    padded_subject = subject and subject.inset(*[-_SUBJECT_PADDING] * 4).intersect(photo_box)
    for _ in range(_MAX_ATTEMPTS):
        width, height = (
            max(1, round(length * rng.uniform(*_WINDOW_SIDE_RANGE))) for length in photo_size
        )
        x, y = rng.integers([photo_size[0] - width + 1, photo_size[1] - height + 1]).tolist()
        window = Box(x, y, x + width, y + height)
        if window.area > _MAX_WINDOW_AREA * photo_box.area:
            continue
        if padded_subject is None or (
            padded_subject.intersect(window) == padded_subject
            and _is_unbalanced(window, padded_subject)
        ):
            return window
    return None


def _is_unbalanced(window: Box, subject: Box) -> bool:
    """Return whether the subject nearly touches one edge and is far from the opposite one."""
    gaps = np.abs(np.subtract(subject, window)) / np.tile(window.size, 2)
    return bool(((gaps > 0) & (gaps < _MAX_NEAR_GAP) & (np.roll(gaps, 2) > _MIN_FAR_GAP)).any())
