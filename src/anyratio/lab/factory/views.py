"""GenCrop's training views: random windows of a canvas that contain its label."""

import numpy as np

from anyratio.core.geometry import AXES, Axis, Box, Size, get_other_axis

RATIOS = (1, 4 / 5, 3 / 4, 5 / 7, 2 / 3)  # short over long
LANDSCAPE_RATIOS = (*RATIOS, 9 / 16)
MAX_LENGTH_SCALE = 2.0  # times the label's long side
TRANSPOSE_PROBABILITY = 0.2  # that a view has the other orientation than its label
MAX_TRANSPOSED_LENGTH_SCALE = 1.1
FLUSH_PROBABILITY = 0.25  # that a view is at an end of its range, on each axis
MAX_ATTEMPTS = 50


def sample_view(canvas_size: Size, label: Box, rng: np.random.Generator) -> Box:
    """Sample a window of a canvas that contains ``label``. Sizes and boxes are in pixels."""
    size = _sample_size(canvas_size, label, rng)
    view = label
    for axis in AXES:
        start, end = label.span(axis)
        first, last = max(0, end - size[axis]), min(start, canvas_size[axis] - size[axis])
        is_flush = rng.random() < FLUSH_PROBABILITY
        offset = int(rng.choice((first, last)) if is_flush else rng.integers(first, last + 1))
        view = view.with_span(axis, offset, offset + size[axis])
    return view


def _sample_size(canvas_size: Size, label: Box, rng: np.random.Generator) -> Size:
    long_axis: Axis = 0 if label.size[0] >= label.size[1] else 1
    short_axis = get_other_axis(long_axis)
    for _ in range(MAX_ATTEMPTS):
        is_transposed = rng.random() < TRANSPOSE_PROBABILITY
        max_length = min(
            canvas_size[long_axis],
            label.size[long_axis]
            * (MAX_TRANSPOSED_LENGTH_SCALE if is_transposed else MAX_LENGTH_SCALE),
        )
        length = rng.uniform(label.size[long_axis], max_length)
        ratios = RATIOS if long_axis else LANDSCAPE_RATIOS
        ratio = ratios[rng.integers(len(ratios))]
        breadth = round(length / ratio if is_transposed else length * ratio)
        if label.size[short_axis] <= breadth <= canvas_size[short_axis]:
            return (breadth, round(length)) if long_axis else (round(length), breadth)
    # No listed shape fits, as on a canvas that is little larger than its label.
    width, height = (
        round(rng.uniform(inner, min(outer, MAX_LENGTH_SCALE * inner)))
        for inner, outer in zip(label.size, canvas_size, strict=True)
    )
    return width, height
