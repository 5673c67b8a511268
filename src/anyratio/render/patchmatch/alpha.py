"""Premultiplied alpha, so that the color of transparent pixels never reaches the result."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image

from anyratio.imageops.arrays import Mask, Pixels

STRIP_ROWS = 128  # converted at a time, which bounds Pillow's temporary copies


@contextmanager
def premultiply_canvas(
    canvas: Pixels, hole: Mask, window: tuple[int, int, int, int]
) -> Iterator[Pixels]:
    """Yield a premultiplied copy of the canvas, and write its hole pixels back on exit.

    Args:
        canvas: Shape (H, W, 4) with straight alpha, or (H, W, 3), which is yielded as it is.
        hole: Shape (H, W).
        window: The rectangle to convert, in pixels.
    """
    if canvas.shape[2] == 3:
        yield canvas
        return
    x0, y0, x1, y1 = window
    strips = [np.s_[y : min(y + STRIP_ROWS, y1), x0:x1] for y in range(y0, y1, STRIP_ROWS)]
    premultiplied = np.zeros(canvas.shape, np.uint8)
    for strip in strips:
        if not hole[strip].all():
            premultiplied[strip] = _convert_mode(canvas[strip], "RGBA", "RGBa")
    yield premultiplied
    for strip in strips:
        if hole[strip].any():
            straight = _convert_mode(premultiplied[strip], "RGBa", "RGBA").view(np.uint32)
            np.copyto(canvas[strip].view(np.uint32), straight, where=hole[strip][..., None])


def _convert_mode(pixels: Pixels, source_mode: str, target_mode: str) -> Pixels:
    if pixels[..., 3].min() == 255:
        return pixels
    size = pixels.shape[1], pixels.shape[0]
    return np.asarray(Image.frombytes(source_mode, size, pixels.tobytes()).convert(target_mode))
