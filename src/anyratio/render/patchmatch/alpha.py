"""Painting in premultiplied colour, so that what hides under transparency never shows."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image

from anyratio.imageops.arrays import Mask, Pixels

STRIPE = 128  # rows converted at a time, to keep Pillow's copies small


@contextmanager
def premultiplied(
    canvas: Pixels, hole: Mask, window: tuple[int, int, int, int]
) -> Iterator[Pixels]:
    """Lend a premultiplied canvas; what is painted in the window's hole is copied back."""
    if canvas.shape[2] == 3:
        yield canvas
        return
    x0, y0, x1, y1 = window
    stripes = [np.s_[y : min(y + STRIPE, y1), x0:x1] for y in range(y0, y1, STRIPE)]
    pixels = np.zeros(canvas.shape, np.uint8)
    for stripe in stripes:
        if not hole[stripe].all():
            pixels[stripe] = _convert(canvas[stripe], "RGBA", "RGBa")
    yield pixels
    for stripe in stripes:
        if hole[stripe].any():
            straight = _convert(pixels[stripe], "RGBa", "RGBA").view(np.uint32)
            np.copyto(canvas[stripe].view(np.uint32), straight, where=hole[stripe][..., None])


def _convert(pixels: Pixels, mode: str, new_mode: str) -> Pixels:
    if pixels[..., 3].min() == 255:
        return pixels
    size = pixels.shape[1], pixels.shape[0]
    return np.asarray(Image.frombytes(mode, size, pixels.tobytes()).convert(new_mode))
