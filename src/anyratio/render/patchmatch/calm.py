"""Fading out the parts of a mosaic that would draw the eye: a soft field beats a false object."""

from dataclasses import replace

import numpy as np

from anyratio.render.patchmatch.filters import blur, blur_along
from anyratio.render.patchmatch.guide import Guide
from anyratio.render.patchmatch.mosaic import Mosaic
from anyratio.render.patchmatch.proxy import GRAIN, Proxy

FREE_REPEATS = 1.5  # times that a cell may be copied before it reads as a pattern
MOTIF_LIMIT = 8.0  # levels of contrast at which a repeated shape is half faded
MASKING_GRAIN = 36.0
STRANGER_LIMIT = 22.0  # levels from a smooth guide at which a piece is half faded
STRANGER_ALLOWANCE = 0.15  # and more for each unit of texture that the guide expects
ONSET = 0.08  # depth over which fading sets in, so that the join stays sharp
LEAST_GAIN = 0.05


def calm(proxy: Proxy, guide: Guide, mosaic: Mosaic) -> Mosaic:
    """Lower the gain of shapes that repeat, and of pieces unlike what the guide expects."""
    if guide.depth[proxy.hole].max() < ONSET / 10:  # scars alone, which are all join
        return mosaic
    painted = proxy.hole & (mosaic.gain > 0)
    sources = mosaic.sources
    repeats = np.bincount(sources[painted], minlength=painted.size).astype(np.float32)
    repeats = blur(repeats.reshape(painted.shape)).take(sources)
    patterned = ((repeats - FREE_REPEATS) / FREE_REPEATS).clip(0, 1.5)

    shapes, stranger = np.zeros((2, *painted.shape), np.float32)
    for color in guide.color[:3]:
        soft = blur(color)
        # Level bands, such as a horizon, may repeat as often as they like.
        shapes += (soft - blur_along(blur_along(soft, 1, 2), 1, 5)) ** 2 / 3
        stranger += blur(color.take(sources) - color) ** 2 / 3
    # Fine grain, as in foliage or gravel, hides a repeat.
    shapes /= 1 + (guide.features[..., GRAIN] / MASKING_GRAIN) ** 2
    oddness = shapes.take(sources) * patterned / MOTIF_LIMIT**2
    oddness += stranger / (STRANGER_LIMIT + STRANGER_ALLOWANCE * guide.texture) ** 2
    oddness *= painted
    for reach in (1, 2, 4, 6):
        oddness = blur(oddness, reach)
    oddness *= np.minimum(guide.depth / ONSET, 1) ** 2
    return replace(mosaic, gain=mosaic.gain * np.maximum(1 / (1 + oddness**2), LEAST_GAIN))
