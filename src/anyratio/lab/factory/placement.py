"""Where a photo goes on its canvas, and which part of it a control set takes."""

import math

import numpy as np

from anyratio.core.geometry import AXES, Box, Size
from anyratio.imageops.arrays import Mask

AREA = (0.1, 0.5)  # of the canvas
LONG_SIDE = (0.5, 0.9)  # of the canvas's side: redrawn from this range if it would be longer

Sides = tuple[bool, bool, bool, bool]  # left, top, right, bottom
NO_SIDES: Sides = (False, False, False, False)

_TOUCHING = 0.04  # of an edge's length
_PART = (0.4, 1.0)  # of each side
_LARGEST_PART = 0.8  # of the photo
_GRAZING, _ROOMY = 0.06, 0.2  # of the part
_CLEARANCE = 3  # pixels
_ATTEMPTS = 2000


def place(
    photo: Size, side: int, rng: np.random.Generator, flush: Sides = NO_SIDES
) -> tuple[Size, Box]:
    """The canvas's size and the photo's frame on it. ``flush`` sides get no margin."""
    scale = side * math.sqrt(rng.uniform(*AREA) / (photo[0] * photo[1]))
    if scale * max(photo) > LONG_SIDE[1] * side:
        scale = rng.uniform(*LONG_SIDE) * side / max(photo)
    canvas, label = [side, side], Box.from_size(photo)
    for axis in AXES:
        length = max(1, int(photo[axis] * scale))
        start = int(rng.integers(side - length + 1))
        if flush[axis] and flush[axis + 2]:
            canvas[axis] = length
        if flush[axis] or flush[axis + 2]:
            start = 0 if flush[axis] else side - length
        label = label.with_span(axis, start, start + length)
    return (canvas[0], canvas[1]), label


def running_off(subject: Mask) -> Sides:
    """The sides at which the frame cuts the subject."""
    edges = subject[:, :2], subject[:2].T, subject[:, -2:], subject[-2:].T
    left, top, right, bottom = (bool(edge.any(axis=1).mean() > _TOUCHING) for edge in edges)
    return left, top, right, bottom


def bad_part(photo: Size, subject: Box | None, rng: np.random.Generator) -> Box | None:
    """A random part of a photo with the subject pushed to one side, if there is room for one.

    The subject stays whole, since a cut one would show where the frame is.
    """
    whole = Box.from_size(photo)
    held = subject and subject.inset(*[-_CLEARANCE] * 4).intersect(whole)
    for _ in range(_ATTEMPTS):
        width, height = (max(1, round(length * rng.uniform(*_PART))) for length in photo)
        x, y = rng.integers([photo[0] - width + 1, photo[1] - height + 1]).tolist()
        part = Box(x, y, x + width, y + height)
        if part.area > _LARGEST_PART * whole.area:
            continue
        if held is None or (held.intersect(part) == held and _lopsided(part, held)):
            return part
    return None


def _lopsided(part: Box, subject: Box) -> bool:
    """Whether the subject grazes a new edge and has plenty of room opposite."""
    gaps = np.abs(np.subtract(subject, part)) / np.tile(part.size, 2)
    return bool(((gaps > 0) & (gaps < _GRAZING) & (np.roll(gaps, 2) > _ROOMY)).any())
