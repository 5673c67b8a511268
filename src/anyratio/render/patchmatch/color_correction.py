"""Gradient-domain blending of the copied regions, as a screened Poisson problem."""

import numpy as np

from anyratio.imageops.arrays import FloatArray
from anyratio.imageops.filters import blur_binomial
from anyratio.render.patchmatch.guide import Guide
from anyratio.render.patchmatch.nearest_neighbor_field import IndexArray
from anyratio.render.patchmatch.poisson import solve_screened_poisson
from anyratio.render.patchmatch.proxy import Proxy
from anyratio.render.patchmatch.source_map import SourceMap
from anyratio.runtime.jit import jit_kernel

# Screening weights: how strongly a cell's color is drawn to the guide.
BASE_SCREENING = 0.002
SMOOTH_SCREENING = 0.05  # added where the guide has no texture
INTERIOR_SCREENING = 0.005  # added in interior holes, where the guide is interpolated
BOUNDARY_SCREENING = 0.3  # added there within a few cells of sampled ones
FIXED_SCREENING = 4.0  # for known cells, and cells with no source
SMOOTH_TEXTURE_SCALE = 6.0  # texture at which SMOOTH_SCREENING is halved
EDGE_CONTRAST_LEVELS = 12.0  # contrast at which an edge weight is halved


def solve_color_correction(proxy: Proxy, guide: Guide, source_map: SourceMap) -> FloatArray:
    """Find offsets that keep the sources' gradients, match known cells and approach the guide.

    Returns:
        Shape (channels, rows, columns), in levels. A cell's color is ``gain * source + offset``.
    """
    color, gain, sources = guide.color, source_map.gain, source_map.indices
    flat_color = color.reshape(len(color), -1)
    guide_offset = gain * (color - flat_color.take(sources, axis=1))

    screening = BASE_SCREENING + SMOOTH_SCREENING / (
        1 + (guide.texture / SMOOTH_TEXTURE_SCALE) ** 2
    )
    sampled_density = blur_binomial(blur_binomial(proxy.sampled.astype(np.float32)), 2)
    screening += (INTERIOR_SCREENING + BOUNDARY_SCREENING * sampled_density) * (guide.distance == 0)
    screening[proxy.known | (gain == 0)] = FIXED_SCREENING
    rhs = guide_offset * screening
    edge_weights = np.zeros((2, *gain.shape), np.float32)
    has_source = gain > 0
    edge_weights[0, :-1] = has_source[:-1] & has_source[1:]
    edge_weights[1, :, :-1] = has_source[:, :-1] & has_source[:, 1:]
    flat_rhs = rhs.reshape(flat_color.shape)
    for weights, step in zip(edge_weights, (gain.shape[1], 1), strict=True):
        _assemble_edges(flat_color, sources.ravel(), gain.ravel(), step, weights.ravel(), flat_rhs)

    correction = solve_screened_poisson(edge_weights, screening, rhs)
    if proxy.channel_count == 4:
        # Alpha stays 0 or 255 where it was: an offset would be visible as partial transparency.
        alpha = color[3] - guide_offset[3]
        correction[3] *= (np.minimum(alpha, 255 - alpha) / 16).clip(0, 1)
    correction += (1 - gain) * color
    return correction


@jit_kernel
def _assemble_edges(
    color: FloatArray,
    sources: IndexArray,
    gain: FloatArray,
    step: int,
    edge_weights: FloatArray,
    rhs: FloatArray,
) -> None:
    """Weight each edge (index, index + step) of the flat grid, and add its seam term to ``rhs``.

    On entry, ``edge_weights`` is 1 for the edges that exist and 0 elsewhere.
    """
    for index in range(len(edge_weights) - step):
        if edge_weights[index] == 0:
            continue
        p, q = np.uint64(index), np.uint64(index + step)
        # Each cell's source, and that source's neighbor in the direction of the other cell.
        p_source, p_neighbor = np.uint64(sources[p]), np.uint64(sources[p] + step)
        q_source, q_neighbor = np.uint64(sources[q]), np.uint64(sources[q] - step)
        contrast = 0.0
        for c in range(3):
            contrast += (color[c, p_source] - color[c, p_neighbor]) ** 2
            contrast += (color[c, q_source] - color[c, q_neighbor]) ** 2
        weight = 1 / (1 + contrast / (6 * EDGE_CONTRAST_LEVELS**2))
        edge_weights[p] = weight
        if p_neighbor == q_source and gain[p] == gain[q]:
            continue
        for c in range(len(color)):
            guide_sum = color[c, p] + color[c, q]
            discontinuity = gain[q] * (color[c, q_source] + color[c, q_neighbor] - guide_sum)
            discontinuity -= gain[p] * (color[c, p_source] + color[c, p_neighbor] - guide_sum)
            rhs[c, p] += weight * discontinuity / 2
            rhs[c, q] -= weight * discontinuity / 2
