"""GenCrop's training views: random windows of a canvas that contain its label."""

import numpy as np

from anyratio.core.geometry import AXES, Axis, Box, Size, get_other_axis

RATIOS = (1, 4 / 5, 3 / 4, 5 / 7, 2 / 3)  # short over long
LANDSCAPE_RATIOS = (*RATIOS, 9 / 16)
LONGEST = 2.0  # times the label's long side
FLIP_CHANCE = 0.2  # that a view has the other orientation than its label
LONGEST_FLIPPED = 1.1
FLUSH_CHANCE = 0.25  # that a view is at an end of its range, on each axis
ATTEMPTS = 50


def sample_view(canvas: Size, label: Box, rng: np.random.Generator) -> Box:
    """A window of the canvas that holds the whole label."""
    size = _sample_size(canvas, label, rng)
    view = label
    for axis in AXES:
        start, end = label.span(axis)
        first, last = max(0, end - size[axis]), min(start, canvas[axis] - size[axis])
        flush = rng.random() < FLUSH_CHANCE
        at = int(rng.choice((first, last)) if flush else rng.integers(first, last + 1))
        view = view.with_span(axis, at, at + size[axis])
    return view


def _sample_size(canvas: Size, label: Box, rng: np.random.Generator) -> Size:
    long: Axis = 0 if label.size[0] >= label.size[1] else 1
    short = get_other_axis(long)
    for _ in range(ATTEMPTS):
        flipped = rng.random() < FLIP_CHANCE
        most = min(canvas[long], label.size[long] * (LONGEST_FLIPPED if flipped else LONGEST))
        along = rng.uniform(label.size[long], most)
        ratios = RATIOS if long else LANDSCAPE_RATIOS
        ratio = ratios[rng.integers(len(ratios))]
        across = round(along / ratio if flipped else along * ratio)
        if label.size[short] <= across <= canvas[short]:
            return (across, round(along)) if long else (round(along), across)
    # No listed shape fits, as on a canvas that is little larger than its label.
    width, height = (
        round(rng.uniform(inner, min(outer, LONGEST * inner)))
        for inner, outer in zip(label.size, canvas, strict=True)
    )
    return width, height
