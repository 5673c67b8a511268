"""Tell a watermark or a signature from other text: it is small, in a corner, and alone."""

from itertools import product

import numpy as np

from anyratio.core.geometry import Box
from anyratio.imageops.arrays import FloatArray, Pixels

_TEXT_THRESHOLD, _TEXT_CORE_THRESHOLD = 0.3, 0.7
_CORNER_WIDTH_FRACTION, _CORNER_HEIGHT_FRACTION = 0.62, 0.22
# Of the photo's shorter side. Beside other text, a taller line is part of a poster.
_MAX_HEIGHT_FRACTION, _MAX_ACCOMPANIED_HEIGHT_FRACTION = 0.11, 0.06
_MAX_OTHER_TEXT_RATIO = 2  # with more text elsewhere, the photo is a page


def find_watermarks(text: FloatArray) -> list[Box]:
    """Return the boxes of watermarks in an (H, W) text map, in its pixels."""
    if text.max() < _TEXT_CORE_THRESHOLD:
        return []
    mask, (height, width) = text > _TEXT_THRESHOLD, text.shape
    corner_size = int(_CORNER_WIDTH_FRACTION * width), int(_CORNER_HEIGHT_FRACTION * height)
    boxes = []
    for is_right, is_bottom in product((False, True), repeat=2):
        x0, y0 = is_right * (width - corner_size[0]), is_bottom * (height - corner_size[1])
        corner = Box(x0, y0, x0 + corner_size[0], y0 + corner_size[1])
        if not corner.area or text[corner.slices].max() < _TEXT_CORE_THRESHOLD:
            continue
        ys, xs = np.nonzero(mask[corner.slices])
        box = Box(*map(int, (x0 + xs.min(), y0 + ys.min(), x0 + xs.max() + 1, y0 + ys.max() + 1)))
        continues = box[0 if is_right else 2] == corner[0 if is_right else 2]
        continues |= box[1 if is_bottom else 3] == corner[1 if is_bottom else 3]
        is_at_side = min(box.x0, width - box.x1) < 0.12 * width
        other_ratio = np.count_nonzero(mask) / len(xs) - 1
        max_fraction = (
            _MAX_ACCOMPANIED_HEIGHT_FRACTION if other_ratio > 0.5 else _MAX_HEIGHT_FRACTION
        )
        is_small = box.size[1] <= max_fraction * min(width, height)
        if is_at_side and is_small and other_ratio < _MAX_OTHER_TEXT_RATIO and not continues:
            boxes.append(box.inset(-3, -3, -3, -3).intersect(Box.from_size((width, height))))
    return boxes


def erase_boxes(rgb: Pixels, boxes: list[Box]) -> Pixels:
    """Return a copy in which each box mirrors the adjacent rows nearer to the image's center."""
    erased = rgb.copy()
    for x0, y0, x1, y1 in boxes:
        start = y1 if y0 + y1 < len(rgb) else 2 * y0 - y1
        erased[y0:y1, x0:x1] = rgb[start : start + y1 - y0, x0:x1][::-1]
    return erased
