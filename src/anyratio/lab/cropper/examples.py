"""A picture with its labelled crops. Every box is x0, y0, x1, y1 in shares of the picture."""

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

_BLANK = 128


def as_boxes(values: ArrayLike) -> FloatArray:
    return np.asarray(values, np.float32).reshape(-1, 4)


@dataclass(frozen=True, eq=False)
class Example:
    image: Path | None  # None where a set's photos are not to be had
    crops: FloatArray  # each as good as the others
    mask: Path | str | None = None  # of the subject, as a file or in base64; else the finder looks
    subject: FloatArray | None = None  # the box that the set gives
    pairs: FloatArray = field(default_factory=lambda: np.zeros((0, 2, 4), np.float32))
    votes: FloatArray = field(default_factory=lambda: np.zeros((0, 2), np.float32))
    rated: FloatArray = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    ratings: FloatArray = field(default_factory=lambda: np.zeros(0, np.float32))
    group: str = ""  # the table that it is scored in

    def look(self) -> tuple[Pixels, FloatArray]:
        """The proxy and subject map that a cropper would be given. A missing photo is grey."""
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
        return np.full((*subject.shape, 3), _BLANK, np.uint8), subject
