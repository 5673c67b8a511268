"""Trivial baselines. They score about as well as the paper, so every table includes them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from anyratio.core.protocols import CropProposer
from anyratio.imageops.arrays import FloatArray, Pixels

FULL_FRAME = np.array([0, 0, 1, 1], np.float32)


@dataclass(frozen=True)
class BaselineComposition:
    """A ``Composition`` made of a fixed box and a scoring function."""

    box: FloatArray
    scores: Callable[[FloatArray], FloatArray]


def make_proximity_composition(box: FloatArray) -> BaselineComposition:
    """Return a composition that scores crops by their proximity to ``box``."""
    return BaselineComposition(box, lambda boxes: -np.square(boxes - box).sum(1))


def _compute_rounded_area(boxes: FloatArray) -> FloatArray:
    # Rounded, or stored boxes of one size would differ by chance.
    return (boxes[:, 2:] - boxes[:, :2]).prod(1).round(2)


def propose_full_frame(rgb: Pixels, subject: FloatArray) -> BaselineComposition:
    """Propose the full frame, and score crops by area."""
    return BaselineComposition(FULL_FRAME, _compute_rounded_area)


def make_fixed_cropper(*box: float) -> CropProposer:
    """Return a cropper that always proposes the corners ``box``, in fractions of the image."""
    return lambda rgb, subject: make_proximity_composition(np.array(box, np.float32))


def make_center_cropper(fraction: float) -> CropProposer:
    """Return a cropper that proposes the centered ``fraction`` of each side."""
    return make_fixed_cropper(*[(1 - fraction) / 2] * 2, *[(1 + fraction) / 2] * 2)


def interpolate_to_subject(subject_box: FloatArray) -> BaselineComposition:
    """Propose the box one third of the way from the full frame to ``subject_box``."""
    return make_proximity_composition(FULL_FRAME + (subject_box - FULL_FRAME) / 3)


def propose_toward_subject(rgb: Pixels, subject: FloatArray) -> BaselineComposition:
    """Apply ``interpolate_to_subject`` to the bounds of the subject map."""
    subject_box = Image.fromarray(subject > 0.5).getbbox()
    return interpolate_to_subject(
        np.divide(subject_box, np.tile(subject.shape[::-1], 2)) if subject_box else FULL_FRAME
    )


def propose_max_subject(rgb: Pixels, subject: FloatArray) -> BaselineComposition:
    """Propose the full frame, and score crops by retained subject fraction plus area."""
    integral_image = np.pad(subject.cumsum(0, np.float64).cumsum(1), (1, 0))

    def compute_scores(boxes: FloatArray) -> FloatArray:
        x0, y0, x1, y1 = np.rint(boxes * np.tile(subject.shape[::-1], 2)).astype(int).T
        subject_sum = (
            integral_image[y1, x1]
            - integral_image[y0, x1]
            - integral_image[y1, x0]
            + integral_image[y0, x0]
        )
        return subject_sum / max(integral_image[-1, -1], 1e-6) + _compute_rounded_area(boxes)

    return BaselineComposition(FULL_FRAME, compute_scores)


BASELINES: dict[str, CropProposer] = {
    "whole photo, or the larger crop": propose_full_frame,
    "whole photo, or most subject and area": propose_max_subject,
    "centred, 90%": make_center_cropper(0.9),
    "centred, 85%": make_center_cropper(0.85),
    "the best fixed box for FCDB's train split": make_fixed_cropper(0.01, 0.08, 0.99, 0.89),
    "a third of the way to the subject": propose_toward_subject,
}
