"""Rules that learn nothing. They score about as well as the paper, so every table shows them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from anyratio.core.protocols import CropProposer
from anyratio.imageops.arrays import FloatArray, Pixels

WHOLE = np.array([0, 0, 1, 1], np.float32)


@dataclass(frozen=True)
class Rule:
    box: FloatArray
    scores: Callable[[FloatArray], FloatArray]


def near(box: FloatArray) -> Rule:
    """Prefers whichever crop is nearest to its own."""
    return Rule(box, lambda boxes: -np.square(boxes - box).sum(1))


def _area(boxes: FloatArray) -> FloatArray:
    # Rounded, or stored boxes of one size would differ by chance.
    return (boxes[:, 2:] - boxes[:, :2]).prod(1).round(2)


def whole_photo(rgb: Pixels, subject: FloatArray) -> Rule:
    """Prefers the larger crop."""
    return Rule(WHOLE, _area)


def fixed(*box: float) -> CropProposer:
    return lambda rgb, subject: near(np.array(box, np.float32))


def centred(share: float) -> CropProposer:
    return fixed(*[(1 - share) / 2] * 2, *[(1 + share) / 2] * 2)


def toward(subject_box: FloatArray) -> Rule:
    """Each edge a third of the way in to the subject's."""
    return near(WHOLE + (subject_box - WHOLE) / 3)


def toward_subject(rgb: Pixels, subject: FloatArray) -> Rule:
    found = Image.fromarray(subject > 0.5).getbbox()
    return toward(np.divide(found, np.tile(subject.shape[::-1], 2)) if found else WHOLE)


def most_subject(rgb: Pixels, subject: FloatArray) -> Rule:
    """Prefers the crop whose share of the subject and share of the photo add up to most."""
    sums = np.pad(subject.cumsum(0, np.float64).cumsum(1), (1, 0))

    def scores(boxes: FloatArray) -> FloatArray:
        x0, y0, x1, y1 = np.rint(boxes * np.tile(subject.shape[::-1], 2)).astype(int).T
        held = sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]
        return held / max(sums[-1, -1], 1e-6) + _area(boxes)

    return Rule(WHOLE, scores)


RULES: dict[str, CropProposer] = {
    "whole photo, or the larger crop": whole_photo,
    "whole photo, or most subject and area": most_subject,
    "centred, 90%": centred(0.9),
    "centred, 85%": centred(0.85),
    "the best fixed box for FCDB's train split": fixed(0.01, 0.08, 0.99, 0.89),
    "a third of the way to the subject": toward_subject,
}
