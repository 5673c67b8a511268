"""An image with its labeled crops. Boxes are x0, y0, x1, y1 in fractions of the image."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import anyratio
from anyratio.core.scene import PROXY_AREA
from anyratio.image_io.masks import read_subject_mask
from anyratio.imageops.arrays import FloatArray, Pixels
from anyratio.imageops.resize import compute_size_for_area, resize_map

_PLACEHOLDER_GRAY = 128


def to_box_array(values: ArrayLike) -> FloatArray:
    """Return ``values`` as an ``(N, 4)`` float32 array."""
    return np.asarray(values, np.float32).reshape(-1, 4)


@dataclass(frozen=True, eq=False)
class Example:
    """One labeled photo. ``pairs`` is ``(P, 2, 4)`` and ``votes`` is ``(P, 2)``."""

    image: Path | None  # None if the dataset does not distribute its photos
    crops: FloatArray  # (N, 4), all equally valid
    mask: Path | str | None = None  # subject mask as a path or base64; None runs the finder
    subject: FloatArray | None = None  # the dataset's subject box
    pairs: FloatArray = field(default_factory=lambda: np.zeros((0, 2, 4), np.float32))
    votes: FloatArray = field(default_factory=lambda: np.zeros((0, 2), np.float32))
    rated_boxes: FloatArray = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    ratings: FloatArray = field(default_factory=lambda: np.zeros(0, np.float32))
    group: str = ""  # the evaluation table that it belongs to

    def load_inputs(self) -> tuple[Pixels, FloatArray]:
        """Return a cropper's ``(H, W, 3)`` proxy and ``(H, W)`` subject map; gray if no photo."""
        mask: FloatArray | None = None
        if self.mask is not None:
            encoded = base64.b64decode(self.mask) if isinstance(self.mask, str) else self.mask
            levels = read_subject_mask(encoded).astype(np.float32)
            mask = levels if levels.max() == 1 else levels / np.float32(255)
        if self.image is not None:
            scene = anyratio.analyse(self.image)
            subject = scene.subject if mask is None else resize_map(mask, scene.proxy_size)
            return scene.proxy, subject
        assert mask is not None
        subject = resize_map(mask, compute_size_for_area(mask.shape[::-1], PROXY_AREA))
        return np.full((*subject.shape, 3), _PLACEHOLDER_GRAY, np.uint8), subject
