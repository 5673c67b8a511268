"""Evening out the mosaic's tone, as a screened Poisson problem."""

import numpy as np

from anyratio.imageops.arrays import FloatArray
from anyratio.render.patchmatch.filters import blur
from anyratio.render.patchmatch.guide import Guide
from anyratio.render.patchmatch.match import Indices
from anyratio.render.patchmatch.mosaic import Mosaic
from anyratio.render.patchmatch.poisson import solve
from anyratio.render.patchmatch.proxy import Proxy
from anyratio.runtime.jit import jit_kernel

SMOOTH_PULL = 0.05  # towards the guide, where it expects no texture
ROUGH_PULL = 0.002
SCAR_PULL = 0.005  # real pixels surround a scar, so its guide is a better guess
BANK_PULL = 0.3  # and better still within a few cells of them
CALM_TEXTURE = 6.0
EDGE = 12.0  # levels of contrast at which a correction stops spreading
PINNED = 4.0


def even_out(proxy: Proxy, guide: Guide, mosaic: Mosaic) -> FloatArray:
    """Planes of the colour to add to each cell's source, once that is scaled by its gain.

    The result keeps the sources' gradients, meets the real pixels and drifts towards the guide.
    """
    color, gain = guide.color, mosaic.gain
    planes, sources = color.reshape(len(color), -1), mosaic.sources
    wanted = gain * (color - planes.take(sources, axis=1))

    pull = ROUGH_PULL + SMOOTH_PULL / (1 + (guide.texture / CALM_TEXTURE) ** 2)
    banks = blur(blur(proxy.seen.astype(np.float32)), 2)
    pull += (SCAR_PULL + BANK_PULL * banks) * (guide.depth == 0)
    pull[proxy.known | (gain == 0)] = PINNED
    load = wanted * pull
    links = np.zeros((2, *gain.shape), np.float32)
    copying = gain > 0
    links[0, :-1] = copying[:-1] & copying[1:]
    links[1, :, :-1] = copying[:, :-1] & copying[:, 1:]
    loads = load.reshape(planes.shape)
    for ties, step in zip(links, (gain.shape[1], 1), strict=True):
        _link_cells(planes, sources.ravel(), gain.ravel(), step, ties.ravel(), loads)

    correction = solve(links, pull, load)
    if proxy.channels == 4:
        # What is clear or opaque stays so: a correction would show as haze.
        alpha = color[3] - wanted[3]
        correction[3] *= (np.minimum(alpha, 255 - alpha) / 16).clip(0, 1)
    correction += (1 - gain) * color
    return correction


@jit_kernel
def _link_cells(
    color: FloatArray,
    sources: Indices,
    gain: FloatArray,
    step: int,
    links: FloatArray,
    load: FloatArray,
) -> None:
    """Tie each cell to the one ``step`` further on, and load the ties that cross a seam.

    Grids are flat here. ``links`` comes in as 1 where a tie is wanted.
    """
    for index in range(len(links) - step):
        if links[index] == 0:
            continue
        here, there = np.uint64(index), np.uint64(index + step)
        # Each one's source, and that source's neighbour on the side of the other.
        ours, ours_next = np.uint64(sources[here]), np.uint64(sources[here] + step)
        theirs, theirs_next = np.uint64(sources[there]), np.uint64(sources[there] - step)
        contrast = 0.0
        for c in range(3):
            contrast += (color[c, ours] - color[c, ours_next]) ** 2
            contrast += (color[c, theirs] - color[c, theirs_next]) ** 2
        link = 1 / (1 + contrast / (6 * EDGE**2))
        links[here] = link
        if ours_next == theirs and gain[here] == gain[there]:
            continue
        for c in range(len(color)):
            base = color[c, here] + color[c, there]
            jump = gain[there] * (color[c, theirs] + color[c, theirs_next] - base)
            jump -= gain[here] * (color[c, ours] + color[c, ours_next] - base)
            load[c, here] += link * jump / 2
            load[c, there] -= link * jump / 2
